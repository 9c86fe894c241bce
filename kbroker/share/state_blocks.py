"""A ledger as it is stored: in blocks of offsets, so that a write has only those that changed."""

import struct
from collections.abc import Iterable
from operator import attrgetter

from kbroker.protocol.messages.queue_state import QueueBlock
from kbroker.share.in_flight_records import (
    BLOCK_OFFSETS,
    InFlightRecords,
    InFlightState,
    Instant,
    RecordState,
)

# Its place in the block, its length, its status, its deliveries, and when its wait ends.
_RUN = struct.Struct(">HHBBq")


def take_changes(ledger: InFlightRecords) -> list[QueueBlock]:
    numbers, ledger.changed_blocks = ledger.changed_blocks, set()
    return [QueueBlock(number, _pack(ledger, number * BLOCK_OFFSETS)) for number in numbers]


def restore(blocks: Iterable[QueueBlock], end_offset: int, now: Instant) -> InFlightRecords:
    """What lies past `end_offset` is left out."""
    ledger = InFlightRecords(end_offset)
    for block in sorted(blocks, key=attrgetter("number")):
        base = block.number * BLOCK_OFFSETS
        for place, length, status, deliveries, due_ms in _RUN.iter_unpack(block.runs):
            if offsets := range(base + place, min(base + place + length, end_offset)):
                ledger.add(
                    offsets, InFlightState(RecordState(status), deliveries, length, due_ms), now
                )
        if base + BLOCK_OFFSETS > end_offset:
            ledger.changed_blocks.add(block.number)
        else:
            ledger.changed_blocks.discard(block.number)
    return ledger


def _pack(ledger: InFlightRecords, base: int) -> bytes:
    """A lock is not stored, and as in Kafka its delivery counts only once it has ended."""
    first, end = max(base, ledger.start_offset), min(base + BLOCK_OFFSETS, ledger.end_offset)
    return b"".join(
        _RUN.pack(run.start - base, len(run), RecordState.READY, entry.deliveries - 1, 0)
        if entry.status is RecordState.LOCKED
        else _RUN.pack(run.start - base, len(run), entry.status, entry.deliveries, entry.due_ms)
        for run, entry in ledger.runs_in(range(first, end))
        if entry
    )
