"""Decides whether a log is due for compaction, and over which offsets."""

from typing import NamedTuple

from kbroker.log.log import Log
from kbroker.log.retention import newest_ms
from kbroker.log.segment import Segment


class CleanableRange(NamedTuple):
    dirty: range
    dirty_ratio: float


def compaction_need(log: Log, last_stable_offset: int, now_ms: int) -> CleanableRange | None:
    """Only closed segments that end at or below `last_stable_offset` can be compacted."""
    config = log.config
    start = stop = max(log.clean_offset, log.start_offset)
    clean_bytes = dirty_bytes = 0
    has_overdue = False
    for number, segment in enumerate(log.segments[:-1]):
        end_offset = log.end_of_segment(number)
        if end_offset <= start:
            clean_bytes += segment.size
            continue
        lag_ms = config.min_compaction_lag_ms
        if end_offset > last_stable_offset or (
            lag_ms and newest_ms(log, segment) > now_ms - lag_ms
        ):
            break
        stop = end_offset
        dirty_bytes += segment.size
        has_overdue = has_overdue or is_overdue(log, segment, now_ms)
    if not dirty_bytes:
        return None
    ratio = dirty_bytes / (clean_bytes + dirty_bytes)
    if has_overdue or ratio > config.min_cleanable_dirty_ratio:
        return CleanableRange(range(start, stop), ratio)
    return None


def is_overdue(log: Log, segment: Segment, now_ms: int) -> bool:
    """Whether the segment's first batch has waited longer than `max.compaction.lag.ms`."""
    deadline_ms = now_ms - log.config.max_compaction_lag_ms
    return deadline_ms > 0 and segment.size > 0 and 0 <= segment.first_timestamp < deadline_ms


def is_outgrown(log: Log, min_bytes: int) -> bool:
    """Whether the active segment is the larger part of the log. A coordinator replays its log, and
    closing such a segment keeps that time in proportion to its live state, not to its history."""
    open_bytes = log.segments[-1].size
    return open_bytes > min_bytes and 2 * open_bytes > log.size_bytes
