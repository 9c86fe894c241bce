"""A group coordinator shard: the groups and offsets of one partition of `__consumer_offsets`."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from kbroker.config.broker import BrokerConfig
from kbroker.config.group import GroupConfig
from kbroker.controller.group_configs import GroupConfigs
from kbroker.controller.image import MetadataImage
from kbroker.group_coordinator.classic.group import ClassicGroup
from kbroker.group_coordinator.consumer.group import ConsumerGroup
from kbroker.group_coordinator.consumer.upgrade import upgrade
from kbroker.group_coordinator.group import Committer, Group, unknown_member
from kbroker.group_coordinator.offsets import OffsetMetadataManager, Offsets, TopicPartition
from kbroker.group_coordinator.records import (
    GroupMetadataKey,
    GroupMetadataValue,
    GroupRecord,
    OffsetCommitKey,
    OffsetCommitValue,
    encode_group_record,
    from_entry,
)
from kbroker.group_coordinator.reserved import ReservedGroups
from kbroker.group_coordinator.share.group import ShareGroup
from kbroker.group_coordinator.share_records import ShareEpochKey, ShareKey
from kbroker.protocol.batch import CONTROL, TRANSACTIONAL, BatchHeader
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.markers import EndTransactionMarker, marker_in
from kbroker.protocol.messages.leave_group import LeavingMember
from kbroker.protocol.records import Record
from kbroker.protocol.schema import NO_UUID
from kbroker.replication.coordinator_runtime import CoordinatorShard
from kbroker.replication.partition import Partition
from kbroker.replication.state_log import BatchDraft
from kbroker.system import seams
from kbroker.system.backlog import Backlog
from kbroker.system.bulk import WorkCounter, chunks
from kbroker.system.scheduler import Scheduler, reject, resolve
from kbroker.system.steps import Steps, unpaced

T = TypeVar("T")
G = TypeVar("G", bound=Group)

# Leaves room in a wire string for the rest of a member id.
_MAX_ID_PREFIX_CHARS = 1000
_REPLIES_PER_TURN = _LEAVES_PER_STEP = 32
_MAX_MEMBERS_UPGRADED_AT_ONCE, _UPGRADE_ATTEMPTS = 32, 3


class GroupCoordinatorShard(CoordinatorShard):
    """Also the `GroupHost` of its groups."""

    def __init__(
        self,
        partition: Partition,
        image: MetadataImage,
        config: BrokerConfig,
        scheduler: Scheduler,
        group_configs: GroupConfigs,
        reserved: ReservedGroups,
        count_groups: Callable[[], int],
    ) -> None:
        super().__init__(partition, scheduler)
        self._count_groups = count_groups  # Over all shards.
        self.image = image
        self.config = config
        self.reserved = reserved
        self.groups: dict[str, Group] = {}
        self.offsets = OffsetMetadataManager()
        self._group_configs = group_configs
        self._classic_snapshots: dict[str, GroupMetadataValue] = {}  # Only while loading.
        self._is_replayed = False
        self._replies = Backlog(scheduler, _REPLIES_PER_TURN)
        self._held_replies: list[tuple[asyncio.Future[Any], object]] = []
        self._deferred: dict[asyncio.Future[Any], None] = {}

    def load_record(self, header: BatchHeader, record: Record) -> None:
        if header.attributes & CONTROL:
            self._end_transaction(marker_in(header, record))
            return
        key, value = from_entry(record.key or b"", record.value)
        if isinstance(value, GroupMetadataValue):
            self._classic_snapshots[key.group_id] = value
        elif isinstance(key, GroupMetadataKey):
            self._classic_snapshots.pop(key.group_id, None)
        else:
            is_transactional = header.attributes & TRANSACTIONAL
            self._replay((key, value), header.producer_id if is_transactional else None)

    def on_loaded(self) -> Steps[None]:
        self.log.partition.on_marker = self._end_transaction
        self._is_replayed = True
        # A crash may have come between a topic's deletion and that of its offsets.
        yield from self.drop_offsets_of_deleted_topics()
        while self._classic_snapshots:
            group_id, stored = self._classic_snapshots.popitem()
            group = self.groups[group_id] = ClassicGroup(group_id, self)
            group.restore(stored)
            yield None
        for group_id in self.offsets.group_ids():
            if group_id not in self.groups:
                self.groups[group_id] = ClassicGroup(group_id, self)
            yield None
        for each in list(self.groups.values()):
            yield from each.start_timers()
            yield None

    def close(self) -> None:
        super().close()
        self.log.partition.on_marker = None
        while self._deferred:
            reject(self._deferred.popitem()[0], ApiError(Error.NOT_COORDINATOR))

    # Groups and their members

    def find(self, group_id: str, kind: type[G]) -> G | None:
        group = self.groups.get(group_id)
        return group if isinstance(group, kind) else None

    @property
    def share_groups(self) -> dict[str, ShareGroup]:
        return {key: group for key, group in self.groups.items() if isinstance(group, ShareGroup)}

    def ensure_group(self, group_id: str) -> Group:
        """A new group starts as an empty classic group."""
        if group_id not in self.groups:
            self._check_max_groups()
            self.groups[group_id] = ClassicGroup(group_id, self)
        return self.groups[group_id]

    def existing_group(self, group_id: str, *, with_offsets: bool = False) -> Group:
        """`with_offsets` treats a group of a kind that commits no offsets as absent."""
        group = self.groups.get(group_id)
        if group is None or (with_offsets and not group.commits_offsets):
            raise ApiError(Error.GROUP_ID_NOT_FOUND, "There is no such group.")
        return group

    def group_of_member(self, group_id: str) -> Group:
        if group_id not in self.groups:
            raise unknown_member()
        return self.groups[group_id]

    def group_to_join(self, group_id: str, *, create: bool) -> Group:
        """For JoinGroup. An empty consumer group becomes classic, and keeps its offsets."""
        if (consumer := self.find(group_id, ConsumerGroup)) and consumer.is_empty:
            if not create:
                raise unknown_member()
            self.write(consumer.tombstones())
        return self.ensure_group(group_id) if create else self.group_of_member(group_id)

    def leave(self, group_id: str, leaving: list[LeavingMember]) -> Steps[list[Error]]:
        errors: list[Error] = []
        for chunk in map(list, chunks(leaving, _LEAVES_PER_STEP)):
            if errors:
                yield None
            group = self.groups.get(group_id)  # A leave can downgrade the group.
            errors += group.leave(chunk) if group else [Error.UNKNOWN_MEMBER_ID] * len(chunk)
        return errors

    def share_group(self, group_id: str, *, create: bool = False) -> ShareGroup:
        if create and group_id not in self.groups:
            self._check_max_groups()
            self.write([(ShareEpochKey(group_id), ShareGroup(group_id, self).stored)])
        if not isinstance(group := self.existing_group(group_id), ShareGroup):
            raise ApiError(Error.GROUP_ID_NOT_FOUND, "This is not a share group.")
        return group

    def consumer_group(self, group_id: str, *, create: bool = False) -> ConsumerGroup:
        """With `create`, a classic group is upgraded."""
        if create:
            self.ensure_group(group_id)
        group = self.existing_group(group_id, with_offsets=not create)
        if isinstance(group, ConsumerGroup):
            return group
        if not (create and isinstance(group, ClassicGroup)):
            raise ApiError(Error.GROUP_ID_NOT_FOUND, f"This is a {group.type} group.")
        upgraded = unpaced(upgrade(group, self))
        assert upgraded  # Nothing can change without a pause.
        unpaced(upgraded.start_timers())
        return upgraded

    def is_large_classic_group(self, group_id: str) -> bool:
        group = self.find(group_id, ClassicGroup)
        return group is not None and len(group.members) > _MAX_MEMBERS_UPGRADED_AT_ONCE

    def upgrade_in_steps(self, group_id: str) -> Steps[None]:
        """For a large classic group. If it keeps changing, `consumer_group` upgrades it at once."""
        for _ in range(_UPGRADE_ATTEMPTS):
            if not (group := self.find(group_id, ClassicGroup)):
                return
            if upgraded := (yield from upgrade(group, self)):
                self.run_in_background(upgraded.start_timers())
                return

    def _check_max_groups(self) -> None:
        if self._count_groups() >= self.config.max_groups:
            message = f"group.max.count is {self.config.max_groups}; delete unused groups."
            raise ApiError(Error.POLICY_VIOLATION, message)

    # Replies

    def reply(self, response: T) -> T | asyncio.Future[T]:
        return self.log.reply(response)

    def defer(self, operation: Callable[[Callable[[T], None]], None]) -> asyncio.Future[T]:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        operation(partial(self._answer, future))
        if not future.done():
            self._deferred[future] = None
            future.add_done_callback(lambda done: self._deferred.pop(done, None))
        return future

    def _answer(self, future: asyncio.Future[T], response: T) -> None:
        """A rebalance answers all members at once, and each reply has to be encoded and sent."""
        if not self._held_replies and self._replies.try_acquire():
            self.log.reply_to(future, response)
            return
        if not self._held_replies:
            self.scheduler.spawn(self._release_replies())
        self._held_replies.append((future, response))

    async def _release_replies(self) -> None:
        held, self._held_replies = self._held_replies, []
        try:
            await self.log.committed()
        except ApiError as error:
            for future, _ in held:
                self._replies.run(partial(reject, future, ApiError(error.code)))
        else:
            for future, response in held:
                self._replies.run(partial(resolve, future, response))

    # Deleted topics

    def drop_offsets_of_deleted_topics(self) -> Steps[None]:
        if not self._is_replayed:
            return  # `on_loaded` will do it.
        deleted: list[tuple[str, TopicPartition]] = []
        work = WorkCounter()
        for group_id in self.offsets.group_ids():
            for key in self.offsets.partitions_of(group_id):
                if self._is_of_deleted_topic(group_id, key):
                    deleted.append((group_id, key))
                if work.fills_chunk():
                    self._drop_offsets(deleted)
                    deleted.clear()
                    yield None
        self._drop_offsets(deleted)
        yield None
        for group in self.share_groups.values():
            for chunk in chunks(list(group.heads)):
                known = self.image.topics_by_id
                gone = [key for key in chunk if key[0] not in known and key in group.heads]
                self.write(group.state_tombstones(gone))
                yield None
            yield None

    def _is_of_deleted_topic(self, group_id: str, key: TopicPartition) -> bool:
        topic = self.image.topics.get(key[0])
        offsets = self.offsets.all_at(group_id, key)
        return any(not topic or each.topic_id not in (NO_UUID, topic.id) for each in offsets)

    def _drop_offsets(self, deleted: list[tuple[str, TopicPartition]]) -> None:
        self.write([(OffsetCommitKey(group_id, *key), None) for group_id, key in deleted])

    # Configuration, ids and writes

    def group_config(self, group_id: str) -> GroupConfig:
        return self._group_configs.of(group_id)

    def new_member_id(self, prefix: str) -> str:
        digits = seams.random_bytes(16).hex()
        parts = digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]
        return "-".join((prefix[:_MAX_ID_PREFIX_CHARS], *parts))

    def commit_offsets(
        self,
        group_id: str,
        committer: Committer,
        offsets: Offsets,
        draft: BatchDraft,
        producer: tuple[int, int] | None = None,
    ) -> None:
        """The one write path of every commit request. `draft` holds the offsets' records. With a
        producer's id and epoch, the offsets take effect only if its transaction commits."""
        self.log.check_replicas()
        if committer.epoch >= 0 and group_id not in self.groups:
            raise committer.group_not_found()
        self.ensure_group(group_id).check_commit(committer, offsets)
        if offsets:
            self.log.append_draft(draft, producer)
            try:
                self.offsets.commit(group_id, offsets, producer[0] if producer else None)
            except Exception as error:
                self.scheduler.fail(error)  # Memory now differs from the log.
                raise

    def write(self, records: Sequence[GroupRecord]) -> None:
        if records:
            self.write_draft(BatchDraft(), records)

    def write_draft(self, draft: BatchDraft, records: Sequence[GroupRecord] = ()) -> None:
        for record in records:
            draft.add(encode_group_record(record))
        if draft.record_count:
            self.log.append_draft(draft)
        try:
            for record in records:
                self._replay(record, None)
        except Exception as error:
            self.scheduler.fail(error)  # Memory now differs from the log.
            raise

    def _replay(self, record: GroupRecord, producer_id: int | None) -> None:
        key, value = record
        if isinstance(key, OffsetCommitKey):
            stored = value if isinstance(value, OffsetCommitValue) else None
            self.offsets.replay(key, stored, producer_id)
        elif not isinstance(key, GroupMetadataKey):  # That is a snapshot of a live classic group.
            kind = ShareGroup if isinstance(key, ShareKey) else ConsumerGroup
            group = self.groups.get(key.group_id)
            if not isinstance(group, kind):
                if value is None:
                    return
                group = self.groups[key.group_id] = kind(key.group_id, self)
            group.replay(key, value)
            if group.is_deleted:
                del self.groups[key.group_id]

    def _end_transaction(self, marker: EndTransactionMarker) -> None:
        self.offsets.end_transaction(marker.producer_id, marker.is_commit)
