"""TLS contexts from PEM or PKCS 12 files, reloaded when a file changes."""

import errno
import logging
import os
import re
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import copy

from kbroker.config.security import ListenerSettings
from kbroker.errors import ConfigError
from kbroker.security import key_stores

logger = logging.getLogger(__name__)

RELOAD_CHECK_S = 1.0
_VERSIONS = {"TLSv1.2": ssl.TLSVersion.TLSv1_2, "TLSv1.3": ssl.TLSVersion.TLSv1_3}
_CHECKS = {"none": ssl.CERT_NONE, "requested": ssl.CERT_OPTIONAL, "required": ssl.CERT_REQUIRED}
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")
_PEM_BLOCK = re.compile(r"(-----BEGIN [A-Z ]+-----)(.*?)(-----END [A-Z ]+-----)", re.DOTALL)


class Certificates:
    def __init__(
        self,
        settings: ListenerSettings,
        *,
        is_server: bool,
        key_file: str = "",
        is_lazy: bool = False,
    ) -> None:
        """`key_file` is for a key that is not with its certificate. Raises `ConfigError`, unless
        `is_lazy` leaves the loading to `reconfigure`."""
        self.settings = self._static = settings
        self._is_server, self._key_file = is_server, key_file
        self._client: Certificates | None = None
        self._stamps: list[tuple[int, ...]] | None = None
        self._next_check_s = 0.0
        self.is_loaded = False
        if not is_lazy:
            self._reload()

    def for_client(self) -> "Certificates":
        """A server's stores, as it uses them to connect to other brokers."""
        if self._client is None:
            self._client = Certificates(self.settings, is_server=False, is_lazy=not self.is_loaded)
        return self._client

    def settings_with(self, dynamic: Mapping[str, str]) -> ListenerSettings:
        """The settings that this object began with, and the dynamic ones over them."""
        settings = copy(self._static)
        for name, text in dynamic.items():
            setattr(
                settings, settings.declared[name].attribute, settings.declared[name].parse(text)
            )
        return settings

    def reconfigure(self, settings: ListenerSettings) -> None:
        """Raises `ConfigError`. The old context then stays until `context` can load the new."""
        both = [self, self._client] if self._client else [self]
        for each in both:
            each.settings, each._stamps = settings, None
        for each in both:
            each._reload()

    def context(self) -> ssl.SSLContext:
        """The context for a new connection. Open connections keep theirs."""
        if (now_s := time.monotonic()) >= self._next_check_s:
            self._next_check_s = now_s + RELOAD_CHECK_S
            if self._stamp_files() != self._stamps:
                try:
                    self._reload()
                    logger.info("loaded the changed TLS files")
                except ConfigError as error:
                    self._next_check_s += 4 * RELOAD_CHECK_S
                    logger.warning("the old TLS files stay in use: %s", error)
        return self._context

    def _reload(self) -> None:
        stamps = self._stamp_files()
        self._context, self.own_certificate = self._load()
        self._stamps, self.is_loaded = stamps, True

    def _stamp_files(self) -> list[tuple[int, ...]]:
        stamps: list[tuple[int, ...]] = []
        for path in filter(None, [self.settings.keystore, self.settings.truststore]):
            with suppress(OSError, ValueError):
                found = os.stat(path)
                stamps.append((found.st_ino, found.st_size, found.st_mtime_ns))
        return stamps

    def _load(self) -> tuple[ssl.SSLContext, bytes]:
        settings = self.settings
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
        own = _CERTIFICATE.search(self._load_own(context))
        if context.verify_mode != ssl.CERT_NONE:
            self._load_authorities(context)
        return context, own[0] if own else b""

    def _load_own(self, context: ssl.SSLContext) -> bytes:
        """Returns the PEM text that has the chain."""
        settings = self.settings
        try:
            # Without a password, OpenSSL would prompt on the terminal for an encrypted key.
            if settings.key_text:
                content = pem_lines(settings.key_text + settings.chain_text).encode()
                _load_from_memory(context, content, content, settings.key_password)
            elif key_stores.is_binary_store(content := key_stores.content_of(settings.keystore)):
                key, content = key_stores.read_key_store(content, settings)
                _load_from_memory(context, key, content, "")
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
        return content

    def _load_authorities(self, context: ssl.SSLContext) -> None:
        path, text = self.settings.truststore, self.settings.authorities_text
        try:
            if key_stores.is_binary_store(content := key_stores.content_of(path)):
                stored = key_stores.read_trust_store(content, self.settings)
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
        return "not readable"
    return getattr(error, "strerror", None) or str(error)
