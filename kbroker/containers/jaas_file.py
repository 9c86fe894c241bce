"""The JAAS file that `-Djava.security.auth.login.config` names, as listeners' settings."""

import logging
import re
from collections.abc import Mapping, Sequence

from kbroker.config.listeners import Listener
from kbroker.config.security import ListenerSettings, listener_values
from kbroker.config.value_types import split_list
from kbroker.containers.environment import Environment, read_text
from kbroker.errors import ConfigError
from kbroker.security.jaas import jaas_sections

logger = logging.getLogger(__name__)

SERVER_SECTION = "KafkaServer"

_JVM_FLAGS = "JAVA_TOOL_OPTIONS", "KAFKA_OPTS", "EXTRA_ARGS"  # Weakest first.
_FLAG = re.compile(r"""-Djava\.security\.auth\.login\.config==?["']?(?:file:)?([^\s"']+)""")
_JAAS = "sasl.jaas.config"
_MODULES = {"PLAIN": "Plain", "SCRAM": "Scram", "OAUTHBEARER": "OAuthBearer"}


def named_jaas_file(environment: Environment) -> str:
    paths: list[str] = _FLAG.findall(" ".join(map(environment.get, _JVM_FLAGS)))
    return paths[-1] if paths else ""


def read_jaas_file(path: str) -> dict[str, list[str]]:
    try:
        return jaas_sections(read_text(path, "java.security.auth.login.config"))
    except ValueError:
        # The text is not repeated, as it holds passwords.
        form = f'{SERVER_SECTION} {{ MODULE required name="value" ...; }};'
        raise ConfigError(f"the JAAS file {path} needs the form {form}") from None


def jaas_file_settings(
    path: str, listeners: Sequence[Listener], given: Mapping[str, str]
) -> dict[str, str]:
    """As in Kafka, a listener's own `sasl.jaas.config` comes before the file."""
    try:
        sections = read_jaas_file(path)
    except ConfigError as error:
        if not all(_has_jaas(each, given) for each in listeners):
            raise
        logger.warning("%s; the listeners' sasl.jaas.config is used alone", error)
        return {}
    values = {}
    for listener in listeners:
        own_section = f"{listener.name.lower()}.{SERVER_SECTION}"
        entries = sections.get(own_section) or sections.get(SERVER_SECTION, [])
        found = {
            mechanism: entry
            for mechanism in mechanisms_of(listener, given)
            for entry in reversed(entries)
            if entry.split()[0] == _module_of(mechanism)
        }
        # A mechanism that kbroker lacks is reported when the listener is built.
        is_supported = all(map(_module_of, mechanisms_of(listener, given)))
        if is_supported and not (found or _has_jaas(listener, given)):
            problem = f"{path} has no {SERVER_SECTION} entry for listener {listener.name}'s SASL"
            if entries:
                raise ConfigError(f"{problem}; kbroker knows only Kafka's own login modules")
            logger.warning("%s", problem)
        for mechanism, entry in found.items():
            if needs_jaas(listener, mechanism, given):
                if "${" in entry:  # Taken as it stands, a placeholder is an easy password.
                    raise ConfigError(f"{path} has a ${{...}} placeholder; give the value itself")
                values[jaas_setting(listener, mechanism)] = entry
    return values


def mechanisms_of(listener: Listener, given: Mapping[str, str]) -> tuple[str, ...]:
    enabled = listener_values(given, listener.name).get("sasl.enabled.mechanisms")
    return split_list(enabled.upper()) if enabled else ListenerSettings.mechanisms


def jaas_setting(listener: Listener, mechanism: str) -> str:
    return f"listener.name.{listener.name.lower()}.{mechanism.lower()}.{_JAAS}"


def needs_jaas(listener: Listener, mechanism: str, given: Mapping[str, str]) -> bool:
    """A `sasl.jaas.config` without a listener's name and without users may be an application's."""
    names = jaas_setting(listener, mechanism), f"listener.name.{listener.name.lower()}.{_JAAS}"
    return given.keys().isdisjoint(names) and "user_" not in given.get(_JAAS, "")


def _has_jaas(listener: Listener, given: Mapping[str, str]) -> bool:
    return not all(needs_jaas(listener, each, given) for each in mechanisms_of(listener, given))


def _module_of(mechanism: str) -> str:
    name = _MODULES.get(mechanism.partition("-")[0], "")
    return name and f"org.apache.kafka.common.security.{name.lower()}.{name}LoginModule"
