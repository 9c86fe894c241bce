"""The settings of SASL/OAUTHBEARER (KIP-255 and KIP-768)."""

from collections.abc import Mapping

from kbroker.config.setting import Setting, Settings, quote
from kbroker.config.topic import NO_EFFECT
from kbroker.config.value_types import (
    BOOLEAN,
    CLASS_NAME,
    LIST,
    RATIO,
    SECRET,
    TEXT,
    integer,
    long,
    trim,
)
from kbroker.errors import ConfigError

OAUTHBEARER = "OAUTHBEARER"
JAVA_PACKAGE = "org.apache.kafka.common.security.oauthbearer"
LOGIN_HANDLER = f"{JAVA_PACKAGE}.OAuthBearerLoginCallbackHandler"
VALIDATOR_HANDLER = f"{JAVA_PACKAGE}.OAuthBearerValidatorCallbackHandler"
UNSECURED_HANDLER = (
    f"{JAVA_PACKAGE}.internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler"
)
JWKS_URL = "sasl.oauthbearer.jwks.endpoint.url"
TOKEN_URL = "sasl.oauthbearer.token.endpoint.url"

# The classes whose work kbroker does itself. Kafka 3 also has two of them under `secured`.
_CLASSES = {
    "sasl.server.callback.handler.class": (
        VALIDATOR_HANDLER,
        f"{JAVA_PACKAGE}.secured.OAuthBearerValidatorCallbackHandler",
        UNSECURED_HANDLER,
    ),
    "sasl.login.callback.handler.class": (
        LOGIN_HANDLER,
        f"{JAVA_PACKAGE}.secured.OAuthBearerLoginCallbackHandler",
        f"{JAVA_PACKAGE}.internals.unsecured.OAuthBearerUnsecuredLoginCallbackHandler",
    ),
    "sasl.oauthbearer.jwt.validator.class": (
        f"{JAVA_PACKAGE}.DefaultJwtValidator",
        f"{JAVA_PACKAGE}.BrokerJwtValidator",
    ),
    "sasl.oauthbearer.jwt.retriever.class": (
        f"{JAVA_PACKAGE}.DefaultJwtRetriever",
        f"{JAVA_PACKAGE}.ClientCredentialsJwtRetriever",
        f"{JAVA_PACKAGE}.FileJwtRetriever",
    ),
}


