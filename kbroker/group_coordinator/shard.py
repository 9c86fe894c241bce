"""The groups of one partition of `__consumer_offsets`."""

import asyncio
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from kbroker.config.broker import BrokerConfig
from kbroker.config.group import GroupConfig
from kbroker.controller.group_configs import GroupConfigs
from kbroker.controller.image import MetadataImage
from kbroker.group_coordinator.classic.group import ClassicGroup
from kbroker.group_coordinator.consumer.group import ConsumerGroup
from kbroker.group_coordinator.consumer.membership import start_timers
from kbroker.group_coordinator.consumer.migration import upgrade
from kbroker.group_coordinator.consumer.records import GroupEpochKey
from kbroker.group_coordinator.offsets import OffsetMetadataManager, TopicPartition
from kbroker.group_coordinator.records import (
    GroupMetadataKey,
    GroupMetadataValue,
    GroupRecord,
    OffsetCommitKey,
    OffsetCommitValue,
    encode_group_record,
    from_entry,
    to_entry,
)
from kbroker.group_coordinator.reserved import ReservedGroups
from kbroker.group_coordinator.share.group import ShareGroup
from kbroker.group_coordinator.share.heartbeat import keep_alive
from kbroker.group_coordinator.share.records import ShareEpochKey, ShareKey
from kbroker.protocol.batch import CONTROL, TRANSACTIONAL, BatchHeader
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.markers import EndTransactionMarker, marker_in
from kbroker.protocol.records import Record
from kbroker.protocol.schema import NO_UUID
from kbroker.replication.coordinator_runtime import CoordinatorShard
from kbroker.replication.partition import Partition
from kbroker.replication.state_log import BatchDraft
from kbroker.system.backlog import Backlog
from kbroker.system.bulk import WorkCounter, chunks
from kbroker.system.scheduler import Scheduler, reject, resolve
from kbroker.system.steps import Steps, unpaced

T = TypeVar("T")
Group = ClassicGroup | ConsumerGroup

# Leaves room in a wire string for the rest of a member id.
_MAX_ID_PREFIX_CHARS = 1000
_REPLIES_PER_TURN = 32
_MOST_UPGRADED_AT_ONCE, _UPGRADE_ATTEMPTS = 32, 3


