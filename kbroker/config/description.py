"""Settings as DescribeConfigs reports them: each one's value, source and synonyms (KIP-226)."""

from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from itertools import dropwhile
from typing import Any, NamedTuple

from kbroker.config.broker import TOPIC_DEFAULTS, BrokerConfig, topic_defaults
from kbroker.config.group import GroupConfig
from kbroker.config.limits import ConnectionLimits
from kbroker.config.replication_rates import ReplicationRates
from kbroker.config.security import listener_setting
from kbroker.config.setting import Setting, Settings, as_text
from kbroker.config.topic import TopicConfig
from kbroker.config.value_types import SECRET, ConfigType

_WITHOUT_EFFECT = "Accepted, but without effect in kbroker."
_UNLISTED = {"cluster.id", "producer.id.expiration.check.interval.ms"}  # Nor does Kafka list them.
_FLUSH_MS = TopicConfig.declared["flush.ms"]


class ConfigSource(IntEnum):
    """Kafka's codes for a setting's source."""

    TOPIC = 1
    DYNAMIC_BROKER = 2
    DYNAMIC_CLUSTER = 3
    STATIC_BROKER = 4
    DEFAULT = 5
    GROUP = 8


_DYNAMIC = ConfigSource.DYNAMIC_BROKER, ConfigSource.DYNAMIC_CLUSTER
# Where a broker's settings come from, strongest first.
Layers = Sequence[tuple[ConfigSource, Mapping[str, str]]]


class ConfigSynonym(NamedTuple):
    name: str
    value: str | None
    origin: ConfigSource


class ConfigEntry(NamedTuple):
    name: str
    value: str | None
    synonyms: list[ConfigSynonym]  # Every value that applies, strongest first.
    type: int
    help: str | None
    is_read_only: bool = False
    is_sensitive: bool = False

    @property
    def origin(self) -> ConfigSource:
        return self.synonyms[0].origin if self.synonyms else ConfigSource.DEFAULT


def topic_config(overrides: Mapping[str, str], layers: Layers) -> TopicConfig:
    return TopicConfig({**topic_defaults(_flatten(layers)), **overrides})


def connection_counts(layers: Layers) -> ConnectionLimits:
    return ConnectionLimits(_flatten(layers))


def describe_topic(overrides: Mapping[str, str], layers: Layers) -> list[ConfigEntry]:
    return _describe_all(topic_config(overrides, layers), overrides, ConfigSource.TOPIC, layers)


def describe_group(
    overrides: Mapping[str, str], broker: BrokerConfig, layers: Layers
) -> list[ConfigEntry]:
    return _describe_all(GroupConfig(overrides, broker), overrides, ConfigSource.GROUP, layers)


def describe_broker(layers: Layers) -> list[ConfigEntry]:
    """Describes every setting, and any other name that was set while the broker ran."""
    names = {*BrokerConfig.declared, *TOPIC_DEFAULTS, *_flatten(layers)} - _UNLISTED
    dynamic = _flatten([layer for layer in layers if layer[0] in _DYNAMIC])
    described = []
    for name in sorted(names):
        entry = _describe_broker_setting(name, _broker_synonyms(name, layers))
        if name not in dynamic and any(other in dynamic for other in _family(name)):
            entry = entry._replace(value=_broker_default(name))  # What was given no longer counts.
        described.append(entry)
    return described


def describe_cluster(layers: Layers) -> list[ConfigEntry]:
    """Describes only the dynamic defaults for all brokers."""
    dynamic = [layer for layer in layers if layer[0] is ConfigSource.DYNAMIC_CLUSTER]
    return [_describe_broker_setting(n, _given([n], dynamic)) for n in sorted(_flatten(dynamic))]


def origin_of_value(name: str, overrides: Mapping[str, str], layers: Layers) -> ConfigSource:
    """The source of a topic setting. Unlike `ConfigEntry.origin`, it counts coarser units too."""
    given = _given(TopicConfig.declared[name].broker_names, layers)
    inherited = given[0].origin if given else ConfigSource.DEFAULT
    return ConfigSource.TOPIC if name in overrides else inherited


