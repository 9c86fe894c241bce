"""What the settings of a broker, the Java client or librdkafka say about tokens."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from kbroker.config.oauth import JWKS_URL, TOKEN_URL, UNSECURED_HANDLER, check_oauth
from kbroker.config.security import ListenerSettings
from kbroker.errors import ConfigError
from kbroker.security.jaas import jaas_options

_CLAIM_OPTION = re.compile(r"unsecuredLogin(String|Number|List)Claim_(.+)")
_EXTENSION = re.compile(r"(?!auth=)[A-Za-z]+=[!-~ \t\r\n]+")
_OTHER_GRANTS = "sasl.oauthbearer.assertion.", "sasl.oauthbearer.metadata."
LIBRDKAFKA_TLS_NAMES = {
    "https.ca.location": "ssl.truststore.location",
    "https.ca.pem": "ssl.truststore.certificates",
}


def asks_for_unsecured_tokens(settings: ListenerSettings) -> bool:
    """Kafka takes unsecured tokens unless told otherwise. Here a setting must name them, and
    nothing may suggest that signed ones were meant."""
    if settings.server_handler:
        return settings.server_handler == UNSECURED_HANDLER
    urls = settings.jwks_url or settings.token_url
    if urls or settings.expected_issuer or settings.expected_audiences:
        return False
    signed_classes = "OAuthBearerLoginCallbackHandler", "BrokerJwtValidator"
    if any(
        each.endswith(signed_classes) for each in (settings.login_handler, settings.jwt_validator)
    ):
        return False
    return any(name.startswith("unsecured") for name in jaas_options(settings.jaas))


def check_for_signed_tokens(settings: ListenerSettings) -> None:
    if not settings.jwks_url:
        raise ConfigError(f"OAUTHBEARER needs {JWKS_URL}; see docs/oauth.md")
    for claim, is_settled in (
        ("issuer", settings.expected_issuer or settings.allows_any_issuer),
        ("audience", any(settings.expected_audiences) or settings.allows_any_audience),
    ):
        if not is_settled:
            raise ConfigError(
                f"OAUTHBEARER needs sasl.oauthbearer.expected.{claim}, or else "
                f"sasl.oauthbearer.allow.unverified.{claim}=true"
            )


def provider_tls_options(settings: ListenerSettings) -> dict[str, str]:
    """As in Kafka, TLS to the identity provider is set among the JAAS options."""
    return {name: v for name, v in jaas_options(settings.jaas).items() if name.startswith("ssl.")}


@dataclass(frozen=True)
class TokenSource:
    """Where a client's tokens come from: a URL, or else claims that it leaves unsigned."""

    settings: ListenerSettings
    url: str
    client_id: str
    client_secret: str = field(repr=False)
    scope: str
    extensions: dict[str, str]
    tls_options: dict[str, str] = field(repr=False)
    unsecured_claims: dict[str, Any]
    unsecured_lifetime_s: int

    @classmethod
    def of(cls, values: Mapping[str, str]) -> Self:
        """Reads the Java client's settings, or librdkafka's. Raises `ConfigError`."""
        check_oauth(values)
        grant = values.get("sasl.oauthbearer.grant.type", "client_credentials")
        if grant != "client_credentials" or any(name.startswith(_OTHER_GRANTS) for name in values):
            raise ConfigError(
                "kbroker gets tokens only with a client's id and secret; for another grant, "
                f"keep a token in a file, and give its file: URL as {TOKEN_URL}"
            )
        settings = ListenerSettings(values)
        options = jaas_options(settings.jaas) | _librdkafka_options(values)
        lifetime = options.get("unsecuredLoginLifetimeSeconds", "3600")
        if not re.fullmatch("[0-9]{1,9}", lifetime):
            raise ConfigError("an unsecured token's lifetime must be a number of seconds")
        return cls(
            settings,
            settings.token_url,
            settings.oauth_client_id or options.get("clientId", ""),
            settings.oauth_client_secret or options.get("clientSecret", ""),
            settings.oauth_scope or options.get("scope", ""),
            _extensions(options),
            {name: value for name, value in options.items() if name.startswith("ssl.")},
            _unsecured_claims(options),
            int(lifetime),
        )

    @property
    def is_file(self) -> bool:
        return self.url.lower().startswith("file:")

    @property
    def has_endpoint(self) -> bool:
        return self.is_file or bool(self.url and self.client_id and self.client_secret)

    def require_login(self) -> None:
        if not (self.has_endpoint or (self.unsecured_claims and not self.url)):
            raise ConfigError(
                f"OAUTHBEARER needs {TOKEN_URL}, and a clientId and a clientSecret in "
                "sasl.jaas.config"
            )


def _librdkafka_options(values: Mapping[str, str]) -> dict[str, str]:
    """librdkafka's settings, as the JAAS options that mean the same."""
    names = LIBRDKAFKA_TLS_NAMES | {
        "sasl.oauthbearer.client.id": "clientId",
        "sasl.oauthbearer.client.secret": "clientSecret",
    }
    options = {ours: values[theirs] for theirs, ours in names.items() if theirs in values}
    for pair in filter(None, values.get("sasl.oauthbearer.extensions", "").split(",")):
        name, _, value = pair.strip().partition("=")
        options[f"extension_{name}"] = value
    if values.get("enable.sasl.oauthbearer.unsecure.jwt", "").lower() == "true":
        given = dict(re.findall(r"(\w+)=(\S+)", values.get("sasl.oauthbearer.config", "")))
        if "principal" in given:
            claim = given.get("principalClaimName", "sub")
            options[f"unsecuredLoginStringClaim_{claim}"] = given["principal"]
        if "scope" in given:
            claim = given.get("scopeClaimName", "scope")
            options[f"unsecuredLoginListClaim_{claim}"] = f",{given['scope']}"
        options["unsecuredLoginLifetimeSeconds"] = given.get("lifeSeconds", "3600")
        options |= {name: v for name, v in given.items() if name.startswith("extension_")}
    return options


def _extensions(options: Mapping[str, str]) -> dict[str, str]:
    extensions = {
        name.partition("_")[2]: value
        for name, value in options.items()
        if name.startswith(("extension_", "unsecuredLoginExtension_"))
    }
    if not all(_EXTENSION.fullmatch(f"{name}={value}") for name, value in extensions.items()):
        raise ConfigError("a SASL extension needs a name of letters, not auth, and ASCII text")
    return extensions


def _unsecured_claims(options: Mapping[str, str]) -> dict[str, Any]:
    claims: dict[str, Any] = {}
    for name, value in options.items():
        if not (match := _CLAIM_OPTION.fullmatch(name)):
            continue
        kind, claim = match.groups()
        try:
            if kind == "List":  # Its first character is the separator.
                claims[claim] = value[1:].split(value[0])
            else:
                claims[claim] = float(value) if kind == "Number" else value
        except (ValueError, IndexError):
            raise ConfigError(f"{name} needs a {kind.lower()}") from None
    return claims
