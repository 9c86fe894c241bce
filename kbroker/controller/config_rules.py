"""Validation of AlterConfigs and IncrementalAlterConfigs, and the record that results."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from kbroker.config import unsupported
from kbroker.config.broker import ALIASES, TOPIC_DEFAULTS, BrokerConfig
from kbroker.config.description import ConfigSource, Layers, is_dynamic, topic_config
from kbroker.config.group import DEAD_LETTER_TOPIC, GroupConfig
from kbroker.config.limits import ConnectionLimits
from kbroker.config.replication_rates import ReplicationRates
from kbroker.config.security import STORE_PREFIXES, is_store_setting, listener_setting
from kbroker.config.setting import Setting, as_text, quote
from kbroker.config.topic import TopicConfig
from kbroker.config.value_types import ConfigType
from kbroker.controller.image import MetadataImage
from kbroker.controller.metadata_version import check_settings
from kbroker.controller.records import ConfigRecord
from kbroker.controller.topic_names import check_name
from kbroker.controller.topic_policies import CONFIG_POLICIES, PlannedConfigs
from kbroker.errors import ConfigError
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.resources import AlterConfigOp, ResourceType

MAX_SETTINGS_PER_RESOURCE = 1000
MAX_VALUE_BYTES = 0x7FFF
CLUSTER = ""  # The broker resource that holds defaults for all brokers.
_MIN_INSYNC = "min.insync.replicas"


class ConfigChange(NamedTuple):
    name: str
    operation: int
    value: str | None


class ConfigAlteration(NamedTuple):
    resource_type: int
    resource_name: str
    changes: Sequence[ConfigChange]
    replaces_all: bool = False


def broker_layers(image: MetadataImage, config: BrokerConfig) -> Layers:
    # Kafka's controller makes this one a cluster default, and tools show it as such.
    min_insync = config.given.get(_MIN_INSYNC, as_text(TOPIC_DEFAULTS[_MIN_INSYNC].default))
    cluster = {_MIN_INSYNC: min_insync, **image.configs_of(ResourceType.BROKER, CLUSTER)}
    return [
        (ConfigSource.DYNAMIC_BROKER, image.configs_of(ResourceType.BROKER, str(config.node_id))),
        (ConfigSource.DYNAMIC_CLUSTER, cluster),
        (ConfigSource.STATIC_BROKER, config.static),
        (ConfigSource.DEFAULT, config.presets),
    ]


def check_broker_name(name: str, config: BrokerConfig) -> None:
    if name not in (CLUSTER, str(config.node_id)):
        message = f"A broker resource is '' or this broker's id, {config.node_id}: {quote(name)}."
        raise ApiError(Error.INVALID_REQUEST, message)


def check_group_name(name: str) -> None:
    if not name:
        raise ApiError(Error.INVALID_REQUEST, "A group's defaults are broker settings.")


def check_topic_configs(
    topic: str,
    given: Mapping[str, str | None],
    layers: Layers,
    image: MetadataImage,
    planned: PlannedConfigs,
) -> dict[str, str]:
    configs = {name: value for name, value in given.items() if value is not None}
    try:
        if nulls := [name for name in given if name not in configs]:
            raise ConfigError(f"{quote(nulls[0])} needs a value, not null")
        (config := topic_config(configs, layers)).check_together()
    except ConfigError as error:
        raise ApiError(Error.INVALID_CONFIG, str(error)) from None
    for check in CONFIG_POLICIES:
        check(topic, config, image, planned)
    return configs


def plan_alteration(
    alteration: ConfigAlteration,
    image: MetadataImage,
    planned: Sequence[ConfigRecord],
    config: BrokerConfig,
) -> ConfigRecord:
    kind, name = alteration.resource_type, alteration.resource_name
    _check_form(alteration.changes)
    layers = broker_layers(image, config)
    if kind == ResourceType.TOPIC:
        configs = _altered(alteration, image, TopicConfig.declared)
        if not name:
            raise ApiError(Error.INVALID_REQUEST, "A topic's defaults are broker settings.")
        check_name(name)
        check_topic_configs(
            name,
            configs,
            layers,
            image,
            lambda: {each.name: each.configs for each in planned if each.resource_type == kind},
        )
        if name not in image.topics:
            raise ApiError(Error.UNKNOWN_TOPIC_OR_PARTITION, f"There is no topic {quote(name)}.")
    elif kind == ResourceType.BROKER:
        check_broker_name(name, config)
        configs = _altered(alteration, image, TOPIC_DEFAULTS)
        _check_broker_configs(configs, layers, is_cluster=name == CLUSTER)
        _check_min_insync(alteration)
    elif kind == ResourceType.GROUP:
        check_group_name(name)
        configs = _altered(alteration, image, GroupConfig.declared)
        try:
            (group := GroupConfig(configs, config)).check_together()
            # A name that an earlier release stored does not stand in the way of other changes.
            stored = image.configs_of(kind, name)
            if configs.get(DEAD_LETTER_TOPIC) != stored.get(DEAD_LETTER_TOPIC):
                _check_dead_letter_topic(group.dead_letter_topic, config)
        except ConfigError as error:
            raise ApiError(Error.INVALID_CONFIG, str(error)) from None
    else:
        raise ApiError(Error.INVALID_REQUEST, f"Resources of type {kind} have no settings.")
    check_settings(image.metadata_version, kind, configs)
    return ConfigRecord(kind, name, configs)


def _check_dead_letter_topic(name: str, config: BrokerConfig) -> None:
    if not name:
        return
    try:
        check_name(name)
    except ApiError as error:
        raise ConfigError(f"{DEAD_LETTER_TOPIC}: {error.message}") from None
    if not name.startswith(prefix := config.dead_letter_prefix):
        source = f"the broker's {DEAD_LETTER_TOPIC}.prefix"
        raise ConfigError(f"{DEAD_LETTER_TOPIC} must start with {quote(prefix)} ({source})")


def _check_form(changes: Sequence[ConfigChange]) -> None:
    if len({change.name for change in changes}) < len(changes):
        raise ApiError(Error.INVALID_REQUEST, "The request names a setting twice.")
    for name, operation, value in changes:
        if not AlterConfigOp.SET <= operation <= AlterConfigOp.SUBTRACT:
            raise ApiError(Error.INVALID_REQUEST, f"There is no operation {operation}.")
        if value is None and operation != AlterConfigOp.DELETE:
            raise ApiError(Error.INVALID_REQUEST, f"{quote(name)} needs a value, not null.")


def _altered(
    alteration: ConfigAlteration, image: MetadataImage, declared: Mapping[str, Setting[Any]]
) -> dict[str, str]:
    configs = {} if alteration.replaces_all else dict(image.configs_of(*alteration[:2]))
    for name, operation, value in alteration.changes:
        if value is None or operation == AlterConfigOp.DELETE:
            configs.pop(name, None)
            continue
        if operation != AlterConfigOp.SET:
            if name not in declared or declared[name].kind.type != ConfigType.LIST:
                raise ApiError(Error.INVALID_CONFIG, f"{quote(name)} is not a list.")
            value = _edit_list(configs.get(name, as_text(declared[name].default)), operation, value)
        if max(len(name.encode()), len(value.encode())) > MAX_VALUE_BYTES:
            raise ApiError(Error.INVALID_CONFIG, f"{quote(name)} is too long.")
        configs[name] = value
    if len(configs) > MAX_SETTINGS_PER_RESOURCE:
        message = f"A resource may have at most {MAX_SETTINGS_PER_RESOURCE} settings."
        raise ApiError(Error.POLICY_VIOLATION, message)
    return configs


def _edit_list(current: str, operation: int, operand: str) -> str:
    """As in Kafka, spaces count when items are compared, and commas at the end do not."""
    items = [item for item in current.split(",") if item]
    given = operand.rstrip(",").split(",")
    if operation == AlterConfigOp.APPEND:
        return ",".join(dict.fromkeys(items + given))
    unwanted = set(given)
    return ",".join(item for item in items if item not in unwanted)


def _check_min_insync(alteration: ConfigAlteration) -> None:
    operation = next((c.operation for c in alteration.changes if c.name == _MIN_INSYNC), None)
    if alteration.resource_name != CLUSTER:
        if operation is not None:
            raise ApiError(Error.INVALID_CONFIG, f"All brokers share one {_MIN_INSYNC}.")
    elif operation == AlterConfigOp.DELETE or (operation is None and alteration.replaces_all):
        raise ApiError(Error.INVALID_CONFIG, f"The cluster's {_MIN_INSYNC} cannot be removed.")


def _check_broker_configs(configs: dict[str, str], layers: Layers, *, is_cluster: bool) -> None:
    """As in Kafka, an unknown setting is accepted and stored."""
    try:
        for name, value in configs.items():
            if is_store_setting(name) and not is_cluster:
                continue  # `ListenerStores` checks it.
            if is_store_setting(name) or name.startswith(STORE_PREFIXES):
                raise ConfigError(
                    f"{quote(name)} can change only for one broker and one listener, as "
                    "listener.name.NAME.SETTING"
                )
            is_known = name in BrokerConfig.declared or name in TOPIC_DEFAULTS or name in ALIASES
            if (is_known or listener_setting(name)) and not is_dynamic(name):
                raise ConfigError(f"{name} cannot change while the broker runs")
            is_security = unsupported.is_security(name, in_shared_environment=False)
            if is_security and unsupported.asks_for_protection(value):
                raise ConfigError(f"{quote(name)} asks for security that kbroker cannot provide")
        ReplicationRates(configs)
        counts = ConnectionLimits(configs)
        if not (counts.max_connections and (counts.max_per_address or counts.address_overrides)):
            raise ConfigError("with a limit of 0, nobody could connect to change it back")
        topic_config({}, [(ConfigSource.DYNAMIC_BROKER, configs), *layers]).check_together()
    except ConfigError as error:
        raise ApiError(Error.INVALID_REQUEST, str(error)) from None
