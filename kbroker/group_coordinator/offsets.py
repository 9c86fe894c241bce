"""Committed offsets, and the pending offsets of open transactions, for one shard's groups."""

from collections.abc import Collection, Mapping, Set

from kbroker.group_coordinator.records import OffsetCommitKey, OffsetCommitValue

TopicPartition = tuple[str, int]
Offsets = Mapping[TopicPartition, OffsetCommitValue]


class _PendingOffsets:
    """The offsets that open transactions have committed for one group."""

    def __init__(self) -> None:
        # An offset is None once a later commit has overtaken it.
        self.by_producer: dict[int, dict[TopicPartition, OffsetCommitValue | None]] = {}
        self.producers: dict[TopicPartition, tuple[int, ...]] = {}  # In log order.

    def add(self, producer_id: int, offsets: Offsets) -> None:
        producers, alone = self.producers, (producer_id,)
        for key in offsets:
            if (before := producers.setdefault(key, alone)) != alone:
                producers[key] = (*(each for each in before if each != producer_id), producer_id)
        self.by_producer.setdefault(producer_id, {}).update(offsets)

    def end(self, producer_id: int, is_commit: bool) -> dict[TopicPartition, OffsetCommitValue]:
        """Returns the offsets that take effect."""
        offsets = self.by_producer.pop(producer_id)
        for key, stored in offsets.items():
            if len(producers := self.producers.pop(key)) > 1:
                place = producers.index(producer_id)
                self.producers[key] = producers[:place] + producers[place + 1 :]
                for earlier in producers[:place] if is_commit and stored else ():
                    self.by_producer[earlier][key] = None
        return {key: stored for key, stored in offsets.items() if stored} if is_commit else {}


class OffsetMetadataManager:
    """Follows the records in the log. Of two commits, the later in the log wins, as it does in
    compaction, even if the earlier one's transaction ends later.

    A request's offsets take effect in one step, so the work for each of them is kept small."""

    def __init__(self) -> None:
        self._by_group: dict[str, dict[TopicPartition, OffsetCommitValue]] = {}
        self._pending: dict[str, _PendingOffsets] = {}
        self._groups_by_producer: dict[int, set[str]] = {}

    def group_ids(self) -> list[str]:
        return [*self._by_group, *self._pending]

    def of(self, group_id: str) -> Offsets:
        return self._by_group.get(group_id, {})

    def pending_of(self, group_id: str) -> Set[TopicPartition]:
        pending = self._pending.get(group_id)
        return pending.producers.keys() if pending else frozenset()

    def partitions_of(self, group_id: str) -> list[TopicPartition]:
        """The partitions with a committed or a pending offset."""
        committed = self.of(group_id)
        return [*committed, *(key for key in self.pending_of(group_id) if key not in committed)]

    def all_at(self, group_id: str, key: TopicPartition) -> list[OffsetCommitValue]:
        """The committed offset and the pending ones."""
        found = [self.of(group_id).get(key)]
        if pending := self._pending.get(group_id):
            found += (pending.by_producer[each][key] for each in pending.producers.get(key, ()))
        return [each for each in found if each]

    def replay(
        self, key: OffsetCommitKey, stored: OffsetCommitValue | None, producer_id: int | None
    ) -> None:
        if stored is None:
            self.delete(key.group_id, [(key.topic, key.partition)])
        else:
            self.commit(key.group_id, {(key.topic, key.partition): stored}, producer_id)

    def commit(self, group_id: str, offsets: Offsets, producer_id: int | None = None) -> None:
        """With a producer id, the offsets take effect only if that transaction commits."""
        if not offsets:
            return
        pending = self._pending.get(group_id)
        if producer_id is not None:
            pending = self._pending[group_id] = pending or _PendingOffsets()
            pending.add(producer_id, offsets)
            self._groups_by_producer.setdefault(producer_id, set()).add(group_id)
            return
        if pending:
            for key in offsets:
                for each in pending.producers.get(key, ()):
                    pending.by_producer[each][key] = None
        self._by_group.setdefault(group_id, {}).update(offsets)

    def delete(self, group_id: str, partitions: Collection[TopicPartition]) -> None:
        """Deletes pending offsets too."""
        if pending := self._pending.get(group_id):
            for key in partitions:
                for each in pending.producers.pop(key, ()):
                    del pending.by_producer[each][key]
            if not pending.producers:
                del self._pending[group_id]
        if offsets := self._by_group.get(group_id):
            for key in partitions:
                offsets.pop(key, None)
            if not offsets:
                del self._by_group[group_id]

    def end_transaction(self, producer_id: int, is_commit: bool) -> None:
        for group_id in sorted(self._groups_by_producer.pop(producer_id, ())):
            pending = self._pending.get(group_id)
            if pending is None or producer_id not in pending.by_producer:
                continue  # The transaction's offsets were deleted.
            if offsets := pending.end(producer_id, is_commit):
                self._by_group.setdefault(group_id, {}).update(offsets)
            if not pending.producers:
                del self._pending[group_id]
