"""Retention by time and by size: finds the segments that a log no longer has to keep."""

from typing import NamedTuple

from kbroker.config.value_types import LONG_MAX
from kbroker.log.log import Log
from kbroker.log.segment import Segment
from kbroker.system.steps import Steps


class RetentionHolds(NamedTuple):
    """Limits on retention, which extensions set on behalf of a log's readers."""

    acked_below: int = 0  # Records below it may be deleted early.
    needed_from: int = LONG_MAX  # Records from it on must stay, whatever their age.


_NO_HOLDS = RetentionHolds()


def retained_from(
    log: Log, last_stable_offset: int, now_ms: int, holds: RetentionHolds = _NO_HOLDS
) -> Steps[int]:
    """Returns the offset that the log should start at. Only whole segments go, oldest first."""
    config = log.config
    if "delete" not in config.cleanup_policy:
        return log.start_offset
    excess_bytes = log.size_bytes - config.retention_bytes if config.retention_bytes >= 0 else -1
    start_offset = log.start_offset
    for number, segment in enumerate(log.segments[:]):
        end_offset = log.end_of_segment(number)
        excess_bytes -= segment.size
        if end_offset > min(last_stable_offset, holds.needed_from):
            break
        is_surplus = excess_bytes >= 0 or end_offset <= holds.acked_below
        needs_age = end_offset > start_offset and not is_surplus
        if needs_age and config.retention_ms < 0:
            break
        if needs_age:
            yield from log.indexing(segment.base_offset)
        yield None
        if log.is_retired or log.config is not config:
            return log.start_offset
        if log.segments[number : number + 1] != [segment]:
            break  # Segments were removed or compacted meanwhile. The next check goes on.
        if log.end_of_segment(number) != end_offset:
            break  # It has new records.
        if needs_age and now_ms - newest_ms(log, segment) <= config.retention_ms:
            break
        start_offset = max(start_offset, end_offset)
    return start_offset


def newest_ms(log: Log, segment: Segment) -> int:
    if not segment.size:
        return 0  # Compaction emptied it. Its file is new, but it holds nothing to wait for.
    timestamp = segment.index.max_timestamp
    return timestamp if timestamp >= 0 else log.files.disk.modified_ms(segment.path)
