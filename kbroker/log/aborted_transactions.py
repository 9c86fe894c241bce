"""Finds the aborted transactions in a range of a log (KIP-98), and rebuilds their indexes."""

import logging
from collections.abc import Iterator
from functools import partial

from kbroker.log.log import Log
from kbroker.log.producer_state import ProducerStateManager
from kbroker.log.segment import Segment, SegmentSlice
from kbroker.log.transaction_index import AbortedTransaction
from kbroker.protocol.batch import CONTROL, TRANSACTIONAL, BatchHeader
from kbroker.protocol.markers import read_marker
from kbroker.system.steps import Steps, on_thread

logger = logging.getLogger(__name__)


def aborted_between(log: Log, start_offset: int, end_offset: int) -> Iterator[AbortedTransaction]:
    """Yields each aborted transaction that overlaps the range, in the order of their markers.
    Exhaust the iterator before the log changes."""
    if start_offset > log.last_abort_offset:
        return
    last_seen = start_offset - 1
    for segment in log.segments_from(start_offset):
        for aborted in segment.aborts.ending_from(start_offset):
            last_seen = aborted.last_offset
            if aborted.first_offset < end_offset:
                yield aborted
            if aborted.last_stable_offset >= end_offset:
                return
    log.last_abort_offset = last_seen  # So that the next read need not look through all segments.


def aborted_in(
    log: Log, batches: SegmentSlice, offset: int, below_offset: int
) -> list[AbortedTransaction]:
    """Returns the aborted transactions of a read from `offset` that stopped by `below_offset`."""
    if offset > log.last_abort_offset:
        return []
    if batches.is_cut_short:
        segment, end = batches.segment, batches.position + batches.size
        following = next(segment.walk(end), None)
        below_offset = following[1].base_offset if following else log.end_of(segment)
    return list(aborted_between(log, offset, below_offset))


def is_aborted(log: Log, header: BatchHeader) -> bool:
    """The batch must be below the last stable offset. A marker never counts as aborted."""
    return header.attributes & (TRANSACTIONAL | CONTROL) == TRANSACTIONAL and any(
        each.producer_id == header.producer_id
        for each in list(aborted_between(log, header.base_offset, header.base_offset + 1))
    )


def has_damaged_entry(segment: Segment, recovery_point: int) -> Steps[bool]:
    """Checks the index of the segment with the recovery point, which may end in a torn write."""
    offset = yield from segment.aborts.malformed_from(recovery_point)
    if offset is None or offset >= recovery_point:
        return False
    for position, header in segment.walk_from_offset(offset):
        yield None
        if header.attributes & CONTROL:
            marker = read_marker(segment.read(position, header.size))
            if not marker.is_commit:
                return True
        if header.last_offset + 1 >= recovery_point:
            break
    return False


def rebuild_abort_indexes(log: Log, lost: list[Segment], below_offset: int) -> Steps[None]:
    """A transaction can span any number of segments, so this walks the log from its start."""
    producers = ProducerStateManager(log.producers.clock)
    for segment in log.segments[: log.segments.index(lost[-1]) + 1]:
        entries = bytearray()
        for position, header in segment.walk(0):
            yield None
            if header.attributes & CONTROL:
                marker = read_marker(segment.read(position, header.size))
                if aborted := producers.end_transaction(marker, header.base_offset, 0):
                    entries += aborted.encode()
                producers.forget_endings(header.base_offset + 1)
            elif header.attributes & TRANSACTIONAL:
                producers.note(header, header.base_offset)
            if header.last_offset + 1 >= below_offset:
                break
        if segment in lost:
            log.files.forget(segment.aborts.path)
            yield from on_thread(
                partial(log.files.disk.replace, segment.aborts.path, bytes(entries))
            )
            logger.info("rebuilt %s", segment.aborts.path)
