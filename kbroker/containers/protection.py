"""Stops a start whose environment asks for protection that no listener would give."""

import re
from collections.abc import Sequence
from contextlib import suppress

from kbroker.config.listeners import Listener
from kbroker.config.setting import as_text
from kbroker.config.sources import SettingsSource
from kbroker.config.unsupported import asks_for_protection, is_protective
from kbroker.containers.bitnami import Bitnami
from kbroker.containers.environment import Environment
from kbroker.containers.jaas_file import SERVER_SECTION, read_jaas_file
from kbroker.errors import ConfigError

_FOR_CLIENTS = re.compile(r"KAFKA_CLIENT_(USERS|PASSWORDS)")
_FOR_TLS = re.compile(
    r"KAFKA_(SSL_KEYSTORE_FILENAME|CFG_SSL_(CLIENT_AUTH|KEYSTORE_(LOCATION|KEY)))"
)
_BROKERS_ONLY = re.compile(
    r"""KAFKA_((CFG_)?SASL_(ENABLED_MECHANISMS|OAUTHBEARER_JWKS_ENDPOINT_URL)
    | (CFG_ | (CFG_)?LISTENER_NAME_(?!CONTROLLER_).+_)
      (SASL_(JAAS_CONFIG|ENABLED_MECHANISMS) | SSL_(CLIENT_AUTH|KEYSTORE_(LOCATION|KEY))))""",
    re.VERBOSE,
)
# Outside a container, these may be an application's.
_BITNAMI_TLS = re.compile(r"KAFKA_(TLS_(.+_)?CLIENT_AUTH|CERTIFICATE_PASSWORD)")
_TLS = re.compile(r"KAFKA_SSL_(CLIENT_AUTH|KEYSTORE_(LOCATION|KEY))")
_REMEDY = "give a listener that protocol in listener.security.protocol.map, or remove it"


def refuse_unused_protection(
    environment: Environment,
    jaas_path: str,
    listeners: Sequence[Listener],
    *,
    has_secured_controller: bool,
) -> None:
    """With a secured controller listener, which kbroker never opens, most of it may be for that."""
    unprotected = [each for each in listeners if each.protocol == "PLAINTEXT"]
    if unprotected and environment.get("ALLOW_PLAINTEXT_LISTENER").lower() in ("no", "false"):
        name = unprotected[0].name
        raise ConfigError(f"ALLOW_PLAINTEXT_LISTENER forbids the plaintext listener {name}")
    if not (has_sasl := any(each.uses_sasl for each in listeners)):
        for variable in environment.matching(_FOR_CLIENTS):
            raise ConfigError(f"{variable} asks for SASL, which no listener has; {_REMEDY}")
    if has_secured_controller:
        return
    if jaas_path and not has_sasl and _has_server_section(jaas_path):
        raise ConfigError(
            f"{SERVER_SECTION} in {jaas_path} asks for SASL, which no listener has; {_REMEDY}"
        )
    if not any(each.is_tls for each in listeners):
        for variable in environment.matching(_FOR_TLS):
            if asks_for_protection(environment.get(variable)):
                raise ConfigError(f"{variable} asks for TLS, which no listener has; {_REMEDY}")
    if len(unprotected) < len(listeners):
        return
    variables = environment.matching(_BROKERS_ONLY)
    variables += environment.matching(_BITNAMI_TLS) if isinstance(environment, Bitnami) else []
    variables += environment.matching(_TLS) if environment.is_container else []
    for variable in variables:
        if asks_for_protection(environment.get(variable)):
            raise ConfigError(f"{variable} asks for TLS or SASL, which no listener has; {_REMEDY}")


def refuse_overridden_protection(
    weaker: SettingsSource, stronger: SettingsSource, *, replaces_all: bool = False
) -> None:
    for name, value in weaker.values.items():
        kept = stronger.values.get(name, "" if replaces_all else value)
        if is_protective(name, as_text(value)) and not is_protective(name, as_text(kept)):
            raise ConfigError(
                f"{name} in {weaker.label} asks for protection, but is overridden by "
                f"{stronger.label}; give the setting in one place"
            )


def _has_server_section(path: str) -> bool:
    with suppress(ConfigError):  # The file may be an application's.
        return any(name.endswith(SERVER_SECTION) for name in read_jaas_file(path))
    return False
