"""Kafka's checks before a running listener takes other key or trust stores (KIP-226, KIP-978)."""

import ssl
from contextlib import suppress

from kbroker.config.security import ListenerSettings
from kbroker.errors import ConfigError
from kbroker.security.certificates import Certificates
from kbroker.security.key_stores import INSTALL_HINT

_HANDSHAKE_ROUNDS = 3  # Enough for TLS 1.2, which takes the most.


def load_replacement(old: Certificates, settings: ListenerSettings) -> Certificates:
    """Loads the new stores beside those in use. Raises `ConfigError`."""
    if settings.has_truststore and not old.settings.has_truststore:
        raise ConfigError("a listener without a truststore gets one only at a restart")
    new = Certificates(settings, is_server=True)
    if settings.has_truststore:
        new.for_client()  # The listener itself reads the truststore only with ssl.client.auth.
    if new.own_certificate != old.own_certificate:
        _check_names(old.own_certificate, new.own_certificate, settings)
    return new


def check_brokers_connect(
    old: Certificates, new: Certificates, host: str, *, has_peers: bool
) -> None:
    """For the inter-broker listener: other brokers still have stores like the old ones."""
    if not _handshake_failure(old, old, host):
        failure = _handshake_failure(old, new, host) or _handshake_failure(new, old, host)
    else:  # The old certificate has expired, or a single broker never had to trust itself.
        failure = _handshake_failure(new, new, host) if has_peers else ""
    if failure:
        raise ConfigError(
            f"brokers could not connect to one another with the new stores ({failure}); for "
            "another authority, add it to every broker's truststore before you change a keystore"
        )


def _check_names(old_pem: bytes, new_pem: bytes, settings: ListenerSettings) -> None:
    """Clients check the alternative names, and ACLs may name the subject."""
    (old_subject, old_names), (new_subject, new_names) = _names_in(old_pem), _names_in(new_pem)
    if old_subject.lower() != new_subject.lower() and not settings.allows_dn_changes:
        raise ConfigError(
            f"the new certificate is for {new_subject!r}, and the old one for {old_subject!r}; "
            "that needs ssl.allow.dn.changes=true"
        )
    if (lost := old_names - new_names) and not settings.allows_san_changes:
        raise ConfigError(
            f"the new certificate lacks the alternative names {sorted(lost)}; that needs "
            "ssl.allow.san.changes=true"
        )


def _names_in(pem: bytes) -> tuple[str, set[str]]:
    try:
        from cryptography import x509
    except ImportError:
        raise ConfigError(f"to compare the old and the new certificate, {INSTALL_HINT}") from None
    try:
        certificate = x509.load_pem_x509_certificate(pem)
        extensions = [each.value for each in certificate.extensions]
        lists = (each for each in extensions if isinstance(each, x509.SubjectAlternativeName))
        return certificate.subject.rfc4514_string(), {
            f"{type(name).__name__}:{name.value}" for names in lists for name in names
        }
    except (
        ValueError,
        x509.DuplicateExtension,
        x509.InvalidVersion,
        x509.UnsupportedGeneralNameType,
    ) as error:
        raise ConfigError(f"cannot read a certificate's names ({error})") from None


def _handshake_failure(client: Certificates, server: Certificates, host: str) -> str:
    """Runs a handshake in memory. Returns why it failed, or nothing."""
    to_client, to_server = ssl.MemoryBIO(), ssl.MemoryBIO()
    try:
        ends = (
            client.for_client().context().wrap_bio(to_client, to_server, server_hostname=host),
            server.context().wrap_bio(to_server, to_client, server_side=True),
        )
        for end in ends * _HANDSHAKE_ROUNDS:
            with suppress(ssl.SSLWantReadError):
                end.do_handshake()
    except ssl.SSLCertVerificationError as error:
        return error.verify_message
    except (ssl.SSLError, ValueError, ConfigError) as error:
        return str(error)
    return ""
