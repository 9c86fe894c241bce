"""Merges settings from files, flags and the environment into one validated `BrokerConfig`."""

import logging
import re
from collections import ChainMap
from collections.abc import Iterable, Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

from kbroker.config import unsupported
from kbroker.config.broker import ALIASES, TOPIC_DEFAULTS, BrokerConfig
from kbroker.config.listeners import Listener
from kbroker.config.oauth import enables_oauth, is_login_setting
from kbroker.config.properties import parse_value
from kbroker.config.security import ListenerSettings, listener_setting
from kbroker.config.setting import Setting, as_text, closest, quote, suggestion
from kbroker.config.value_types import SECRET, split_list
from kbroker.errors import ConfigError

logger = logging.getLogger(__name__)

_KNOWN = ChainMap(TOPIC_DEFAULTS, BrokerConfig.declared)  # Extensions add to both.
_CONTROLLER_LISTENERS = "controller.listener.names"
_PLACEHOLDER = re.compile(r"\$\{[^}:]+:[^}]*\}")
_ENVIRONMENT_PREFIX = "KAFKA_"
_ENVIRONMENT_SEPARATORS = {"_": ".", "__": "_", "___": "-"}
# A continued line, the same after YAML has folded it, or PEM text with escaped line breaks.
_WRITTEN_FOR_PROPERTIES = re.compile(r"\\\r?\n|\s\\\s|-----\\n")
# Alike enough for a slip of one or two letters, and not for an application's similar variable.
_SLIP_LIKENESS = 0.87


class OnUnknown(Enum):
    REFUSE = auto()  # Typed for kbroker, so an unknown name is a mistake.
    WARN = auto()  # A file may have been written for another broker.
    IGNORE = auto()  # The environment is shared with applications.


class SettingsSource(NamedTuple):
    label: str
    values: Mapping[str, object]
    on_unknown: OnUnknown = OnUnknown.REFUSE
    is_preset: bool = False  # Its values are described as defaults.


def environment_source(
    environment: Mapping[str, str], *, as_properties: bool = False
) -> SettingsSource:
    """`KAFKA_*` variables, spelled as Kafka's container image spells them."""
    # An application may have a CLUSTER_ID of its own, which does no harm here.
    values = {"cluster.id": environment["CLUSTER_ID"]} if "CLUSTER_ID" in environment else {}
    values |= variable_values(environment, _ENVIRONMENT_PREFIX, as_properties=as_properties)
    return SettingsSource("the environment", values, OnUnknown.IGNORE)


def variable_values(
    environment: Mapping[str, str], prefix: str, *, as_properties: bool
) -> dict[str, str]:
    """The images write each value into a properties file, where a backslash is an escape. Without
    `as_properties`, only a value that was clearly written for that is read so."""
    values = {}
    for variable, value in environment.items():
        if not variable.startswith(prefix):
            continue
        if "\\" in value and (as_properties or _WRITTEN_FOR_PROPERTIES.search(value)):
            try:
                value = parse_value(value)
            except ValueError:
                raise ConfigError(f"{variable} has a bad \\u escape; write \\\\ for \\") from None
        name = variable.removeprefix(prefix).lower()
        values[re.sub("_{1,3}", lambda run: _ENVIRONMENT_SEPARATORS[run[0]], name)] = value
    return values


def merge(sources: Iterable[SettingsSource]) -> BrokerConfig:
    """Later sources win. Logs each setting with the source that it came from."""
    values: dict[str, str] = {}
    origins: dict[str, str] = {}
    sources = list(sources)
    controller_listeners = BrokerConfig.controller_listener_names
    for source in sources:
        if _CONTROLLER_LISTENERS in source.values:
            controller_listeners = split_list(as_text(source.values[_CONTROLLER_LISTENERS]))
    is_plain = protocols_in(sources) == {"PLAINTEXT"}
    has_oauth = any(enables_oauth(source.values) for source in sources)
    for source in sources:
        given = _known_values(source, controller_listeners)
        if source.on_unknown is OnUnknown.IGNORE and not has_oauth:  # They are an application's.
            given = {name: value for name, value in given.items() if not is_login_setting(name)}
        if is_plain:
            given = _without_unused_security(given, source)
        if "listeners" in given and "listeners" in values:
            # Those addresses described the listeners that are being replaced.
            stale = "advertised.listeners"
            if origins.get(stale) == origins["listeners"]:
                logger.info(
                    "%s in %s is not used, as %s sets listeners",
                    stale,
                    origins[stale],
                    source.label,
                )
                del values[stale], origins[stale]
        values |= given
        origins |= dict.fromkeys(given, source.label)
    for name, value in values.items():
        if _PLACEHOLDER.search(value):
            raise ConfigError(
                f"{name} (set in {origins[name]}) names a config provider, and kbroker has none; "
                "give the value itself, or use a KAFKA_* variable"
            )
        try:
            _setting(name).parse(value, known_as=name)
        except ConfigError as error:
            raise ConfigError(f"{error} (set in {origins[name]})") from None
    presets = {source.label for source in sources if source.is_preset}
    config = BrokerConfig(values, [name for name in values if origins[name] in presets])
    if "," in config.data_dir:
        raise ConfigError(
            f"log.dirs lists several folders (set in {origins['log.dirs']}); keep one"
        )
    for name, value in sorted(values.items()):
        effect = "" if _setting(name).help else "; it has no effect in kbroker"
        shown = "(hidden)" if _setting(name).kind is SECRET else quote(value)
        logger.info("%s=%s, from %s%s", name, shown, origins[name], effect)
    _check_listener_names(values, config)
    return config


