"""What has been delivered from one partition, in a few numbers however many records wait."""

import re
from typing import NamedTuple, Self

from kbroker.extensions.delays.due_index import DueEntry

_STEP = re.compile(r"([0-9]{1,19}):([0-9]{1,19}):([0-9]{1,19})")


class ProgressStep(NamedTuple):
    """All records below `below_offset` that are due no later than `through` are delivered."""

    below_offset: int
    through: DueEntry


class DelayProgress(NamedTuple):
    """Records go out in due order, so one step would do. But a record may arrive after later
    ones were delivered, and that takes another step until the deliveries catch up."""

    floor: int = 0  # No record below it waits.
    steps: tuple[ProgressStep, ...] = ()

    @classmethod
    def parse(cls, offset: int, metadata: str) -> Self:
        numbers = [map(int, each) for each in _STEP.findall(metadata)]
        return cls(
            max(offset, 0), tuple(ProgressStep(end, (due, last)) for end, due, last in numbers)
        )

    @property
    def metadata(self) -> str:
        return " ".join(f"{end}:{due}:{last}" for end, (due, last) in self.steps)

    def covers(self, entry: DueEntry) -> bool:
        return any(entry[1] < end and entry <= through for end, through in self.steps)

    def advanced(self, floor: int, step: ProgressStep) -> "DelayProgress":
        kept = (
            s for s in self.steps if s.below_offset > step.below_offset or s.through > step.through
        )
        floor = max(floor, self.floor)
        return DelayProgress(floor, tuple(s for s in (*kept, step) if s.below_offset > floor))

    def truncated_to(self, end_offset: int) -> "DelayProgress":
        steps = (ProgressStep(min(end, end_offset), through) for end, through in self.steps)
        return DelayProgress(min(self.floor, end_offset), tuple(steps))
