"""What a log needs to know of each batch in a run. It is compiled, like `batch_run`."""

from __future__ import annotations

from typing import Final

from kbroker.protocol import batch as layout
from kbroker.protocol.batch import BatchHeader

SEQUENCE_MODULUS: Final = 2**31
_LOG_OVERHEAD_BYTES: Final[int] = layout.LOG_OVERHEAD_BYTES
_NO_TIMESTAMP: Final[int] = layout.NO_TIMESTAMP
_pack_front: Final = layout.pack_front


class BatchMetadata:
    """A producer's state keeps it, to recognise the batch if it is sent again."""

    def __init__(
        self, first_sequence: int, record_count: int, timestamp: int, size: int, base_offset: int
    ) -> None:
        self.first_sequence = first_sequence
        self.record_count = record_count  # With those that compaction has removed.
        self.timestamp = timestamp
        self.size = size  # Only an append needs it, so a snapshot does not store it.
        self.base_offset = base_offset  # In a run, `stamp_run` sets it.

    @property
    def last_sequence(self) -> int:
        return (self.first_sequence + self.record_count - 1) % SEQUENCE_MODULUS

    @property
    def last_offset(self) -> int:
        return self.base_offset + self.record_count - 1


def metadata_of(header: BatchHeader, base_offset: int = 0) -> BatchMetadata:
    _, length, _, _, _, _, last_delta, _, timestamp, _, _, sequence, _ = header
    size = length + _LOG_OVERHEAD_BYTES
    return BatchMetadata(sequence, last_delta + 1, timestamp, size, base_offset)


def stamp_run(
    batches: memoryview, run: list[BatchMetadata], offset: int, leader_epoch: int
) -> tuple[list[tuple[int, int, int]], int, int]:
    """Gives the batches their offsets, from `offset` on. Returns their places, as
    `Segment.append_run` takes them, the offset after them, and their largest timestamp."""
    places: list[tuple[int, int, int]] = []
    position, newest_ms = 0, _NO_TIMESTAMP
    for batch in run:
        _pack_front(batches, position, offset, batch.size - _LOG_OVERHEAD_BYTES, leader_epoch)
        batch.base_offset = offset
        offset += batch.record_count
        places.append((offset - 1, batch.timestamp, position))
        position += batch.size
        newest_ms = max(newest_ms, batch.timestamp)
    return places, offset, newest_ms