class GroupCoordinatorShard(CoordinatorShard):
    """It is its groups' `Host`."""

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
        self._count_groups = count_groups  # Of all shards.
        self.image = image
        self.config = config
        self.reserved = reserved
        self.groups: dict[str, Group] = {}
        self.share_groups: dict[str, ShareGroup] = {}
        self.offsets = OffsetMetadataManager()
        self._group_configs = group_configs
        self._classic_snapshots: dict[str, GroupMetadataValue] = {}  # Only while loading.
        self._is_replayed = False
        self._replies = Backlog(scheduler, _REPLIES_PER_TURN)
        self._held_replies: list[tuple[asyncio.Future[Any], object]] = []
        self._parked: set[asyncio.Future[Any]] = set()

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
            self._replay(
                (key, value), header.producer_id if header.attributes & TRANSACTIONAL else None
            )

    def on_loaded(self) -> Steps[None]:
        self.log.partition.on_marker = self._end_transaction
        self._is_replayed = True
        # A crash may have come between a topic's deletion and that of its offsets.
        yield from self.drop_offsets_of_deleted_topics()
        while self._classic_snapshots:
            group_id, stored = self._classic_snapshots.popitem()
            self.install(group := ClassicGroup(group_id, self))
            group.restore(stored)
            yield None
        for group_id in self.offsets.group_ids():
            if group_id not in self.groups:
                self.install(ClassicGroup(group_id, self))
            yield None
        for each in list(self.groups.values()):
            if isinstance(each, ConsumerGroup):
                yield from start_timers(each)
            yield None
        for shared in list(self.share_groups.values()):
            for member in shared.members.values():
                keep_alive(shared, member)
            yield None

    def close(self) -> None:
        super().close()
        self.log.partition.on_marker = None
        while self._parked:
            reject(self._parked.pop(), ApiError(Error.NOT_COORDINATOR))

    # Finding groups

    def ensure_group(self, group_id: str) -> Group:
        if group_id not in self.groups:
            if group_id in self.share_groups:
                raise ApiError(Error.GROUP_ID_NOT_FOUND, "This is a share group.")
            self._check_room()
            self.install(ClassicGroup(group_id, self))
        return self.groups[group_id]

    def share_group(self, group_id: str, *, create: bool = False) -> ShareGroup:
        if group_id in self.groups:
            raise ApiError(Error.GROUP_ID_NOT_FOUND, "This is not a share group.")
        if group_id not in self.share_groups:
            if not create:
                raise ApiError(Error.GROUP_ID_NOT_FOUND, "There is no such group.")
            self._check_room()
            self.write([(ShareEpochKey(group_id), ShareGroup(group_id, self).stored)])
        return self.share_groups[group_id]

    def existing_group(self, group_id: str, error: Error = Error.GROUP_ID_NOT_FOUND) -> Group:
        if group_id not in self.groups:
            raise ApiError(error, "There is no such group.")
        return self.groups[group_id]

    def group_of_member(self, group_id: str) -> Group:
        return self.existing_group(group_id, Error.UNKNOWN_MEMBER_ID)

    def group_to_join(self, group_id: str, *, create: bool) -> Group:
        """For a classic member. An empty KIP-848 group gives way, and its offsets stay."""
        group = self.ensure_group(group_id) if create else self.group_of_member(group_id)
        if isinstance(group, ConsumerGroup) and group.is_empty:
            if not create:
                raise ApiError(Error.UNKNOWN_MEMBER_ID)
            self.write(group.tombstones())
            return self.ensure_group(group_id)
        return group

    def consumer_group(self, group_id: str, *, create: bool) -> ConsumerGroup:
        """With `create`, a classic group is converted."""
        group = self.ensure_group(group_id) if create else self.existing_group(group_id)
        if isinstance(group, ConsumerGroup):
            return group
        if not create:
            raise ApiError(Error.GROUP_ID_NOT_FOUND, "This is a classic group.")
        upgraded = unpaced(upgrade(group, self))
        assert upgraded  # Nothing can change without a pause.
        unpaced(start_timers(upgraded))
        return upgraded

    def is_large_classic_group(self, group_id: str) -> bool:
        group = self.groups.get(group_id)
        return isinstance(group, ClassicGroup) and len(group.members) > _MOST_UPGRADED_AT_ONCE

    def upgrade_in_steps(self, group_id: str) -> Steps[None]:
        """For a large classic group. If it keeps changing, `consumer_group` converts it at once."""
        for _ in range(_UPGRADE_ATTEMPTS):
            if not isinstance(group := self.groups.get(group_id), ClassicGroup):
                return
            if upgraded := (yield from upgrade(group, self)):
                self.run_in_background(start_timers(upgraded))
                return

    def park(self, operation: Callable[[Callable[[T], None]], None]) -> asyncio.Future[T]:
        """Runs an operation that answers through a callback, now or later."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        operation(partial(self._answer, future))
        if not future.done():
            self._parked.add(future)
            future.add_done_callback(self._parked.discard)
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
        except ApiError as refusal:
            for future, _ in held:
                self._replies.run(partial(reject, future, ApiError(refusal.code)))
        else:
            for future, response in held:
                self._replies.run(partial(resolve, future, response))

    def _check_room(self) -> None:
        if self._count_groups() >= self.config.max_groups:
            message = f"group.max.count is {self.config.max_groups}; delete unused groups."
            raise ApiError(Error.POLICY_VIOLATION, message)

    # Deleted topics

    def drop_offsets_of_deleted_topics(self) -> Steps[None]:
        if not self._is_replayed:
            return  # The load ends with this.
        doomed: list[tuple[str, TopicPartition]] = []
        work = WorkCounter()
        for group_id in self.offsets.group_ids():
            for key in self.offsets.partitions_of(group_id):
                if self._is_of_deleted_topic(group_id, key):
                    doomed.append((group_id, key))
                if work.fills_chunk():
                    self._drop_offsets(doomed)
                    doomed.clear()
                    yield None
        self._drop_offsets(doomed)
        yield None
        for group in list(self.share_groups.values()):
            for chunk in chunks(list(group.heads)):
                known = self.image.topics_by_id
                gone = [key for key in chunk if key[0] not in known and key in group.heads]
                self.write(group.queue_tombstones(gone))
                yield None
            yield None

    def _is_of_deleted_topic(self, group_id: str, key: TopicPartition) -> bool:
        topic = self.image.topics.get(key[0])
        offsets = self.offsets.all_at(group_id, key)
        return any(not topic or each.topic_id not in (NO_UUID, topic.id) for each in offsets)

    def _drop_offsets(self, doomed: list[tuple[str, TopicPartition]]) -> None:
        self.write([(OffsetCommitKey(group_id, *key), None) for group_id, key in doomed])

    # As a host

    def install(self, group: Group) -> None:
        self.groups[group.id] = group

    def is_installed(self, group: ClassicGroup) -> bool:
        return self.groups.get(group.id) is group

    def group_config(self, group_id: str) -> GroupConfig:
        return self._group_configs.of(group_id)

    def new_member_id(self, prefix: str) -> str:
        digits = os.urandom(16).hex()
        parts = digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]
        return "-".join((prefix[:_MAX_ID_PREFIX_CHARS], *parts))

    def write(
        self, records: Sequence[GroupRecord], producer: tuple[int, int] | None = None
    ) -> None:
        """With a producer's id and epoch, offsets take effect only if its transaction commits."""
        if records:
            self.log.append([to_entry(record) for record in records], producer)
        for record in records:
            self._replay(record, producer[0] if producer else None)

    def write_draft(self, draft: BatchDraft, records: Sequence[GroupRecord] = ()) -> None:
        for record in records:
            draft.add(encode_group_record(record))
        if draft.record_count:
            self.log.append_draft(draft)
        for record in records:
            self._replay(record, None)

    def _replay(self, record: GroupRecord, producer_id: int | None) -> None:
        key, value = record
        if isinstance(key, OffsetCommitKey):
            stored = value if isinstance(value, OffsetCommitValue) else None
            if stored and producer_id is not None:
                self.offsets.replay_pending(producer_id, key, stored)
            else:
                self.offsets.replay(key, stored)
        elif isinstance(key, ShareKey):
            if key.group_id not in self.share_groups:
                if value is None:
                    return
                self.share_groups[key.group_id] = ShareGroup(key.group_id, self)
            self.share_groups[key.group_id].replay(key, value)
            if isinstance(key, ShareEpochKey) and value is None:
                self.share_groups.pop(key.group_id).is_deleted = True
        elif not isinstance(
            key, GroupMetadataKey
        ):  # That is a snapshot of a group that is up to date.
            group = self.groups.get(key.group_id)
            if not isinstance(group, ConsumerGroup):
                if value is None:
                    return
                group = self.groups[key.group_id] = ConsumerGroup(key.group_id, self)
            group.replay(key, value)
            if isinstance(key, GroupEpochKey) and value is None:
                group.is_deleted = True
                del self.groups[key.group_id]

    def _end_transaction(self, marker: EndTransactionMarker) -> None:
        self.offsets.end_transaction(marker.producer_id, marker.is_commit)
