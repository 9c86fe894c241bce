"""Deletion of groups and offsets: by DeleteGroups and OffsetDelete, and by expiry (KIP-211).

A request's tombstones are encoded in steps and stored as one batch. Expiry checks each offset by
itself, so it stores one chunk at a time, in the same step as the check.
"""

from collections.abc import Iterable

from kbroker.group_coordinator.group import Group
from kbroker.group_coordinator.offsets import TopicPartition
from kbroker.group_coordinator.records import (
    OffsetCommitKey,
    OffsetCommitValue,
    encode_group_record,
)
from kbroker.group_coordinator.shard import GroupCoordinatorShard
from kbroker.protocol.errors import ApiError, Error
from kbroker.replication.state_log import BatchDraft
from kbroker.system.bulk import chunks
from kbroker.system.steps import Steps

_MINUTE_MS = 60_000


class OffsetDeletion:
    """Tombstones for offsets of one group. Nothing changes until `store`."""

    def __init__(self, shard: GroupCoordinatorShard, group_id: str) -> None:
        self._shard, self._group_id = shard, group_id
        self.draft = BatchDraft()
        self.partitions: dict[TopicPartition, None] = {}

    def add(self, key: TopicPartition) -> None:
        if key not in self.partitions and self._shard.offsets.all_at(self._group_id, key):
            self._add(key)

    def add_missing(self, keys: Iterable[TopicPartition]) -> None:
        """Like `add`, for offsets that are known to exist."""
        for key in [key for key in keys if key not in self.partitions]:
            self._add(key)

    def store(self) -> None:
        self._shard.write_draft(self.draft)
        self._shard.offsets.delete(self._group_id, self.partitions)

    def _add(self, key: TopicPartition) -> None:
        self.partitions[key] = None
        self.draft.add(encode_group_record((OffsetCommitKey(self._group_id, *key), None)))


def delete_group(shard: GroupCoordinatorShard, group_id: str) -> Steps[None]:
    """Deletes an empty group and its offsets, in one batch."""
    _deletable_group(shard, group_id)
    deletion = OffsetDeletion(shard, group_id)
    for number, chunk in enumerate(chunks(shard.offsets.partitions_of(group_id))):
        if number:
            yield None
        deletion.add_missing(chunk)
    group = _deletable_group(shard, group_id)
    deletion.add_missing(shard.offsets.partitions_of(group_id))  # Committed during a pause.
    yield from group.delete(deletion.draft) or ()
    shard.offsets.delete(group_id, deletion.partitions)
    shard.groups.pop(group_id, None)


def expire_groups(shard: GroupCoordinatorShard) -> Steps[None]:
    for group_id in list(shard.groups):
        yield None
        if (group := shard.groups.get(group_id)) and group.commits_offsets:
            yield from _expire(shard, group)


def _expire(shard: GroupCoordinatorShard, group: Group) -> Steps[None]:
    """An offset never expires while a member may be reading its topic."""

    def is_exempt() -> bool:
        is_kept = shard.reserved.keeps_offsets(group.id) and shard.offsets.of(group.id)
        is_replaced = shard.groups.get(group.id) is not group
        return bool(is_replaced or is_kept or shard.offsets.pending_of(group.id))

    retention_ms = shard.config.offsets_retention_minutes * _MINUTE_MS
    read_subscriptions = group.subscription_reader()
    for chunk in chunks(list(shard.offsets.of(group.id))):
        yield None
        subscribed = yield from read_subscriptions()
        if is_exempt():
            return
        if subscribed is None or (start_ms := group.retention_start_ms()) is None:
            continue
        offsets, now_ms = shard.offsets.of(group.id), shard.now_ms()
        unread = (key for key in chunk if key in offsets and key[0] not in subscribed)
        expired = [k for k in unread if now_ms >= _expiry_ms(offsets[k], start_ms, retention_ms)]
        shard.write([(OffsetCommitKey(group.id, *key), None) for key in expired])
    is_unused = group.is_empty and not group.has_pending_members and not shard.offsets.of(group.id)
    if is_unused and not is_exempt() and not shard.reserved.is_in_use(group.id):
        yield from delete_group(shard, group.id)


def _expiry_ms(stored: OffsetCommitValue, start_ms: int, retention_ms: int) -> int:
    if stored.expire_timestamp != -1:
        return stored.expire_timestamp
    return max(start_ms, stored.commit_timestamp) + retention_ms


def _deletable_group(shard: GroupCoordinatorShard, group_id: str) -> Group:
    group = shard.existing_group(group_id)
    if not group.is_empty or (group.commits_offsets and shard.reserved.is_in_use(group_id)):
        raise ApiError(Error.NON_EMPTY_GROUP)
    return group
