"""Which offsets the next batch reads."""

from typing import NamedTuple

from kbroker.pipeline.archive_folder import OffsetRange
from kbroker.pipeline.broker_link import Offsets


class BatchPlan(NamedTuple):
    starts: Offsets  # Of the partitions that have something to read.
    ends: Offsets  # Of those, and of those that have only lost offsets.
    lost: list[OffsetRange]

    @property
    def size(self) -> int:
        return sum(self.ends[key] - start for key, start in self.starts.items())


def plan_batch(done: Offsets, earliest: Offsets, targets: Offsets, max_records: int) -> BatchPlan:
    """Each partition gets a share of the batch that is in proportion to its backlog."""
    firsts = {key: max(done.get(key, 0), earliest[key]) for key in sorted(targets)}
    backlogs = {key: max(targets[key] - first, 0) for key, first in firsts.items()}
    total, plan = sum(backlogs.values()), BatchPlan({}, {}, [])
    for key, first in firsts.items():
        if first > (end := done.get(key, 0)):
            plan.lost.append(OffsetRange(*key, end, first - 1))
            plan.ends[key] = first
        if backlog := backlogs[key]:
            plan.starts[key] = first
            plan.ends[key] = first + min(backlog, max(backlog * max_records // total, 1))
    return plan
