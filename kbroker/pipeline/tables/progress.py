"""How far a table has come, stored as the application versions (`txn` actions) of its Delta log.
Delta commits those atomically with the data, and keeps them when it cleans its log."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from kbroker.pipeline.archive_folder import OffsetRange
from kbroker.pipeline.broker_link import Offsets

# Each commit raises it, which fences other jobs. While it is odd, the ends are only announced.
SEQUENCE = "kbroker.sequence"
_RETRIES = "kbroker.retries"


@dataclass(frozen=True)
class Progress:
    topic: str
    starts: Offsets = field(default_factory=dict)  # Where the table began. Otherwise at 0.
    ends: Offsets = field(default_factory=dict)  # Below these, all is written, rejected or lost.
    lost: tuple[OffsetRange, ...] = ()
    retries: int = 0  # How often the rejected records were tried again.

    @classmethod
    def from_versions(cls, topic: str, versions: Mapping[str, int]) -> Self:
        def named(kind: str) -> dict[tuple[int, ...], int]:
            prefix = f"kbroker.{kind}."
            return {
                tuple(map(int, name.removeprefix(prefix).split("."))): version
                for name, version in versions.items()
                if name.startswith(prefix)
            }

        def offsets(kind: str) -> Offsets:
            return {(topic, index): at for (index,), at in named(kind).items()}

        is_announced = versions.get(SEQUENCE, 0) % 2
        lost = (OffsetRange(topic, index, at, last) for (index, at), last in named("lost").items())
        ends = offsets("previous_end" if is_announced else "end")
        return cls(topic, offsets("start"), ends, _joined(lost), versions.get(_RETRIES, 0))

    def versions(self) -> dict[str, int]:
        return (
            {f"kbroker.start.{index}": at for (_, index), at in self.starts.items()}
            | {f"kbroker.end.{index}": at for (_, index), at in self.ends.items()}
            | {f"kbroker.lost.{each.partition}.{each.first}": each.last for each in self.lost}
            | {_RETRIES: self.retries}
        )

    def announcement(self, previous: Self) -> dict[str, int]:
        """The versions that mean `previous` under an odd sequence, and this under an even one."""
        before = {f"kbroker.previous_end.{key[1]}": previous.ends.get(key, 0) for key in self.ends}
        return self.versions() | before

    def advanced(self, ends: Offsets, lost: Iterable[OffsetRange] = ()) -> Self:
        return replace(self, ends=self.ends | ends, lost=_joined([*self.lost, *lost]))


def _joined(ranges: Iterable[OffsetRange]) -> tuple[OffsetRange, ...]:
    joined: list[OffsetRange] = []
    for each in sorted(ranges):
        if joined and joined[-1].partition == each.partition and each.first <= joined[-1].last + 1:
            joined[-1] = joined[-1]._replace(last=max(joined[-1].last, each.last))
        else:
            joined.append(each)
    return tuple(joined)
