"""The stored form of in-flight records: blocks of offsets, so a write holds only changed ones."""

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

# A run's position in its block, its length, state and delivery count, and its back-off's end.
_RUN = struct.Struct(">HHBBq")


def take_changes(in_flight: InFlightRecords) -> list[QueueBlock]:
    numbers, in_flight.changed_blocks = in_flight.changed_blocks, set()
    return [QueueBlock(number, _pack(in_flight, number * BLOCK_OFFSETS)) for number in numbers]


def restore(blocks: Iterable[QueueBlock], end_offset: int, now: Instant) -> InFlightRecords:
    """Offsets from `end_offset` on are dropped."""
    in_flight = InFlightRecords(end_offset)
    for block in sorted(blocks, key=attrgetter("number")):
        base = block.number * BLOCK_OFFSETS
        for place, length, state, delivery_count, due_ms in _RUN.iter_unpack(block.runs):
            if offsets := range(base + place, min(base + place + length, end_offset)):
                in_flight.add(
                    offsets, InFlightState(RecordState(state), delivery_count, length, due_ms), now
                )
        if base + BLOCK_OFFSETS > end_offset:
            in_flight.changed_blocks.add(block.number)
        else:
            in_flight.changed_blocks.discard(block.number)
    return in_flight


def _pack(in_flight: InFlightRecords, base: int) -> bytes:
    """As in Kafka, ACQUIRED is not stored, and a delivery counts only once its lock ends."""
    first, end = max(base, in_flight.start_offset), min(base + BLOCK_OFFSETS, in_flight.end_offset)
    return b"".join(
        _RUN.pack(run.start - base, len(run), RecordState.AVAILABLE, entry.delivery_count - 1, 0)
        if entry.state is RecordState.ACQUIRED
        else _RUN.pack(run.start - base, len(run), entry.state, entry.delivery_count, entry.due_ms)
        for run, entry in in_flight.runs_in(range(first, end))
        if entry
    )
