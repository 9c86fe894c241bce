"""The metadata image: the cluster's state after the last applied record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import assert_never

from kbroker.controller.records import (
    NO_NODE,
    AccessControlEntryRecord,
    ActiveControllerRecord,
    ClientQuotaRecord,
    ClusterRecord,
    ConfigRecord,
    FeatureLevelRecord,
    FenceBrokerRecord,
    LeaderEpochBumpRecord,
    MetadataRecord,
    MetadataVersion,
    PartitionRecord,
    ProducerIdsRecord,
    RegisterBrokerRecord,
    RemoveTopicRecord,
    TopicRecord,
    UnregisterBrokerRecord,
    UserScramCredentialRecord,
    WorkersRecord,
)
from kbroker.controller.security_image import SecurityImage
from kbroker.protocol.resources import ResourceType
from kbroker.system.bulk import list_in_steps
from kbroker.system.ids import id_text, parse_id
from kbroker.system.steps import Steps, unpaced

OFFSETS_TOPIC = "__consumer_offsets"
TRANSACTIONS_TOPIC = "__transaction_state"

INTERNAL_TOPICS = frozenset({OFFSETS_TOPIC, TRANSACTIONS_TOPIC, "__share_group_state"})


@dataclass(eq=False)
class TopicImage:
    id: bytes
    name: str
    configs: dict[str, str]
    partitions: list[PartitionRecord] = field(default_factory=list)

    @property
    def is_internal(self) -> bool:
        return self.name in INTERNAL_TOPICS


class _TopicsDelta:
    """One entry's changes to the topics. They are collected apart, then published at once."""

    def __init__(self, image: "MetadataImage") -> None:
        self.touched: dict[TopicImage, None] = {}
        self._image = image
        self._created: dict[str, TopicImage] = {}
        self._created_by_id: dict[bytes, TopicImage] = {}
        self._deleted: dict[TopicImage, None] = {}
        self._partitions: dict[TopicImage, list[PartitionRecord]] = {}
        self._configs: dict[TopicImage, dict[str, str]] = {}
        self._added_partitions = self._added_versions = 0

    def add(self, record: MetadataRecord) -> bool:
        """Returns false if the image must apply the record itself."""
        match record:
            case PartitionRecord():
                partitions = self._partitions_of(topic := self._with_id(record.topic_id))
                if record.index == len(partitions):
                    self._added_partitions += 1
                    self._added_versions += 1
                partitions[record.index : record.index + 1] = [record]
            case TopicRecord():
                topic = TopicImage(parse_id(record.topic_id), record.name, record.configs)
                self._created[topic.name] = self._created_by_id[topic.id] = topic
            case RemoveTopicRecord():
                topic = self._with_id(record.topic_id)
                self._added_partitions -= len(self._partitions.get(topic, topic.partitions))
                self._added_versions += 1
                if self._created_by_id.pop(topic.id, None):
                    del self._created[topic.name]
                else:
                    self._deleted[topic] = None
            case ConfigRecord(resource_type=ResourceType.TOPIC):
                topic = self._created.get(record.name) or self._image.topics[record.name]
                self._configs[topic] = record.configs
            case ConfigRecord(resource_type=ResourceType.BROKER):
                self.touched |= dict.fromkeys(self._all())  # These are every topic's defaults.
                return False
            case LeaderEpochBumpRecord():
                for topic in self._all():
                    self._renew(topic, record.node_id)
                return True
            case _:
                return False
        self.touched[topic] = None
        return True

    def publish(self) -> None:
        image = self._image
        for topic in self._deleted:
            del image.topics[topic.name], image.topics_by_id[topic.id]
        image.topics.update(self._created)
        image.topics_by_id.update(self._created_by_id)
        for topic, partitions in self._partitions.items():
            topic.partitions = partitions
        for topic, configs in self._configs.items():
            topic.configs = configs
        image.partition_count += self._added_partitions
        image.topics_version += self._added_versions

    def _all(self) -> list[TopicImage]:
        return [*self._image.topics.values(), *self._created.values()]

    def _with_id(self, text: str) -> TopicImage:
        topic_id = parse_id(text)
        topic = self._created_by_id.get(topic_id) or self._image.topics_by_id[topic_id]
        if topic in self._deleted:
            raise KeyError(text)
        return topic

    def _partitions_of(self, topic: TopicImage) -> list[PartitionRecord]:
        if topic.id in self._created_by_id:
            return topic.partitions  # No reader can see a new topic yet.
        if topic not in self._partitions:
            self._partitions[topic] = topic.partitions[:]
        return self._partitions[topic]

    def _renew(self, topic: TopicImage, leader: int) -> None:
        partitions = self._partitions_of(topic)
        partitions[:] = [
            replace(p, leader_epoch=p.leader_epoch + 1) if p.leader == leader else p
            for p in partitions
        ]
        self.touched[topic] = None


