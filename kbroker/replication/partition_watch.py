"""Watches the partitions of a fetch that has no session, from the moment that each is read."""

from collections.abc import Callable

from kbroker.replication.fetch_pass import PartitionRead
from kbroker.replication.partition import Partition
from kbroker.system.steps import Steps

_PARTITIONS_PER_STEP = 256


class PartitionWatch:
    def __init__(self) -> None:
        self.watchers: set[Callable[[], None]] = set()
        self.changes = 0
        self.partitions: set[Partition] = set()

    def watch(self, reads: list[PartitionRead], is_answer: bool) -> None:
        for read in () if is_answer else reads:
            if read.partition:
                read.partition.watchers.add(self._on_change)
                self.partitions.add(read.partition)

    def close(self) -> Steps[None]:
        while self.partitions:
            self.partitions.pop().watchers.discard(self._on_change)
            if len(self.partitions) % _PARTITIONS_PER_STEP == _PARTITIONS_PER_STEP - 1:
                yield None

    def _on_change(self) -> None:
        self.changes += 1
        for watcher in tuple(self.watchers):
            watcher()