def is_dynamic(name: str) -> bool:
    """Whether a broker's setting can change while it runs, as a topic's default in its unit."""
    if name in ConnectionLimits.declared or name in ReplicationRates.declared:
        return True
    return name in TOPIC_DEFAULTS and TOPIC_DEFAULTS[name].broker_names[name] == 1


def _describe_all(
    config: Settings, overrides: Mapping[str, str], origin: ConfigSource, layers: Layers
) -> list[ConfigEntry]:
    described = []
    for name, setting in sorted(config.declared.items()):
        value = config.text_of(name)
        synonyms = [ConfigSynonym(name, value, origin)] if name in overrides else []
        if setting.broker_names:
            synonyms += _broker_synonyms(next(iter(setting.broker_names)), layers)
        elif origin is ConfigSource.GROUP:
            synonyms.append(ConfigSynonym(name, as_text(setting.default), ConfigSource.DEFAULT))
        described.append(_described(name, value, synonyms, setting))
    return described


def _describe_broker_setting(name: str, synonyms: list[ConfigSynonym]) -> ConfigEntry:
    setting = BrokerConfig.declared.get(name) or TOPIC_DEFAULTS.get(name) or listener_setting(name)
    setting = setting or ReplicationRates.declared.get(name)
    if setting is None or setting.kind is SECRET:
        # Nothing says that the value of an unknown name is not a secret.
        hidden = [synonym._replace(value=None) for synonym in synonyms]
        known_as = ConfigType.PASSWORD if setting else ConfigType.UNKNOWN
        return ConfigEntry(name, None, hidden, known_as, None, True, is_sensitive=True)
    described = _described(name, synonyms[0].value if synonyms else None, synonyms, setting)
    kind = ConfigType.INT if name.endswith((".hours", ".minutes")) else setting.kind.type
    return described._replace(type=kind, is_read_only=not is_dynamic(name))


def _family(name: str) -> list[str]:
    """The names that set the same thing, in different units or for all listeners."""
    if setting := listener_setting(name):
        return [name, setting.name]
    return list(TOPIC_DEFAULTS[name].broker_names) if name in TOPIC_DEFAULTS else [name]


def _broker_synonyms(name: str, layers: Layers) -> list[ConfigSynonym]:
    """Kafka's list starts at the first value under this very name, and is empty without one."""
    defaults = {n: value for n in _family(name) if (value := _broker_default(n)) is not None}
    defaults |= _flatten([layer for layer in layers if layer[0] is ConfigSource.DEFAULT])
    given = [layer for layer in layers if layer[0] is not ConfigSource.DEFAULT]
    synonyms = _given(_family(name), [*given, (ConfigSource.DEFAULT, defaults)])
    return list(dropwhile(lambda synonym: synonym.name != name, synonyms))


def _described(
    name: str, value: str | None, synonyms: list[ConfigSynonym], setting: Setting[Any]
) -> ConfigEntry:
    return ConfigEntry(name, value, synonyms, setting.kind.type, setting.help or _WITHOUT_EFFECT)


def _broker_default(name: str) -> str | None:
    if name in BrokerConfig.declared:
        default = BrokerConfig.declared[name].default
        return None if default == "" else as_text(default)
    setting = TOPIC_DEFAULTS.get(name)
    # Of names that differ in their unit, Kafka gives only the weakest a default.
    if setting is None or name != list(setting.broker_names)[-1] or setting is _FLUSH_MS:
        return None
    factor = setting.broker_names[name]
    return as_text(setting.default if factor == 1 else setting.default // factor)


def _given(names: Iterable[str], layers: Layers) -> list[ConfigSynonym]:
    return [
        ConfigSynonym(name, values[name], origin)
        for origin, values in layers
        for name in names
        if name in values
    ]


def _flatten(layers: Layers) -> dict[str, str]:
    return {name: value for _, values in reversed(layers) for name, value in values.items()}
