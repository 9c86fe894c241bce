"""One OAUTHBEARER login for both of a job's clients: Spark's Java client, and librdkafka."""

from collections.abc import Mapping

from kbroker.config.oauth import JAVA_PACKAGE, LOGIN_HANDLER, OAUTHBEARER, TOKEN_URL
from kbroker.errors import ConfigError
from kbroker.pipeline.errors import PipelineError
from kbroker.security.oauth.settings import LIBRDKAFKA_TLS_NAMES, TokenSource

_LOGIN_HANDLER_SETTING = "sasl.login.callback.handler.class"
# librdkafka's names, and those that the Java client has only since Kafka 4.1.
_CLIENT_NAMES = "sasl.oauthbearer.client."
_LIBRDKAFKA_CREDENTIALS = f"{_CLIENT_NAMES}id", f"{_CLIENT_NAMES}secret"


def uses_oauth(settings: Mapping[str, str]) -> bool:
    mechanism = settings.get("sasl.mechanism") or settings.get("sasl.mechanisms", "")
    return mechanism.strip().upper() == OAUTHBEARER


def for_java(given: Mapping[str, str]) -> dict[str, str]:
    """Moves client credentials into the JAAS options, which every Java client reads. Other
    settings stay as they are, since they may be for a login handler of the user's own."""
    settings = dict(given)
    if not uses_oauth(given) or not any(name.startswith(_CLIENT_NAMES) for name in given):
        return settings
    try:
        source = TokenSource.of(given)
        source.require_login()
    except ConfigError as error:
        if given.keys().isdisjoint(_LIBRDKAFKA_CREDENTIALS):
            return settings  # The Java client has grants and classes that kbroker lacks.
        raise _refusal(error) from None
    options = {"clientId": source.client_id, "clientSecret": source.client_secret}
    options |= {"scope": source.scope} if source.scope else {}
    options |= {f"extension_{name}": value for name, value in source.extensions.items()}
    options |= source.tls_options
    if LIBRDKAFKA_TLS_NAMES.keys() & given.keys():
        options["ssl.truststore.type"] = "PEM"
    if authorities := settings.pop("ssl.ca.location", ""):
        settings |= {"ssl.truststore.type": "PEM", "ssl.truststore.location": authorities}
    listed = " ".join(f'{name}="{_escaped(value)}"' for name, value in options.items())
    return {name: v for name, v in settings.items() if not name.startswith(_CLIENT_NAMES)} | {
        "sasl.mechanism": OAUTHBEARER,
        "sasl.jaas.config": f"{JAVA_PACKAGE}.OAuthBearerLoginModule required {listed};",
        _LOGIN_HANDLER_SETTING: given.get(_LOGIN_HANDLER_SETTING, LOGIN_HANDLER),
    }


def for_librdkafka(java: Mapping[str, str]) -> dict[str, str]:
    try:
        source = TokenSource.of(java)
    except ConfigError as error:
        raise _refusal(error) from None
    if source.is_file or not source.has_endpoint:
        raise PipelineError(
            f"Replay gets tokens only with client credentials: give an HTTP {TOKEN_URL}, "
            "a clientId and a clientSecret"
        )
    tls = source.tls_options
    if "ssl.truststore.location" in tls and tls.get("ssl.truststore.type", "").upper() != "PEM":
        raise PipelineError("Replay reads only PEM files: add the option ssl.truststore.type=PEM")
    settings = {
        "sasl.oauthbearer.method": "oidc",
        TOKEN_URL: source.url,
        "sasl.oauthbearer.client.id": source.client_id,
        "sasl.oauthbearer.client.secret": source.client_secret,
        "sasl.oauthbearer.scope": source.scope,
        "sasl.oauthbearer.extensions": ",".join(map("=".join, source.extensions.items())),
    }
    settings |= {theirs: tls.get(ours, "") for theirs, ours in LIBRDKAFKA_TLS_NAMES.items()}
    return {name: value for name, value in settings.items() if value}


def _escaped(value: str) -> str:
    return value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")


def _refusal(error: ConfigError) -> PipelineError:
    return PipelineError(f"The Kafka settings are refused: {error}")
