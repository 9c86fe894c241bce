"""The broker's metrics. They are plain numbers, so that updating them is cheap."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

BOUNDS_S = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0)


class DurationHistogram:
    __slots__ = ("_last_s", "counts", "total_s", "untimed")

    def __init__(self) -> None:
        self.counts = [0] * (len(BOUNDS_S) + 1)
        self.total_s = self._last_s = 0.0
        self.untimed = 0  # Each counts with the duration of the last timed request.

    def add(self, seconds: float) -> None:
        self.settle()
        self.counts[bisect_left(BOUNDS_S, seconds)] += 1
        self.total_s += seconds
        self._last_s = seconds

    def settle(self) -> None:
        if self.untimed:
            self.counts[bisect_left(BOUNDS_S, self._last_s)] += self.untimed
            self.total_s += self._last_s * self.untimed
            self.untimed = 0


class TopicMetrics:
    __slots__ = ("bytes_in", "bytes_out", "records_in")

    def __init__(self) -> None:
        self.bytes_in = self.bytes_out = self.records_in = 0


class RequestMetrics:
    def __init__(self) -> None:
        # By API key.
        self.requests: defaultdict[int, DurationHistogram] = defaultdict(DurationHistogram)
        self.errors: Counter[tuple[str, int]] = Counter()  # By API name and code.
        self.stalls = DurationHistogram()


class MetricFamily(NamedTuple):
    """A gauge or a counter, ready to export."""

    name: str  # Without `kbroker_`.
    help: str
    samples: Mapping[Any, float]  # By the tuple of label values.
    labels: tuple[str, ...] = ()
    is_counter: bool = False
