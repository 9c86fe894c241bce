"""Decides which records one pass of compaction retains."""

from collections.abc import Callable

from kbroker.config.value_types import LONG_MAX
from kbroker.log.batch_bodies import body_of, compressed
from kbroker.log.compaction_records import RetainedRecords, copy_selected, map_keys, select
from kbroker.log.compaction_transactions import TransactionTracker
from kbroker.log.log import Log
from kbroker.log.offset_map import OffsetMap
from kbroker.protocol.batch import (
    CODEC_MASK,
    CONTROL,
    DELETE_HORIZON,
    NO_TIMESTAMP,
    BatchHeader,
    seal,
)
from kbroker.protocol.errors import ApiError
from kbroker.system.steps import Steps

Batch = bytes | memoryview


class CompactionFilter:
    def __init__(
        self, log: Log, keys: OffsetMap, now_ms: int, removable_below: Callable[[], int]
    ) -> None:
        self.mapped_below = 0  # The keys of dirty records below this offset are in the map.
        # The first batch that could not be opened. It may hold a value that a tombstone hides.
        self.first_unopened: int | None = None
        self.transactions = TransactionTracker(log)
        self._log = log
        self._keys = keys
        self._now_ms = now_ms
        self._removable_below = removable_below
        self._removed_below = 0
        self._mapped_from = 0  # From here to `mapped_below`, every batch could be opened.

    def take_removed_below(self) -> int:
        """Returns the end of the last batch that may have lost a tombstone or a marker since the
        last call, or 0."""
        removed_below, self._removed_below = self._removed_below, 0
        return removed_below

    def learn(self, header: BatchHeader, batch: Batch, from_offset: int) -> Steps[bool]:
        """Maps the keys of a dirty batch. Returns False once the map is full."""
        full_at = None
        self._mapped_from = max(self._mapped_from, from_offset)
        if not (header.attributes & CONTROL or self.transactions.abort_of(header)):
            try:
                body = yield from body_of(header, batch)
                full_at = yield from map_keys(header, body, self._keys, from_offset)
            except ApiError:
                # A batch that no consumer can read must not replace a value. `apply` meets it
                # too, and leaves it alone.
                self._mapped_from = header.last_offset + 1
        self.mapped_below = header.last_offset + 1 if full_at is None else full_at
        return full_at is None

    def apply(self, header: BatchHeader, batch: Batch) -> Steps[Batch | None]:
        """Returns what is left of a batch. Batches must come in offset order."""
        if header.base_offset >= self.mapped_below:
            return batch
        if header.attributes & CONTROL:
            return (yield from self._apply_to_marker(header, batch))
        self.transactions.note_batch(header)
        if self.transactions.abort_of(header) or self._is_replaced(header):
            return self._emptied(header) if self._must_stay(header) else None
        mapped = range(self._mapped_from, self.mapped_below)
        try:
            body = yield from body_of(header, batch)
            drops_tombstones = self._has_expired(header)
            kept = yield from select(header, body, self._keys, mapped, drops_tombstones)
        except ApiError:
            if self.first_unopened is None:
                self.first_unopened = header.base_offset
            return batch
        if drops_tombstones and kept.count < header.record_count:
            self._removed_below = header.last_offset + 1
        if not kept.count:
            return self._emptied(header) if self._must_stay(header) else None
        # A tombstone's time starts when compaction first passes it, so that a reader who saw the
        # value has `delete.retention.ms` to see the tombstone too.
        starts_horizon = (
            not header.attributes & DELETE_HORIZON
            and header.last_offset < self.mapped_below
            and kept.has_tombstone
        )
        if kept.count == header.record_count and not starts_horizon:
            return batch
        if starts_horizon:
            return (yield from _rebuild(header, body, kept, *self._horizon_of(header)))
        has_horizon = header.attributes & DELETE_HORIZON
        base_timestamp = header.base_timestamp if has_horizon else kept.first_timestamp
        return (yield from _rebuild(header, body, kept, header.attributes, base_timestamp))

    def _apply_to_marker(self, header: BatchHeader, batch: Batch) -> Steps[Batch | None]:
        """A marker outlives its records by `delete.retention.ms`, so that a reader who has begun
        the transaction finds its end."""
        if self.transactions.end(header):
            return batch
        if not header.attributes & DELETE_HORIZON:
            body = yield from body_of(header, batch)
            whole = yield from select(header, body, self._keys, range(0), False)
            return (yield from _rebuild(header, body, whole, *self._horizon_of(header)))
        if not self._has_expired(header) or self._must_stay(header):
            return batch
        self._removed_below = header.last_offset + 1
        return None

    def _horizon_of(self, header: BatchHeader) -> tuple[int, int]:
        """The attributes and the base timestamp that give a batch its delete horizon."""
        horizon_ms = min(self._now_ms + self._log.config.delete_retention_ms, LONG_MAX)
        return header.attributes | DELETE_HORIZON, horizon_ms

    def _is_replaced(self, header: BatchHeader) -> bool:
        """Whether the map alone shows that no record stays, which spares opening the batch."""
        keys, first, end = self._keys, header.base_offset, header.last_offset + 1
        is_flagged = self._mapped_from <= first and end <= min(
            self.mapped_below, keys.flagged_below
        )
        return is_flagged and keys.flagged_from <= first and not keys.has_latest(first, end)

    def _has_expired(self, header: BatchHeader) -> bool:
        """Whether the batch's tombstones, or its marker, may go."""
        if not header.attributes & DELETE_HORIZON or header.base_timestamp > self._now_ms:
            return False
        return self.first_unopened is None and header.last_offset < self._removable_below()

    def _must_stay(self, header: BatchHeader) -> bool:
        """Readers need the last batch to reach the end. A producer's last holds its sequence."""
        if header.last_offset + 1 == self.mapped_below:
            return True
        producer = self._log.producers.by_id.get(header.producer_id)
        if producer is None or producer.epoch != header.producer_epoch:
            return False
        if not producer.batches:  # Its epoch has only markers, and the last one holds it.
            is_last = header.max_timestamp == producer.last_timestamp
            return is_last and bool(header.attributes & CONTROL)
        return producer.batches[-1].last_offset == header.last_offset

    @staticmethod
    def _emptied(header: BatchHeader) -> memoryview:
        attributes = header.attributes & ~(CODEC_MASK | DELETE_HORIZON)
        empty = header._replace(attributes=attributes, base_timestamp=NO_TIMESTAMP, record_count=0)
        return seal(empty, b"")


def _rebuild(
    header: BatchHeader, body: bytes, kept: RetainedRecords, attributes: int, base_timestamp: int
) -> Steps[Batch]:
    records = yield from copy_selected(header, body, kept, base_timestamp)
    wanted = header._replace(
        attributes=attributes,
        base_timestamp=base_timestamp,
        max_timestamp=kept.max_timestamp,
        record_count=kept.count,
    )
    return seal(wanted, (yield from compressed(header.codec, records)) if header.codec else records)
