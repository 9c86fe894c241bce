"""Where a search stopped, as text that a later search takes."""

import re
from typing import NamedTuple

from kbroker.config import times

PartitionOffsets = dict[int, int]  # An offset for each partition.
MAX_CURSOR_NUMBER = 10**18 - 1
_PARTITION_OFFSET = re.compile(r"([0-9]{1,9}):([0-9]{1,18})")
# The other fields stand as the offsets of partitions that no topic has. So release 0.1.0 accepts
# a forward cursor too. Its own cursors lack those entries.
_TOPIC_ID, _FROM, _TO, _FIRST_OFFSET = 999_999_999, 999_999_998, 999_999_997, 999_999_996
_TIME_BIAS_MS = 10**14  # An offset has no sign, and a time may be before 1970.
_BACKWARD = "before:"  # Release 0.1.0 refuses this, where it would otherwise read forward.


class Cursor(NamedTuple):
    """A place between two records of each partition, and the range of its search."""

    offsets: PartitionOffsets  # It lacks the partitions that were added since.
    topic_id: int | None = None  # Cut to 18 digits.
    from_ms: int | None = None
    to_ms: int | None = None
    first_offset: int = 0
    is_backward: bool = False

    def __str__(self) -> str:
        entries = self.offsets | {
            _TOPIC_ID: self.topic_id,
            _FROM: _shifted(self.from_ms, _TIME_BIAS_MS),
            _TO: _shifted(self.to_ms, _TIME_BIAS_MS),
            _FIRST_OFFSET: min(self.first_offset, MAX_CURSOR_NUMBER) or None,
        }
        listed = (f"{n}:{entries[n]}" for n in sorted(entries) if entries[n] is not None)
        return _BACKWARD * self.is_backward + ",".join(listed)


def parse_cursor(text: str) -> Cursor:
    offsets = parse_offsets(text.removeprefix(_BACKWARD))
    return Cursor(
        offsets,
        offsets.pop(_TOPIC_ID, None),
        _shifted(offsets.pop(_FROM, None), -_TIME_BIAS_MS),
        _shifted(offsets.pop(_TO, None), -_TIME_BIAS_MS),
        offsets.pop(_FIRST_OFFSET, 0),
        text.startswith(_BACKWARD),
    )


def parse_offsets(text: str) -> PartitionOffsets:
    matches = [_PARTITION_OFFSET.fullmatch(each.strip()) for each in text.split(",")]
    if not all(matches):
        raise ValueError(f"{text[:40]!r} is not PARTITION:OFFSET, such as 0:4711")
    return {int(match[1]): int(match[2]) for match in matches if match}


def resolve_time(text: str, in_cursor_ms: int | None) -> int:
    """A span such as 5m keeps the meaning that it had on the first page."""
    if in_cursor_ms is not None and times.is_relative(text):
        return in_cursor_ms
    return times.epoch_ms(times.moment(text))


def _shifted(time_ms: int | None, by_ms: int) -> int | None:
    return None if time_ms is None else time_ms + by_ms
