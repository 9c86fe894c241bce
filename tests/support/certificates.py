"""A certificate authority for tests, made with the `cryptography` package."""

import datetime
import ipaddress
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs12

_PEM = serialization.Encoding.PEM
_LOOPBACK = [x509.DNSName("localhost"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]


class Authority:
    def __init__(self, folder, name="authority"):
        self._folder = folder
        self._key, self._name = ec.generate_private_key(ec.SECP256R1()), _name_of(f"CN={name}")
        self.path = folder / f"{name}.pem"
        usage = x509.KeyUsage(*[False] * 5, True, True, False, False)
        self.path.write_bytes(self._sign(self._name, self._key, usage, is_authority=True))

    def issue(self, name, subject=None, password=None, usages=None, hosts=_LOOPBACK):
        """One PEM file with a key and its certificate, for either end of a loopback connection."""
        key, path = ec.generate_private_key(ec.SECP256R1()), self._folder / f"{name}.pem"
        lock = serialization.BestAvailableEncryption if password else serialization.NoEncryption
        secret = key.private_bytes(
            _PEM, serialization.PrivateFormat.PKCS8, lock(password) if password else lock()
        )
        names = x509.SubjectAlternativeName(hosts)
        limits = [x509.ExtendedKeyUsage(usages)] if usages else []
        path.write_bytes(
            secret + self._sign(_name_of(subject or f"CN={name}"), key, names, *limits)
        )
        return path

    def _sign(self, subject, key, *extensions, is_authority=False):
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        serial = x509.random_serial_number()
        builder = x509.CertificateBuilder(
            self._name, subject, key.public_key(), serial, now - day, now + day
        )
        builder = builder.add_extension(x509.BasicConstraints(is_authority, None), True)
        for each in (
            *extensions,
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ):
            builder = builder.add_extension(each, False)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(_PEM)


def _name_of(text):
    return x509.Name.from_rfc4514_string(text)


def pkcs12_of(pem, password, *others):
    """The key and certificate of a PEM file as a PKCS 12 store beside it, with other PEM files'
    certificates. A PEM file without a key becomes a truststore."""
    text, path = pem.read_bytes(), pem.with_suffix(".p12")
    own, *rest = (x509.load_pem_x509_certificate(each.read_bytes()) for each in (pem, *others))
    lock = serialization.BestAvailableEncryption(password.encode())
    if b"PRIVATE KEY" in text:
        key = serialization.load_pem_private_key(text, None)
        path.write_bytes(pkcs12.serialize_key_and_certificates(b"own", key, own, rest, lock))
    else:
        path.write_bytes(
            pkcs12.serialize_key_and_certificates(None, None, None, [own, *rest], lock)
        )
    return path


def trusting(authority, own=None):
    context = ssl.create_default_context(cafile=authority.path)
    if own:
        context.load_cert_chain(own)
    return context


def certificate_in(pem):
    """As DER, in which a connection gives its peer's."""
    return x509.load_pem_x509_certificate(pem.read_bytes()).public_bytes(serialization.Encoding.DER)
