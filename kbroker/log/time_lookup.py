"""Finds a record by its timestamp, for ListOffsets (KIP-33).

During a pause the log may be written, compacted or lose its first segments, so each step finds its
place again. The caller must end the steps if the log is truncated or goes offline.
"""

from itertools import islice
from typing import NamedTuple

from kbroker.config.value_types import LONG_MAX
from kbroker.log.batch_bodies import open_batch
from kbroker.log.log import Log
from kbroker.protocol.batch import LOG_APPEND_TIME, BatchHeader
from kbroker.protocol.errors import ApiError, Error
from kbroker.system.steps import Steps

_BATCHES_PER_STEP = 128


class TimestampAndOffset(NamedTuple):
    timestamp: int
    offset: int
    leader_epoch: int


def first_at_or_after(log: Log, timestamp: int) -> Steps[TimestampAndOffset | None]:
    """The first record, in offset order, whose timestamp is at least the given one."""
    offset, end_offset = 0, log.end_offset
    while (offset := (yield from log.indexed_from(offset))) < end_offset:
        segment = log.segment_with(offset)
        reached = log.end_of(segment)
        if segment.size and segment.index.max_timestamp >= timestamp:
            start = next(segment.walk_from_timestamp(timestamp), (0,))[0]
            batches = segment.walk(max(start, segment.position_of(offset)))
            for position, header in islice(batches, _BATCHES_PER_STEP):
                reached = header.last_offset + 1
                if header.max_timestamp < timestamp:
                    continue
                is_whole = header.record_count == header.last_offset_delta + 1
                if is_whole and (header.record_count == 1 or header.attributes & LOG_APPEND_TIME):
                    return _by_header(header, offset)  # This works without the batch's codec.
                batch = segment.read(position, header.size)
                if found := (yield from _first_in(header, batch, offset, timestamp)):
                    return found
                break
        offset = reached
        yield None
    return None


def with_largest_timestamp(log: Log) -> Steps[TimestampAndOffset | None]:
    largest, offset, end_offset = None, 0, log.end_offset
    while (offset := (yield from log.indexed_from(offset))) < end_offset:
        segment = log.segment_with(offset)
        timestamps, reached = [], log.end_of(segment)
        if segment.base_offset >= offset:
            timestamps += [segment.index.max_timestamp] if segment.size else []
        else:  # Only a part of the segment counts, which its index knows nothing of.
            for position, header in islice(segment.walk_from_offset(offset), _BATCHES_PER_STEP):
                reached = header.last_offset + 1
                if header.base_offset < offset:
                    batch = segment.read(position, header.size)
                    timestamps += yield from _largest_in(header, batch, offset)
                    break
                timestamps.append(header.max_timestamp)
        largest = max(timestamps if largest is None else [largest, *timestamps], default=None)
        offset = reached
        yield None
    return None if largest is None else (yield from first_at_or_after(log, largest))


def _first_in(
    header: BatchHeader, batch: bytes, offset: int, timestamp: int
) -> Steps[TimestampAndOffset | None]:
    try:
        scanner = yield from open_batch(header, batch)
        while not scanner.seek(max(0, offset - header.base_offset), timestamp):
            if scanner.is_done:
                return None
            yield None
    except ApiError as error:
        _raise_unless_malformed(error)
        return _by_header(header, offset)
    if scanner.offset_delta > header.last_offset_delta:
        return _by_header(header, offset)
    found = header.base_offset + scanner.offset_delta
    return TimestampAndOffset(scanner.timestamp, found, header.leader_epoch)


def _largest_in(header: BatchHeader, batch: bytes, offset: int) -> Steps[list[int]]:
    """The largest timestamp from that offset on, if there is a record."""
    try:
        scanner = yield from open_batch(header, batch)
        while not scanner.seek(offset - header.base_offset, -LONG_MAX - 1):
            if scanner.is_done:
                return []
            yield None
        scanner.max_timestamp = scanner.timestamp
        while not scanner.is_done:
            scanner.finish_step()
            yield None
    except ApiError as error:
        _raise_unless_malformed(error)
        return [header.max_timestamp]
    return [scanner.max_timestamp]


def _by_header(header: BatchHeader, offset: int) -> TimestampAndOffset:
    return TimestampAndOffset(
        header.max_timestamp, max(header.base_offset, offset), header.leader_epoch
    )


def _raise_unless_malformed(error: ApiError) -> None:
    """A malformed batch's header stands in for its records, so that a consumer skips nothing."""
    if error.code == Error.UNSUPPORTED_COMPRESSION_TYPE:
        raise error
