"""Deleting groups and offsets, on request, with age, or with their topic.

A request's tombstones are encoded in steps and stored in one. Sweeps judge each offset by itself,
so they store a chunk at a time, in the step in which they judged it.
"""

from collections.abc import Callable, Iterable, Set

from kbroker.group_coordinator.classic.group import ClassicGroup
from kbroker.group_coordinator.consumer.group import ConsumerGroup
from kbroker.group_coordinator.expiry import expired_offsets
from kbroker.group_coordinator.offsets import TopicPartition
from kbroker.group_coordinator.records import OffsetCommitKey, encode_group_record
from kbroker.group_coordinator.shard import Group, GroupCoordinatorShard
from kbroker.group_coordinator.share.partition_states import replace_queues
from kbroker.group_coordinator.share.records import ShareEpochKey
from kbroker.protocol.errors import ApiError, Error
from kbroker.replication.state_log import BatchDraft
from kbroker.system.bulk import WorkCounter, chunks
from kbroker.system.steps import Steps

_MINUTE_MS = 60_000


class OffsetDeletion:
    """Tombstones for offsets of one group. Nothing changes until `store`."""

    def __init__(self, shard: GroupCoordinatorShard, group_id: str) -> None:
        self._shard, self._group_id = shard, group_id
        self._draft = BatchDraft()
        self.partitions: dict[TopicPartition, None] = {}

    def add(self, key: TopicPartition) -> None:
        if key not in self.partitions and self._shard.offsets.all_at(self._group_id, key):
            self._add(key)

    def add_missing(self, keys: Iterable[TopicPartition]) -> None:
        """For offsets that are known to exist."""
        for key in [key for key in keys if key not in self.partitions]:
            self._add(key)

    def store(self, group: Group | None = None) -> None:
        """The group, if one is given, is deleted in the same batch."""
        self._shard.write_draft(self._draft, group.tombstones() if group else ())
        self._shard.offsets.delete(self._group_id, self.partitions)

    def _add(self, key: TopicPartition) -> None:
        self.partitions[key] = None
        self._draft.add(encode_group_record((OffsetCommitKey(self._group_id, *key), None)))


def delete_group(shard: GroupCoordinatorShard, group_id: str) -> Steps[None]:
    if shared := shard.share_groups.get(group_id):
        last = [(ShareEpochKey(group_id), None)]
        yield from replace_queues(shared, lambda _: True, {}, last)
        return
    _require_unused(shard, shard.existing_group(group_id))
    deletion = OffsetDeletion(shard, group_id)
    for number, chunk in enumerate(chunks(shard.offsets.partitions_of(group_id))):
        if number:
            yield None
        deletion.add_missing(chunk)
    _require_unused(shard, group := shard.existing_group(group_id))
    deletion.add_missing(shard.offsets.partitions_of(group_id))  # Committed during a pause.
    if isinstance(group, ClassicGroup):
        group.abandon(Error.UNKNOWN_MEMBER_ID)
    deletion.store(group)
    shard.groups.pop(group_id, None)


def expire_groups(shard: GroupCoordinatorShard) -> Steps[None]:
    for group_id in list(shard.groups):
        yield None
        if group := shard.groups.get(group_id):
            yield from _expire(shard, group)


def _expire(shard: GroupCoordinatorShard, group: Group) -> Steps[None]:
    def is_exempt() -> bool:
        is_kept = shard.reserved.keeps_offsets(group.id) and shard.offsets.of(group.id)
        is_replaced = shard.groups.get(group.id) is not group
        return bool(is_replaced or is_kept or shard.offsets.pending_of(group.id))

    retention_ms = shard.config.offsets_retention_minutes * _MINUTE_MS
    topics_in_use = watch_subscriptions(group)
    for chunk in chunks(list(shard.offsets.of(group.id))):
        yield None
        in_use = yield from topics_in_use()
        if is_exempt():
            return
        offsets = shard.offsets.of(group.id)
        present = {key: offsets[key] for key in chunk if key in offsets}
        expired = expired_offsets(group, in_use, present, shard.now_ms(), retention_ms)
        shard.write([(OffsetCommitKey(group.id, *key), None) for key in expired])
    is_awaited = isinstance(group, ClassicGroup) and group.members.pending_members
    is_unused = group.is_empty and not is_awaited and not shard.offsets.of(group.id)
    if is_unused and not is_exempt() and not shard.reserved.is_in_use(group.id):
        yield from delete_group(shard, group.id)


def watch_subscriptions(group: Group) -> Callable[[], Steps[Set[str] | None]]:
    """Returns a function that gives the topics that members read as of its last step, or None if
    there is no telling. It decodes each classic member's subscription only once."""
    read: set[bytes] = set()
    is_readable = True
    topics: set[str] = set()

    def current() -> Steps[Set[str] | None]:
        nonlocal is_readable
        if isinstance(group, ConsumerGroup):
            return group.subscribed_topics()
        work = WorkCounter()
        # A member that leaves meanwhile still counts, which errs on the side of keeping offsets.
        while unread := {group.metadata_of(each) for each in group.members} - read:
            for metadata in unread:
                read.add(metadata)
                names = group.topics_in(metadata)
                is_readable &= names is not None
                topics.update(names or ())
                if work.fills_chunk(1 + len(names or ()) // 4):
                    yield None
        return topics if is_readable else None

    return current


def _require_unused(shard: GroupCoordinatorShard, group: Group) -> None:
    if not group.is_empty or shard.reserved.is_in_use(group.id):
        raise ApiError(Error.NON_EMPTY_GROUP)
