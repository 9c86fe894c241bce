"""What a copy consists of: the source's metadata, and chunks of record batches."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Self

from kbroker.errors import KbrokerError

_LEFT_OUT_IF_EMPTY = "rights", "queue_starts"  # So that older releases can read the rest.


class TransferError(KbrokerError):
    pass


class PartitionExtent(NamedTuple):
    start: int
    end: int
    leader_epoch: int


class GroupOffset(NamedTuple):
    group: str
    topic: str
    partition: int
    offset: int
    metadata: str


class TopicEntry(NamedTuple):
    id: str
    configs: dict[str, str]
    partitions: list[PartitionExtent]


@dataclass
class SourceMetadata:
    """Everything but the records. The field names are keys in the backup file."""

    cluster_id: str
    topics: dict[str, TopicEntry]
    topic_defaults: dict[str, str]  # Under their broker-wide names.
    group_configs: dict[str, dict[str, str]]
    offsets: list[GroupOffset]
    rights: list[dict[str, Any]] = field(default_factory=list)  # Records of users, ACLs, quotas.
    complete_types: list[str] = field(default_factory=list)  # Types that `rights` has in full.

    queue_starts: list[GroupOffset] = field(default_factory=list)  # Share groups' start offsets.
    compacted: dict[str, int] = field(default_factory=dict)  # Each with its delete.retention.ms.

    def encode(self) -> bytes:
        content = asdict(self)
        del content["complete_types"]  # Only a rerun of an import needs it.
        del content["compacted"]  # Only reading the source needs it.
        return json.dumps(
            {k: v for k, v in content.items() if v or k not in _LEFT_OUT_IF_EMPTY}
        ).encode()

    @classmethod
    def decode(cls, data: bytes) -> Self:
        metadata = cls(**json.loads(data))
        metadata.offsets = [GroupOffset(*each) for each in metadata.offsets]
        metadata.queue_starts = [GroupOffset(*each) for each in metadata.queue_starts]
        metadata.topics = {
            name: TopicEntry(topic_id, configs, [PartitionExtent(*each) for each in partitions])
            for name, (topic_id, configs, partitions) in metadata.topics.items()
        }
        return metadata

    def extents(self) -> dict[tuple[str, int], PartitionExtent]:
        return {
            (name, index): extent
            for name, topic in self.topics.items()
            for index, extent in enumerate(topic.partitions)
        }


class BatchChunk(NamedTuple):
    """The next whole batches of a partition."""

    topic: str
    partition: int
    start: int  # The log start offset, which retention may move during a copy.
    batches: bytes
