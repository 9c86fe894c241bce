"""The metadata records that give a data directory its source's topics, configs and ACLs."""

import logging
from collections.abc import Callable, Mapping
from functools import partial

from kbroker.config.broker import BrokerConfig
from kbroker.config.description import ConfigSource, topic_config
from kbroker.config.group import GroupConfig
from kbroker.config.topic import TopicConfig
from kbroker.controller.config_rules import CLUSTER
from kbroker.controller.image import MetadataImage
from kbroker.controller.metadata_version import check_settings
from kbroker.controller.record_serde import STORED_TYPES, from_json
from kbroker.controller.records import ConfigRecord, MetadataRecord, PartitionRecord, TopicRecord
from kbroker.controller.topic_names import check_name
from kbroker.errors import ConfigError
from kbroker.protocol.resources import ResourceType
from kbroker.protocol.schema import NO_UUID
from kbroker.system.ids import id_text, new_id
from kbroker.transfer.contents import SourceMetadata, TopicEntry, TransferError

logger = logging.getLogger(__name__)


def check_topics(metadata: SourceMetadata, image: MetadataImage) -> None:
    for name, entry in metadata.topics.items():
        check_name(name)  # It becomes a folder's name.
        topic = image.topics.get(name)
        if topic and entry.id not in (id_text(topic.id), id_text(NO_UUID)):
            raise TransferError(
                f"topic {name!r} here is not the one that the source has under that name; "
                "delete it here, or copy into an empty folder"
            )


def check_version(metadata: SourceMetadata, image: MetadataImage) -> None:
    """A folder that an older release filled may not allow the source's settings yet."""
    if image.cluster_id:
        check_settings(image.metadata_version, ResourceType.BROKER, metadata.topic_defaults)
        for entry in metadata.topics.values():
            check_settings(image.metadata_version, ResourceType.TOPIC, entry.configs)
        for values in metadata.group_configs.values():
            check_settings(image.metadata_version, ResourceType.GROUP, values)


def records_for(
    metadata: SourceMetadata, config: BrokerConfig, image: MetadataImage
) -> list[MetadataRecord]:
    def check_defaults(values: Mapping[str, str]) -> None:
        topic_config({}, [(ConfigSource.DYNAMIC_CLUSTER, values)])

    before, shown = image.configs_of(ResourceType.BROKER, CLUSTER), _defaults_shown(metadata)
    defaults = {name: value for name, value in before.items() if name not in shown}
    defaults |= _valid_configs("the brokers", metadata.topic_defaults, check_defaults)
    records = _security_records(metadata, image)
    if defaults != before:
        records.append(ConfigRecord(ResourceType.BROKER, CLUSTER, defaults))
    for name, values in metadata.group_configs.items():
        usable = _valid_configs(f"group {name!r}", values, partial(_check_group, config))
        records += [ConfigRecord(ResourceType.GROUP, name, usable)] if usable else []
    for name, entry in metadata.topics.items():
        configs = _valid_configs(f"topic {name!r}", entry.configs, _check_topic)
        if topic := image.topics.get(name):
            topic_id, epochs = id_text(topic.id), [each.leader_epoch for each in topic.partitions]
            records.append(ConfigRecord(ResourceType.TOPIC, name, configs))
        else:
            topic_id, epochs = id_text(new_id()) if entry.id == id_text(NO_UUID) else entry.id, []
            records.append(TopicRecord(topic_id, name, configs))
        records += _partitions(topic_id, entry, epochs, config.node_id)
    return records


def raised_epochs(
    metadata: SourceMetadata, node_id: int, image: MetadataImage
) -> list[MetadataRecord]:
    """A copy that read on past a change of leader holds batches of a later epoch."""
    records: list[MetadataRecord] = []
    for name, entry in metadata.topics.items():
        topic = image.topics[name]
        epochs = [each.leader_epoch for each in topic.partitions]
        records += _partitions(id_text(topic.id), entry, epochs, node_id)
    return records


def _partitions(
    topic_id: str, entry: TopicEntry, epochs: list[int], node_id: int
) -> list[MetadataRecord]:
    return [
        PartitionRecord(topic_id, index, [node_id], [node_id], node_id, extent.leader_epoch)
        for index, extent in enumerate(entry.partitions)
        if index >= len(epochs) or extent.leader_epoch > epochs[index]
    ]


def _security_records(metadata: SourceMetadata, image: MetadataImage) -> list[MetadataRecord]:
    """Also removes the users, ACLs and quotas that the source has removed since the last run."""
    source, records = MetadataImage(), [from_json(each) for each in metadata.rights]
    for record in records:
        source.apply(record)
    removals = image.security.removals_for(source.security)
    return [
        *records,
        *(each for each in removals if STORED_TYPES[type(each)] in metadata.complete_types),
    ]


def _defaults_shown(metadata: SourceMetadata) -> set[str]:
    """The source reveals a broker default only through a topic that inherits it."""
    return {
        broker_name
        for name, setting in TopicConfig.declared.items()
        if any(name not in entry.configs for entry in metadata.topics.values())
        for broker_name in setting.broker_names
    }


def _check_topic(values: Mapping[str, str]) -> None:
    topic_config(values, []).check_together()


def _check_group(config: BrokerConfig, values: Mapping[str, str]) -> None:
    GroupConfig(values, config)


def _valid_configs(
    owner: str, values: Mapping[str, str], check: Callable[[Mapping[str, str]], None]
) -> dict[str, str]:
    usable = {}
    for name, value in values.items():
        try:
            check({name: value})
        except ConfigError as error:
            logger.warning("a setting of %s is left out: %s", owner, error)
        else:
            usable[name] = value
    return usable