def protocols_in(sources: Iterable[SettingsSource]) -> set[str]:
    return {listener.protocol for listener in listeners_in(sources)}


def listeners_in(sources: Iterable[SettingsSource]) -> list[Listener]:
    """The listeners without their advertised addresses, or none if their settings are invalid."""
    names = "listeners", "listener.security.protocol.map", _CONTROLLER_LISTENERS
    values = {n: as_text(s.values[n]) for s in sources for n in names if n in s.values}
    try:
        return BrokerConfig(values).listeners
    except ConfigError:
        return []


def _without_unused_security(values: dict[str, str], source: SettingsSource) -> dict[str, str]:
    """For a broker without TLS or SASL, security variables belong to an application."""
    is_shared = source.on_unknown is OnUnknown.IGNORE
    return {
        name: value
        for name, value in values.items()
        if not (is_shared and name in ListenerSettings.declared)
        and (
            unsupported.asks_for_protection(value)
            or not unsupported.is_security(name, in_shared_environment=False)
        )
    }


def _setting(name: str) -> Setting[Any]:
    return listener_setting(name) or _KNOWN[name]


def _check_listener_names(values: Mapping[str, str], config: BrokerConfig) -> None:
    """With its name misspelled, a listener would lack the protection that was meant."""
    known = {each.name.lower() for each in config.listeners}
    for name in filter(listener_setting, values):
        if name.split(".")[2] not in known:
            raise ConfigError(
                f"{quote(name)} names none of the listeners {', '.join(sorted(known))}"
            )


def _known_values(source: SettingsSource, controller_listeners: Iterable[str]) -> dict[str, str]:
    """Values of other names are never logged: they may be secrets."""
    known = {}
    without_effect = []
    shared = source.on_unknown is OnUnknown.IGNORE
    for name, raw_value in source.values.items():
        if raw_value is None:
            raise ConfigError(f"{quote(name)} in {source.label} is None; leave it out")
        value = as_text(raw_value)
        if name in _KNOWN:
            known[name] = value
        elif name in ALIASES:
            known.setdefault(ALIASES[name], value)
        elif unsupported.is_for_controller(name, controller_listeners):
            without_effect.append(name)
        elif listener_setting(name):
            known[name] = value
        elif unsupported.is_security(name, in_shared_environment=shared):
            if unsupported.asks_for_protection(value):
                raise ConfigError(
                    f"{quote(name)} (set in {source.label}) asks for security that kbroker "
                    "cannot provide; remove it to run without"
                )
        elif unsupported.is_without_effect(name):
            without_effect.append(name)
        else:
            _report_unknown(name, value, source)
    if without_effect:
        names = ", ".join(map(quote, without_effect))
        logger.info("settings in %s that have no effect in kbroker: %s", source.label, names)
    return known


def _report_unknown(name: str, value: str, source: SettingsSource) -> None:
    meant = closest(name, _KNOWN, _SLIP_LIKENESS)
    # A client's `ssl.ca.location` is no slip for `etcd.ssl.ca.location`.
    if source.on_unknown is OnUnknown.IGNORE and (not meant or meant.endswith(f".{name}")):
        return
    problem = f"{quote(name)} in {source.label} is not a broker setting{suggestion(name, _KNOWN)}"
    if source.on_unknown is OnUnknown.REFUSE:
        raise ConfigError(f"{problem}; docs/configuration.md lists them")
    if unsupported.is_protective(meant, value):
        raise ConfigError(f"{problem}; without it, the broker would lack that protection")
    logger.warning("%s; ignored", problem)
