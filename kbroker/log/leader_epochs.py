"""The leader epoch cache (KIP-101): where each epoch began, which reveals a diverged log."""

from bisect import bisect_right
from typing import NamedTuple

UNKNOWN = -1
_FORMAT_VERSION = 0


class EpochEntry(NamedTuple):
    epoch: int
    offset: int


class LeaderEpochCache:
    def __init__(self) -> None:
        self._starts: list[EpochEntry] = []
        self.latest = UNKNOWN

    def begin(self, epoch: int, offset: int) -> None:
        """Replaces any epoch in which nothing was written."""
        starts = self._starts
        while starts and (starts[-1].epoch >= epoch or starts[-1].offset >= offset):
            starts.pop()
        starts.append(EpochEntry(epoch, offset))
        self.latest = epoch

    def drop_before(self, offset: int) -> None:
        count = self._count_through(offset)
        if count:
            self._starts[:count] = [EpochEntry(self._starts[count - 1].epoch, offset)]

    def drop_from(self, offset: int) -> None:
        del self._starts[self._count_through(offset - 1) :]
        self.latest = self._starts[-1].epoch if self._starts else UNKNOWN

    def epoch_at(self, offset: int) -> int:
        if self._starts and offset >= self._starts[-1].offset:
            return self._starts[-1].epoch
        count = self._count_through(offset)
        return self._starts[count - 1].epoch if count else UNKNOWN

    def end_of(self, epoch: int, log_end_offset: int) -> tuple[int, int]:
        """Returns the newest epoch up to the given one, and the offset after its last record."""
        if epoch == UNKNOWN or epoch > self.latest:
            return UNKNOWN, UNKNOWN
        if epoch == self.latest:
            return epoch, log_end_offset
        count = bisect_right(self._starts, epoch, key=lambda start: start.epoch)
        return self._starts[count - 1].epoch if count else epoch, self._starts[count].offset

    def encode(self) -> bytes:
        """Returns the content of Kafka's `leader-epoch-checkpoint` file."""
        lines = [_FORMAT_VERSION, len(self._starts), *(f"{e} {o}" for e, o in self._starts)]
        return "".join(f"{line}\n" for line in lines).encode()

    @classmethod
    def decode(cls, data: bytes, below_offset: int) -> "LeaderEpochCache | None":
        """Returns None if the file is damaged."""
        epochs = cls()
        try:
            version, count, *numbers = map(int, data.split())
        except ValueError:
            return None
        if version != _FORMAT_VERSION or len(numbers) != 2 * count:
            return None
        for epoch, offset in zip(numbers[::2], numbers[1::2], strict=True):
            if offset < below_offset:
                epochs.begin(epoch, offset)
        return epochs

    def _count_through(self, offset: int) -> int:
        return bisect_right(self._starts, offset, key=lambda start: start.offset)