class MetadataImage:
    def __init__(self) -> None:
        self.position = 0  # The number of entries that have been applied.
        self.cluster_id = self.history = ""
        self.metadata_version = MetadataVersion.V0_1
        self.brokers: dict[int, RegisterBrokerRecord] = {}
        self.live: set[int] = set()  # The brokers that are not fenced.
        self.controller_id = NO_NODE
        self.workers: list[int] = []
        self.topics: dict[str, TopicImage] = {}
        self.topics_by_id: dict[bytes, TopicImage] = {}
        self.partition_count = 0
        self.topics_version = 0  # Rises when a topic, a partition or an ACL comes or goes.
        self.next_producer_id = 0
        self.security = SecurityImage()
        self.other_configs: dict[tuple[int, str], dict[str, str]] = {}  # Topics hold their own.

    def apply(self, record: MetadataRecord) -> list[TopicImage]:
        return unpaced(self.apply_entry([record]))

    def apply_entry(self, records: Sequence[MetadataRecord]) -> Steps[list[TopicImage]]:
        """Returns the topics that the records created, changed or removed. Only the last step
        changes the image, so no reader sees a part of the entry."""
        changes, others = _TopicsDelta(self), []
        for record in records:
            if not changes.add(record):
                others.append(record)
            yield None
        for record in others:
            self._apply_other(record)
        changes.publish()
        return list(changes.touched)

    def _apply_other(self, record: MetadataRecord) -> None:
        match record:
            case ClusterRecord():
                self.cluster_id, self.history = record.cluster_id, record.history
            case FeatureLevelRecord():
                self.metadata_version = MetadataVersion(record.version)
            case RegisterBrokerRecord():
                self.brokers[record.node_id] = record
                self.live.add(record.node_id)
            case FenceBrokerRecord():
                self.live.discard(record.node_id)
            case UnregisterBrokerRecord():
                del self.brokers[record.node_id]
                self.live.discard(record.node_id)
            case ActiveControllerRecord():
                self.controller_id = record.node_id
            case WorkersRecord():
                self.workers = record.node_ids
            case ProducerIdsRecord():
                self.next_producer_id = record.next_producer_id
            case LeaderEpochBumpRecord() | TopicRecord() | PartitionRecord() | RemoveTopicRecord():
                raise AssertionError(record)
            case ConfigRecord():
                self.other_configs[record.resource_type, record.name] = record.configs
                if not record.configs:
                    del self.other_configs[record.resource_type, record.name]
            case AccessControlEntryRecord() | UserScramCredentialRecord() | ClientQuotaRecord():
                self.security.apply(record)
                self.topics_version += isinstance(record, AccessControlEntryRecord)
            case _:
                assert_never(record)

    def changes_to(self, snapshot: Sequence[MetadataRecord]) -> Steps[list[MetadataRecord]]:
        """The records that turn this image into the snapshot's. Topics keep their objects."""
        target = MetadataImage()
        yield from target.apply_entry(snapshot)
        gone = self.topics_by_id.keys() - target.topics_by_id.keys()
        deletions = yield from list_in_steps(map(RemoveTopicRecord, map(id_text, sorted(gone))))
        unset = self.other_configs.keys() - target.other_configs.keys()
        changes: list[MetadataRecord] = [
            *deletions,
            *self.security.removals_for(target.security),
            *map(UnregisterBrokerRecord, self.brokers.keys() - target.brokers.keys()),
            *(ConfigRecord(*key, {}) for key in sorted(unset)),
        ]
        for record in (yield from target.snapshot_in_steps()):
            if isinstance(record, TopicRecord) and parse_id(record.topic_id) in self.topics_by_id:
                record = ConfigRecord(ResourceType.TOPIC, record.name, record.configs)
            changes.append(record)
            yield None
        return changes

    def is_live_at(self, node_id: int, broker_epoch: int) -> bool:
        return node_id in self.live and self.brokers[node_id].epoch == broker_epoch

    def state_of(self, topic: str | bytes, index: int) -> PartitionRecord | None:
        """Finds a partition by its topic's name or id."""
        found = self.topics.get(topic) if isinstance(topic, str) else self.topics_by_id.get(topic)
        return found.partitions[index] if found and 0 <= index < len(found.partitions) else None

    def has_topic(self, topic: TopicImage) -> bool:
        return topic.id in self.topics_by_id

    def has_partition(self, topic: str, index: int) -> bool:
        return self.state_of(topic, index) is not None

    def configs_of(self, resource_type: int, name: str) -> Mapping[str, str]:
        if resource_type == ResourceType.TOPIC and name in self.topics:
            return self.topics[name].configs
        return self.other_configs.get((resource_type, name), {})

    def snapshot(self) -> list[MetadataRecord]:
        """The fewest records that build this image."""
        return unpaced(self.snapshot_in_steps())

    def snapshot_in_steps(self) -> Steps[list[MetadataRecord]]:
        """The image must not change until the last step."""
        version, active = self.metadata_version, self.controller_id
        records: list[MetadataRecord] = [
            ClusterRecord(self.cluster_id, self.history),
            *([FeatureLevelRecord(version)] if version > MetadataVersion.V0_1 else []),
            ProducerIdsRecord(self.next_producer_id),
            *self.brokers.values(),
            *map(FenceBrokerRecord, sorted(self.brokers.keys() - self.live)),
            *([] if active == NO_NODE else [ActiveControllerRecord(active)]),
            *([WorkersRecord(self.workers)] if self.workers else []),
            *(ConfigRecord(*resource, configs) for resource, configs in self.other_configs.items()),
        ]
        records += yield from list_in_steps(self.security.snapshot())
        for topic in self.topics.values():
            records.append(TopicRecord(id_text(topic.id), topic.name, topic.configs))
            records += topic.partitions
            yield None
        return records
