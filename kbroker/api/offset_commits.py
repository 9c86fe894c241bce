"""The offsets of an OffsetCommit or TxnOffsetCommit: validation, encoding and the reply's order."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeVar

from kbroker.api.call import Call
from kbroker.controller.image import TopicImage
from kbroker.group_coordinator.group import Committer
from kbroker.group_coordinator.offsets import TopicPartition
from kbroker.group_coordinator.records import (
    OffsetCommitKey,
    OffsetCommitValue,
    encode_group_record,
)
from kbroker.group_coordinator.shard import GroupCoordinatorShard
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.common import PartitionError
from kbroker.protocol.messages.offset_commit import CommitTopic
from kbroker.protocol.messages.txn_offset_commit import TxnCommitTopic
from kbroker.replication.state_log import BatchDraft
from kbroker.security.authorizer import DENIALS
from kbroker.system.bulk import WorkCounter
from kbroker.system.steps import Steps

NEVER = -1
_NO_SUCH_PARTITION = (Error.UNKNOWN_TOPIC_OR_PARTITION, Error.UNKNOWN_TOPIC_ID)


class _Topic(Protocol):
    @property
    def partitions(self) -> list[Any]: ...


T = TypeVar("T", bound=_Topic)


class OffsetCommits:
    """A request's offsets, split into those to store and those with an error."""

    def __init__(
        self,
        group_id: str,
        topics: Sequence[CommitTopic | TxnCommitTopic],
        by_id: bool,
        call: Call,
        expires_ms: int = NEVER,
    ) -> None:
        self._group_id, self._topics, self._by_id = group_id, topics, by_id
        self._call, self._expires_ms = call, expires_ms
        self.errors: list[list[PartitionError]] = []  # In the request's shape.
        self.names_a_partition = False
        self.offsets: dict[TopicPartition, OffsetCommitValue] = {}
        self._draft = BatchDraft()
        self._found: list[TopicImage] = []

    def read(self, *, encodes: bool = True) -> Steps[None]:
        """Validates the offsets and stores nothing. `store` needs them read with `encodes`."""
        self.errors, self.offsets, self._found, self._draft = [], {}, [], BatchDraft()
        self.names_a_partition = False
        call, by_id, work = self._call, self._by_id, WorkCounter()
        image, now_ms = call.image, call.scheduler.clock.now_ms()
        for given in self._topics:
            topic = (
                image.topics_by_id.get(given.topic_id) if by_id else image.topics.get(given.name)
            )
            if topic:
                self._found.append(topic)
            self.errors.append([])
            for each in given.partitions:
                index, metadata = each.partition_index, each.committed_metadata or ""
                error = Error.NONE
                if topic is None and by_id:
                    error = Error.UNKNOWN_TOPIC_ID
                elif topic is None or not 0 <= index < len(topic.partitions):
                    error = Error.UNKNOWN_TOPIC_OR_PARTITION
                elif _java_length(metadata) > call.config.max_offset_metadata_bytes:
                    error = Error.OFFSET_METADATA_TOO_LARGE
                else:
                    offset, epoch = each.committed_offset, each.committed_leader_epoch
                    stored = OffsetCommitValue(
                        offset, epoch, metadata, now_ms, self._expires_ms, topic.id
                    )
                    self.offsets[topic.name, index] = stored
                    if encodes:
                        key = OffsetCommitKey(self._group_id, topic.name, index)
                        self._draft.add(encode_group_record((key, stored)))
                self.names_a_partition |= error not in _NO_SUCH_PARTITION
                self.errors[-1].append(PartitionError(index, error))
                if work.fills_chunk():
                    yield None
            if work.fills_chunk():
                yield None

    @property
    def is_outdated(self) -> bool:
        """Whether one of its topics was deleted since `read` found it."""
        return not all(map(self._call.image.has_topic, self._found))

    def store(
        self, committer: Committer, producer: tuple[int, int] | None = None
    ) -> GroupCoordinatorShard:
        """The commit must not be outdated. The reply must wait for the shard's log."""
        shard = self._call.groups.shard_of(self._group_id)
        shard.commit_offsets(self._group_id, committer, self.offsets, self._draft, producer)
        return shard

    def fail_all(self, code: Error) -> Steps[list[list[PartitionError]]]:
        """A partition that does not exist keeps its error, unless the client is unauthorized."""
        kept = () if code in DENIALS else _NO_SUCH_PARTITION
        work = WorkCounter()
        for topic in self.errors:
            for each in topic:
                if each.error_code not in kept:
                    each.error_code = code
                if work.fills_chunk():
                    yield None
        return self.errors


def _java_length(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def unknown_first(topics: Sequence[T]) -> list[T]:
    """As in Kafka, partitions that do not exist lead, and a topic without any is left out."""
    for topic in topics:
        topic.partitions.sort(key=_exists)
    return sorted((t for t in topics if t.partitions), key=lambda t: _exists(t.partitions[0]))


def _exists(partition: Any) -> bool:
    return partition.error_code not in _NO_SUCH_PARTITION
