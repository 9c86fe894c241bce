"""An LRU cache that bounds the number of open files, however many segments there are."""

import os
from collections import OrderedDict
from weakref import WeakSet

from kbroker.system.descriptors import descriptors_for_logs, share_of_one_broker
from kbroker.system.disk import Disk, File
from kbroker.system.steps import Steps

_PATHS_PER_STEP = 32


class FileCache:
    """An evicted file stays open for as long as a queued send or a running sync refers to it."""

    def __init__(self, disk: Disk, capacity: int | None = None) -> None:
        self.disk = disk
        self._own_capacity = capacity
        self._process_capacity = descriptors_for_logs()
        self._cached: OrderedDict[str, File] = OrderedDict()
        self._open: WeakSet[File] = WeakSet()

    @property
    def capacity(self) -> int:
        return self._own_capacity or share_of_one_broker(self._process_capacity)

    @property
    def may_pin(self) -> bool:
        """Whether there are descriptors left for a send to hold."""
        return len(self._open) <= self.capacity * 5 // 4

    def get(self, path: str, *, create: bool = False) -> File:
        file = self._cached.get(path)
        if file is not None:
            self._cached.move_to_end(path)
            return file
        while len(self._cached) >= self.capacity:
            self._cached.popitem(last=False)
        file = self._cached[path] = self.disk.open(path, create=create)
        self._open.add(file)
        return file

    def forget(self, path: str) -> None:
        """Must be called before the path is removed or comes to name another file."""
        self._cached.pop(path, None)

    def forget_folders(self, folders: set[str]) -> Steps[None]:
        """Goes by path, because a failed roll or recovery leaves files that no segment owns."""
        for number, path in enumerate(list(self._cached), start=1):
            if path.rpartition(os.sep)[0] in folders:
                self.forget(path)
            if not number % _PATHS_PER_STEP:
                yield None

    def close(self) -> None:
        self._cached.clear()
        for file in list(self._open):
            file.close()
