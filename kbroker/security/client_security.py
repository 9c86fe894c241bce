"""The TLS and SASL settings with which kbroker's own client connects."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from kbroker.config.listeners import PROTOCOLS
from kbroker.config.oauth import OAUTHBEARER
from kbroker.config.security import ALL_MECHANISMS, ListenerSettings
from kbroker.errors import ConfigError
from kbroker.security.certificates import Certificates
from kbroker.security.jaas import jaas_options
from kbroker.security.mechanisms import PasswordClient, SaslClient
from kbroker.system.clock import Clock

_LIBRDKAFKA_NAMES = {
    "ssl.ca.location": "ssl.truststore.location",
    "ssl.certificate.location": "ssl.keystore.location",
    "sasl.mechanisms": "sasl.mechanism",
}


class ClientSecurity(NamedTuple):
    certificates: Certificates | None = None
    login: SaslClient | None = None

    @classmethod
    def of(cls, given: Mapping[str, str]) -> Self:
        """Reads the Java client's settings, or librdkafka's."""
        values = {_LIBRDKAFKA_NAMES.get(name, name): value.strip() for name, value in given.items()}
        protocol = values.get("security.protocol", "PLAINTEXT").upper()
        if protocol not in PROTOCOLS:
            raise ConfigError(f"security.protocol must be one of {', '.join(PROTOCOLS)}")
        if values.get("ssl.endpoint.identification.algorithm") == "none":
            values["ssl.endpoint.identification.algorithm"] = ""
        settings, key_file = ListenerSettings(values), values.get("ssl.key.location", "")
        is_tls, uses_sasl = protocol.endswith("SSL"), protocol.startswith("SASL")
        return cls(
            Certificates(settings, is_server=False, key_file=key_file) if is_tls else None,
            _login(values, jaas_options(settings.jaas)) if uses_sasl else None,
        )


UNSECURED = ClientSecurity()


def _login(values: Mapping[str, str], options: Mapping[str, str]) -> SaslClient:
    mechanism = values.get("sasl.mechanism", "").upper()
    if mechanism not in ALL_MECHANISMS:
        raise ConfigError(f"sasl.mechanism must be one of {', '.join(ALL_MECHANISMS)}")
    if mechanism == OAUTHBEARER:
        return _token_login(values)
    user, password = (values.get(f"sasl.{n}") or options.get(n) for n in ("username", "password"))
    if not (user and password):
        raise ConfigError("SASL needs a username and a password in sasl.jaas.config")
    return PasswordClient(mechanism, user, password)


def _token_login(values: Mapping[str, str]) -> SaslClient:
    from kbroker.security.oauth.extra import oauth_extra
    from kbroker.security.oauth.settings import TokenSource

    source = TokenSource.of(values)
    source.require_login()
    with oauth_extra():
        from kbroker.security.oauth.client import OAuthBearerClient
    return OAuthBearerClient(source, Clock())
