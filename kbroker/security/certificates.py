"""TLS contexts from PEM or PKCS 12 files, reloaded when a file changes."""

import errno
import logging
import os
import re
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from kbroker.config.security import ListenerSettings
from kbroker.errors import ConfigError
from kbroker.security import key_stores

logger = logging.getLogger(__name__)

RELOAD_CHECK_S = 1.0
_VERSIONS = {"TLSv1.2": ssl.TLSVersion.TLSv1_2, "TLSv1.3": ssl.TLSVersion.TLSv1_3}
_CHECKS = {"none": ssl.CERT_NONE, "requested": ssl.CERT_OPTIONAL, "required": ssl.CERT_REQUIRED}
_PEM_BLOCK = re.compile(r"(-----BEGIN [A-Z ]+-----)(.*?)(-----END [A-Z ]+-----)", re.DOTALL)


class Certificates:
    def __init__(self, settings: ListenerSettings, *, is_server: bool, key_file: str = "") -> None:
        """`key_file` is for a key that is not with its certificate. Raises `ConfigError`."""
        self._settings, self._is_server, self._key_file = settings, is_server, key_file
        self._stamps, self._next_check_s = self._stamp_files(), 0.0
        self._context = self._load()

    def context(self) -> ssl.SSLContext:
        """The context for a new connection. Open connections keep theirs."""
        if (now_s := time.monotonic()) >= self._next_check_s:
            self._next_check_s = now_s + RELOAD_CHECK_S
            if (stamps := self._stamp_files()) != self._stamps:
                try:
                    self._context, self._stamps = self._load(), stamps
                    logger.info("loaded the changed TLS files")
                except ConfigError as error:
                    self._next_check_s += 4 * RELOAD_CHECK_S
                    logger.warning("the old TLS files stay in use: %s", error)
        return self._context

    def _stamp_files(self) -> list[tuple[int, ...]]:
        stamps: list[tuple[int, ...]] = []
        for path in filter(None, [self._settings.keystore, self._settings.truststore]):
            with suppress(OSError, ValueError):
                found = os.stat(path)
                stamps.append((found.st_ino, found.st_size, found.st_mtime_ns))
        return stamps

    def _load(self) -> ssl.SSLContext:
        settings = self._settings
        key_stores.check_types(settings)
        if not settings.tls_versions or not _VERSIONS.keys() >= set(settings.tls_versions):
            raise ConfigError(f"ssl.enabled.protocols must be some of {', '.join(_VERSIONS)}")
        context = ssl.SSLContext(
            ssl.PROTOCOL_TLS_SERVER if self._is_server else ssl.PROTOCOL_TLS_CLIENT
        )
        context.minimum_version = _VERSIONS[min(settings.tls_versions)]
        context.maximum_version = _VERSIONS[max(settings.tls_versions)]
        context.options |= ssl.OP_NO_RENEGOTIATION
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As in Java, any entry is trusted.
        if self._is_server:
            context.verify_mode = _CHECKS[settings.client_auth]
        else:
            context.check_hostname = bool(settings.host_check)
        self._load_own(context)
        if context.verify_mode != ssl.CERT_NONE:
            self._load_authorities(context)
        return context

    def _load_own(self, context: ssl.SSLContext) -> None:
        settings = self._settings
        try:
            # Without a password, OpenSSL would prompt on the terminal for an encrypted key.
            if settings.key_text:
                text = pem_lines(settings.key_text + settings.chain_text).encode()
                _load_from_memory(context, text, text, settings.key_password)
            elif key_stores.is_binary_store(content := key_stores.content_of(settings.keystore)):
                key, chain = key_stores.read_key_store(content, settings)
                _load_from_memory(context, key, chain, "")
            elif settings.keystore:
                key_file = self._key_file or None
                context.load_cert_chain(settings.keystore, key_file, settings.key_password)
            elif self._is_server:
                raise ConfigError("TLS needs ssl.keystore.location: a key and its certificates")
        except (OSError, ValueError) as error:
            source = "ssl.keystore.key" if settings.key_text else repr(settings.keystore)
            raise ConfigError(
                f"cannot load {source} ({_cause(error)}); give a key and its certificate in PEM "
                "or PKCS 12, and ssl.key.password if a PEM key is encrypted"
            ) from None

    def _load_authorities(self, context: ssl.SSLContext) -> None:
        path, text = self._settings.truststore, self._settings.authorities_text
        try:
            if key_stores.is_binary_store(content := key_stores.content_of(path)):
                stored = key_stores.read_trust_store(content, self._settings)
                context.load_verify_locations(cadata=stored + pem_lines(text))
            elif path or text:
                context.load_verify_locations(
                    path or None, cadata=pem_lines(text) if text else None
                )
            elif self._is_server:  # The defaults would accept any public certificate.
                raise ConfigError("ssl.client.auth needs ssl.truststore.location")
            else:
                context.load_default_certs()
        except (OSError, ValueError, TypeError) as error:
            source = repr(path) if path else "ssl.truststore.certificates"
            raise ConfigError(
                f"cannot load {source} ({_cause(error)}); give PEM or PKCS 12"
            ) from None


def pem_lines(pem: str) -> str:
    """Restores the line breaks of PEM text, which a properties file removes."""
    blocks = _PEM_BLOCK.findall(pem)
    return "".join("\n".join([begin, *body.split(), end, ""]) for begin, body, end in blocks)


def _load_from_memory(context: ssl.SSLContext, key: bytes, chain: bytes, password: str) -> None:
    """OpenSSL takes a key only from a path. That of a pipe keeps the key off the disk."""
    with _piped(key) as key_path, _piped(chain) as chain_path:
        context.load_cert_chain(chain_path, key_path, password)


@contextmanager
def _piped(content: bytes) -> Iterator[str]:
    reading, writing = os.pipe()
    with open(reading, "rb"):
        with open(writing, "wb", buffering=0) as pipe:
            os.set_blocking(writing, False)
            if (pipe.write(content) or 0) < len(content):
                raise ValueError("the chain is too long")
        yield f"/dev/fd/{reading}"


def _cause(error: Exception) -> str:
    if isinstance(error, ssl.SSLError):
        return (getattr(error, "reason", None) or "not readable").lower().replace("_", " ")
    if getattr(error, "errno", None) == errno.ESPIPE:  # It hides OpenSSL's own reason.
        return "not readable, or the key does not fit the certificate"
    return getattr(error, "strerror", None) or str(error)
