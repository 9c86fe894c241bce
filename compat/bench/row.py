"""What a benchmark row declares, and what running it gives."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field


class WrongAnswer(Exception):
    """A broker refused a request or returned other data than it was given: no figure counts."""


def expect(found, wanted, what):
    if found != wanted:
        raise WrongAnswer(f"{what}: wanted {wanted!r}, found {found!r}")


INTERPRETED = "kbroker, pure Python"


@dataclass(frozen=True)
class Setup:
    """A section of the table, and the settings that its brokers run with."""

    title: str
    kbroker: dict = field(default_factory=dict, compare=False)
    kafka: dict = field(default_factory=dict, compare=False)
    is_cluster: bool = False
    has_interpreted: bool = False  # kbroker's interpreted form gets a column too.
    has_slow_syncs: bool = False  # Only kbroker's: Kafka's replies wait for none.
    shows_bare_sync: bool = False


NO_SYNC = Setup("Neither syncs to disk", kbroker={"durability": "os"})
# A compaction pass would otherwise begin up to 15 s after it is due.
_PROMPT_CLEANER = {"log.cleaner.backoff.ms": 250}
CHECKED = Setup(
    "Both check every record, neither syncs",
    kbroker=NO_SYNC.kbroker | _PROMPT_CLEANER,
    kafka=_PROMPT_CLEANER,
    has_interpreted=True,
)
DEFAULTS = Setup("At defaults: kbroker syncs, Kafka does not", shows_bare_sync=True)


@dataclass(frozen=True)
class Figure:
    title: str
    unit: str
    more_is_better: bool = False

    @property
    def label(self):
        return f"{self.title} ({self.unit})"


@dataclass(frozen=True)
class Row:
    """One load. `measure(broker, scale)` runs a round of it and returns a value per figure.

    `scale` multiplies the size of the load. A `cold` row gets a new broker that is not started
    yet; the others share a running one.
    """

    name: str
    figures: list
    measure: Callable
    setup: Setup = NO_SYNC
    cold: bool = False
    max_rehearsals: int = 10
    max_rounds: int = 1000
    rehearsal: Callable | None = None  # A warm-up that is better than `measure`.
    interpreted_scale: float = 0.1  # The figures are per unit of load, so less of it will do.


def scaled(count, scale):
    return max(2, round(count * scale))


@dataclass
class Result:
    """One figure's value in every round, by broker name."""

    setup: Setup
    figure: Figure
    rounds: dict

    def median(self, name):
        return statistics.median(self.rounds[name])

    @property
    def ratio(self):
        return self.median("kbroker") / self.median("Kafka")

    @property
    def advantage(self):
        """How many times better kbroker is; below 1 where it is worse."""
        return self.ratio if self.figure.more_is_better else 1 / self.ratio

    @property
    def winner(self):
        """The better broker, or "level" where their rounds overlap."""
        ours, theirs = self.rounds["kbroker"], self.rounds["Kafka"]
        if min(ours) <= max(theirs) and min(theirs) <= max(ours):
            return "level"
        return "kbroker" if self.advantage > 1 else "Kafka"
