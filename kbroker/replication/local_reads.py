"""Reads records from a leader's own log, without a Fetch. Each function may raise `OSError`."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from operator import attrgetter

from kbroker.config.value_types import LONG_MAX
from kbroker.log.batch_bodies import open_batch
from kbroker.log.errors import CorruptLogError
from kbroker.log.log import Log
from kbroker.log.segment import Segment
from kbroker.protocol.batch import CONTROL, BatchHeader, checksum
from kbroker.protocol.records import Record, current_record, max_size_of
from kbroker.system.steps import Steps

_WORK_PER_RECORD = 8


def read_batch(segment: Segment, position: int, header: BatchHeader) -> memoryview:
    if checksum(batch := segment.read(position, header.size)) != header.crc:
        raise CorruptLogError(segment.path, position, "a batch fails its CRC", header.base_offset)
    return memoryview(batch)


def batch_at(segment: Segment, offset: int) -> tuple[BatchHeader, memoryview]:
    for position, header in segment.walk_from_offset(offset):
        return header, read_batch(segment, position, header)
    raise CorruptLogError(segment.path, segment.size, "it ends too early", offset)


def read_offsets(
    log: Log, offsets: Sequence[int], found: list[Record], max_bytes: int
) -> Steps[int]:
    """Adds to `found` the records that still exist at these offsets, which are in order. It stops
    with the record that passes `max_bytes`, and returns how many offsets it has dealt with.
    Raises `ApiError` for a batch that cannot be opened."""
    done = 0
    while (done := max(done, bisect_left(offsets, log.start_offset))) < len(offsets):
        if (yield from log.indexed_from(offsets[done])) > offsets[done]:
            continue
        if (place := next(log.walk(offsets[done]), None)) is None:
            break
        header = place[2]
        first = bisect_left(offsets, header.base_offset, done)
        done = bisect_right(offsets, header.last_offset)
        if first < done and not header.attributes & CONTROL:
            wanted = offsets[first:done]
            for record in (yield from _records_at(header, read_batch(*place), wanted, max_bytes)):
                found.append(record)
                if (max_bytes := max_bytes - max_size_of(record)) < 0:
                    return bisect_right(offsets, record.offset)
        yield None
    return len(offsets)


def _records_at(
    header: BatchHeader, batch: memoryview, offsets: Sequence[int], max_bytes: int
) -> Steps[list[Record]]:
    scanner = yield from open_batch(header, batch)
    records, wanted = list[Record](), {offset - header.base_offset for offset in offsets}
    lowest = offsets[0] - header.base_offset
    while wanted and not scanner.is_done:
        if not scanner.seek(lowest, -LONG_MAX - 1):
            yield None
        elif scanner.offset_delta in wanted:
            wanted.remove(scanner.offset_delta)
            records.append(current_record(scanner, header))
            max_bytes -= max_size_of(records[-1])
            if max_bytes < 0 and min(wanted, default=0) > scanner.offset_delta:
                break
            yield None
        else:
            scanner.spend(_WORK_PER_RECORD)
    return sorted(records, key=attrgetter("offset"))


def end_in_epoch(log: Log, leader_epoch: int) -> int | None:
    """Returns where an earlier leader's records end in this log. A power cut or an unclean
    election can remove some, and their offsets are then given to others."""
    end_offset = log.epochs.end_of(leader_epoch, log.end_offset)[1]
    return end_offset if end_offset >= 0 else None
