"""What is copied."""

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
    """All but the records."""

    cluster_id: str
    topics: dict[str, TopicEntry]
    topic_defaults: dict[str, str]  # Under their broker-wide names.
    group_configs: dict[str, dict[str, str]]
    offsets: list[GroupOffset]
    rights: list[dict[str, Any]] = field(default_factory=list)  # As records of the metadata.
    whole_rights: list[str] = field(default_factory=list)  # The types of which none is left out.

    queue_starts: list[GroupOffset] = field(default_factory=list)  # Of share groups.
    compacted: dict[str, int] = field(default_factory=dict)  # Each with its delete.retention.ms.

    def encode(self) -> bytes:
        content = asdict(self)
        del content["whole_rights"]  # Only a rerun of an import needs it.
        del content["compacted"]  # Only reading the source needs it.
        return json.dumps(
            {k: v for k, v in content.items() if v or k not in _LEFT_OUT_IF_EMPTY}
        ).encode()

    @classmethod
    def decode(cls, data: bytes) -> Self:
        survey = cls(**json.loads(data))
        survey.offsets = [GroupOffset(*each) for each in survey.offsets]
        survey.queue_starts = [GroupOffset(*each) for each in survey.queue_starts]
        survey.topics = {
            name: TopicEntry(topic_id, configs, [PartitionExtent(*each) for each in partitions])
            for name, (topic_id, configs, partitions) in survey.topics.items()
        }
        return survey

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
    start: int  # Of the log. Retention goes on during a copy.
    batches: bytes