class OAuthSettings(Settings):
    """Each may also be given as `listener.name.NAME.oauthbearer.SETTING`."""

    # fmt: off
    jwks_url = Setting(
        JWKS_URL, TEXT, "",
        "The `https:`, `http:` or `file:` URL of the keys that sign [tokens](oauth.md).")
    jwks_refresh_ms = Setting(
        "sasl.oauthbearer.jwks.endpoint.refresh.ms", long(0), 3_600_000,
        "How often those keys are fetched. A file is read every second.")
    jwks_backoff_ms = Setting(
        "sasl.oauthbearer.jwks.endpoint.retry.backoff.ms", long(0), 100,
        "The wait after a failed fetch. It doubles with each further failure.")
    jwks_max_backoff_ms = Setting(
        "sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms", long(0), 10_000,
        "The longest such wait.")
    expected_issuer = Setting(
        "sasl.oauthbearer.expected.issuer", TEXT, "",
        "A token's `iss` must be this.")
    expected_audiences = Setting[tuple[str, ...]](
        "sasl.oauthbearer.expected.audience", LIST, (),
        "A token's `aud` must name one of these.")
    allows_any_issuer = Setting(
        "sasl.oauthbearer.allow.unverified.issuer", BOOLEAN, False,
        "Start without an expected issuer, and take any.")
    allows_any_audience = Setting(
        "sasl.oauthbearer.allow.unverified.audience", BOOLEAN, False,
        "Start without an expected audience, and take any.")
    clock_skew_s = Setting(
        "sasl.oauthbearer.clock.skew.seconds", integer(0), 30,
        "How far the issuer's clock may differ from the broker's.")
    subject_claim = Setting(
        "sasl.oauthbearer.sub.claim.name", TEXT, "sub",
        "The claim that names the user.")
    token_url = Setting(
        TOKEN_URL, TEXT, "",
        "Where a broker gets its token for other brokers. A `file:` URL names the token itself.")
    oauth_client_id = Setting(
        "sasl.oauthbearer.client.credentials.client.id", TEXT, "",
        "The client that asks there, in place of `clientId` in `sasl.jaas.config`.")
    oauth_client_secret = Setting(
        "sasl.oauthbearer.client.credentials.client.secret", SECRET, "",
        "Its secret, in place of `clientSecret`.")
    oauth_scope = Setting(
        "sasl.oauthbearer.scope", TEXT, "",
        "The scope that it asks for, in place of `scope`.")
    urlencodes_header = Setting(
        "sasl.oauthbearer.header.urlencode", BOOLEAN, False,
        "URL-encode the client's id and secret, as RFC 6749 asks.")
    login_connect_ms = Setting(
        "sasl.login.connect.timeout.ms", integer(1), 5000,
        "How long a connection to the identity provider may take.")
    login_read_ms = Setting(
        "sasl.login.read.timeout.ms", integer(1), 5000,
        "How much longer the whole request may take.")
    token_refresh_factor = Setting(
        "sasl.login.refresh.window.factor", RATIO, 0.8,
        "A token is replaced after this part of its lifetime.")
    server_handler = Setting(
        "sasl.server.callback.handler.class", CLASS_NAME, "",
        "Only [Kafka's own classes](oauth.md#class-names) for OAUTHBEARER.")
    login_handler = Setting(
        "sasl.login.callback.handler.class", CLASS_NAME, "",
        "Only Kafka's own classes for OAUTHBEARER.")
    jwt_validator = Setting(
        "sasl.oauthbearer.jwt.validator.class", CLASS_NAME,
        f"{JAVA_PACKAGE}.DefaultJwtValidator", NO_EFFECT)
    jwt_retriever = Setting(
        "sasl.oauthbearer.jwt.retriever.class", CLASS_NAME,
        f"{JAVA_PACKAGE}.DefaultJwtRetriever", NO_EFFECT)
    scope_claim = Setting("sasl.oauthbearer.scope.claim.name", TEXT, "scope", NO_EFFECT)
    # fmt: on


def enables_oauth(values: Mapping[str, object]) -> bool:
    """For any listener."""
    return any(
        name.endswith("sasl.enabled.mechanisms") and OAUTHBEARER in str(value).upper()
        for name, value in values.items()
    )


def is_login_setting(name: str) -> bool:
    """Whether it is about getting a token, which clients do too, and not about checking one."""
    return name.startswith(("sasl.login.", "sasl.oauthbearer.jwt.retriever.", TOKEN_URL))


def check_oauth(values: Mapping[str, str], *, uses_sasl: bool = True) -> None:
    """Checks what must hold under any listener's prefix, whether or not that listener uses it."""
    for name, value in values.items():
        for setting, known in _CLASSES.items():
            if name.endswith(setting) and trim(value) not in ("", *known):
                raise ConfigError(
                    f"{name} names {quote(value)}, and kbroker runs no Java classes; "
                    f"it does the work of {known[0]}"
                )
        if name.endswith((JWKS_URL, TOKEN_URL)) and trim(value):
            _check_url(name, trim(value))
            if name.endswith(JWKS_URL) and not uses_sasl:
                raise ConfigError(f"{name} protects nothing without a SASL listener; add one")


def _check_url(name: str, url: str) -> None:
    from urllib.parse import urlsplit

    try:
        parts = urlsplit(url)
        is_web = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        is_file = parts.scheme == "file" and parts.path and parts.netloc in ("", "localhost")
        if (is_web or is_file) and "@" not in parts.netloc:
            return
    except ValueError:
        pass
    # The text is not repeated, as a URL may hold a password.
    raise ConfigError(f"{name} needs an https:, http: or file: URL, without a password")
