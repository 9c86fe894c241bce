"""Reads PKCS 12 key and trust stores. As in Java, a file's content decides its format."""

import os
import re
import shlex
from typing import TYPE_CHECKING, NamedTuple

from kbroker.config.security import ListenerSettings
from kbroker.errors import ConfigError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.serialization.pkcs12 import PKCS12KeyAndCertificates

INSTALL_HINT = "run pip install 'kbroker[keystores]'"
MAX_STORE_BYTES = 16 * 1024 * 1024
_TYPES = "PEM", "PKCS12", "JKS"
_JAVA_FORMATS = {b"\xfe\xed\xfe\xed": "JKS", b"\xce\xce\xce\xce": "JCEKS"}
# An ASN.1 sequence of any length, whose first member is the version, 3.
_PKCS12_START = re.compile(rb"\x30(?:[\x00-\x80]|\x81.|\x82..|\x83...|\x84....)\x02\x01\x03", re.S)


class KeyAndChain(NamedTuple):
    """Both as PEM."""

    key: bytes
    chain: bytes


def check_types(settings: ListenerSettings) -> None:
    for store, kind in ("key", settings.keystore_type), ("trust", settings.truststore_type):
        if kind.upper() not in _TYPES:
            raise ConfigError(f"ssl.{store}store.type must be one of {', '.join(_TYPES)}")


def content_of(path: str) -> bytes:
    """Empty unless the path is a regular file: a pipe can be read only once, by OpenSSL."""
    if not os.path.isfile(path):
        return b""
    with open(path, "rb") as file:
        if len(content := file.read(MAX_STORE_BYTES + 1)) > MAX_STORE_BYTES:
            raise ConfigError(f"{path!r} is too large for a key or trust store")
        return content


def is_binary_store(content: bytes) -> bool:
    return content[:4] in _JAVA_FORMATS or bool(_PKCS12_START.match(content))


def read_key_store(content: bytes, settings: ListenerSettings) -> KeyAndChain:
    path, password = settings.keystore, settings.keystore_password or settings.key_password
    has_two_passwords = settings.key_password not in ("", password)
    _refuse_java_format(content, path, "keystore", has_two_passwords=has_two_passwords)
    store = _open(content, path, "keystore", password)
    if has_two_passwords:
        raise ConfigError(
            f"ssl.key.password is wrong for {path!r}: a PKCS 12 store has one password, so remove "
            "that setting, or make it the same as ssl.keystore.password"
        )
    if not (store.key and store.cert):
        raise ConfigError(f"{path!r} holds no key with its certificate; is it the truststore?")
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    # A store may also hold authorities that have nothing to do with its key.
    issuers = {each.certificate.subject: each.certificate for each in store.additional_certs}
    chain = [store.cert.certificate]
    while chain[-1].issuer != chain[-1].subject and chain[-1].issuer in issuers:
        chain.append(issuers.pop(chain[-1].issuer))
    return KeyAndChain(
        store.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
        b"".join(each.public_bytes(Encoding.PEM) for each in chain),
    )


def read_trust_store(content: bytes, settings: ListenerSettings) -> str:
    """The certificates to trust, as PEM."""
    path = settings.truststore
    _refuse_java_format(content, path, "truststore")
    store = _open(content, path, "truststore", settings.truststore_password)
    trusted = store.additional_certs
    if store.cert:
        # Java trusts a key's own certificate, but the rest of its chain only as entries of their
        # own. Those have an alias, where keytool names a chain's members by their subjects.
        entries = (each for each in trusted if b"=" not in (each.friendly_name or b"="))
        trusted = [store.cert, *entries]
    if not trusted:
        raise ConfigError(f"{path!r} holds no certificate")
    from cryptography.hazmat.primitives.serialization import Encoding

    return b"".join(each.certificate.public_bytes(Encoding.PEM) for each in trusted).decode()


def _open(content: bytes, path: str, store: str, password: str) -> "PKCS12KeyAndCertificates":
    try:
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives.serialization.pkcs12 import load_pkcs12
    except ImportError:
        raise ConfigError(f"{path!r} is a PKCS 12 store; to read it, {INSTALL_HINT}") from None
    if "\0" in password:  # The library would panic.
        raise ConfigError(f"ssl.{store}.password must not have a NUL character")
    try:
        return load_pkcs12(content, password.encode() or None)
    except (TypeError, UnsupportedAlgorithm) as error:
        raise ConfigError(f"cannot use the PKCS 12 store {path!r}: {error}") from None
    except ValueError:
        raise ConfigError(
            f"cannot open the PKCS 12 store {path!r}: ssl.{store}.password is "
            f"{'wrong' if password else 'not set'}, or the file is damaged"
        ) from None


def _refuse_java_format(
    content: bytes, path: str, store: str, *, has_two_passwords: bool = False
) -> None:
    if not (kind := _JAVA_FORMATS.get(content[:4])):
        return
    source = os.path.abspath(path)
    target = f"{source.removesuffix(f'.{kind.lower()}')}.p12"
    command = ["keytool", "-importkeystore", "-srckeystore", source, "-srcstoretype", kind]
    command += ["-destkeystore", target, "-deststoretype", "PKCS12"]
    steps = f"Point ssl.{store}.location at a converted copy with the same password"
    if has_two_passwords:
        command += ["-destkeypass:env", "PASSWORD"]
        steps += ", and remove ssl.key.password. With the store's password exported as PASSWORD"
    else:
        steps += ". To make it"
    raise ConfigError(
        f"{path!r} is a {kind} store, which only Java reads. {steps}, run: {shlex.join(command)}"
    )
