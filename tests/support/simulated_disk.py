"""A disk that knows what is durable, and can lose the rest.

The files are real, since `sendfile` and locks need descriptors, but they only play the page cache.
The seed decides what a power cut keeps. The broker's threads decide the order of operations, so
a seed makes a failure likely again, not certain.
"""

import errno
import os
import random
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

from kbroker.system.disk import Disk, File

SECTOR_BYTES = 512
_HOLD_TIMEOUT_S = 30


class Inode:
    """What is on the platter, and the changes since, oldest first."""

    def __init__(self, durable):
        self.durable = durable
        self.changes = []
        self.synced_count = 0
        self.dropped = set()  # Changes that a failed sync gave up on. No later sync covers them.

    def sync_through(self, count):
        for number in range(self.synced_count, count):
            if number not in self.dropped:
                self.apply(self.durable, self.changes[number])
        self.synced_count = max(count, self.synced_count)

    @property
    def unsynced(self):
        return self.changes[self.synced_count :]


class FileInode(Inode):
    """A change is a position and the bytes written there, or None for a truncation."""

    @staticmethod
    def apply(content, change):
        position, data = change
        content.extend(bytes(max(0, position - len(content))))
        if data is None:
            del content[position:]
        else:
            content[position : position + len(data)] = data

    def surviving(self, keep):
        """The content after a power cut. `keep` is asked about each unsynced sector."""
        content = bytearray(self.durable)
        for position, data in self.unsynced:
            if data is None:
                if keep():
                    self.apply(content, (position, None))
                continue
            end = position + len(data)
            if keep():  # The size can reach the disk without the bytes.
                self.apply(content, (end, b""))
            for sector in range(position - position % SECTOR_BYTES, end, SECTOR_BYTES):
                start = max(sector, position)
                if keep():
                    piece = data[start - position : sector + SECTOR_BYTES - position]
                    self.apply(content, (start, piece))
        return content

    def materialise(self, path, keeps):
        path.write_bytes(self.surviving(keeps(path)))


class FolderInode(Inode):
    """A change maps names to inodes, or to None, and happens whole or not at all."""

    def __init__(self, durable):
        super().__init__(durable)
        self.live = dict(durable)

    @staticmethod
    def apply(entries, change):
        entries.update(change)

    def change(self, change):
        self.live.update(change)
        self.changes.append(change)

    def surviving(self, keep):
        entries = dict(self.durable)
        for change in self.unsynced:
            if keep():
                entries.update(change)
        return entries

    def materialise(self, path, keeps):
        entries = self.surviving(keeps(path))
        path.mkdir()
        for name, inode in sorted(entries.items()):
            if inode:
                inode.materialise(path / name, keeps)


def _load(path):
    if path.is_dir():
        return FolderInode({child.name: _load(child) for child in path.iterdir()})
    return FileInode(bytearray(path.read_bytes()))


class SimulatedFile(File):
    def __init__(self, descriptor, path, disk, inode):
        super().__init__(descriptor, path)
        self._disk = disk
        self._inode = inode

    def read(self, position, size):
        data = super().read(position, size)
        self._disk.bytes_read[Path(self.path).suffix] += len(data)
        return data

    def write(self, position, data):
        with self._disk.operation("write", self.path, lambda: self._write_half(position, data)):
            self._write(position, data)

    def write_synced(self, position, data):
        self.write(position, data)
        self.sync()

    def truncate(self, size):
        with self._disk.operation("truncate", self.path):
            super().truncate(size)
            self._inode.changes.append((size, None))

    def sync(self):
        self._disk.sync_inode("sync", self.path, self._inode)

    def _write(self, position, data):
        if data:
            super().write(position, data)
            self._inode.changes.append((position, bytes(data)))

    def _write_half(self, position, data):
        self._write(position, data[: len(data) // 2])


class SimulatedDisk(Disk):
    """Covers `root`. Whatever is there at the start counts as durable.

    The operations are create, write, truncate, sync, make_folder, rename, remove, sync_folder,
    sync_file_system and confirm_sync.
    """

    def __init__(self, root, seed=0):
        super().__init__()
        self.root = Path(root)
        self.root.mkdir(exist_ok=True)
        self.is_halted = False
        self.has_faulted = False
        self.bytes_read = Counter()  # By suffix.
        self.held_syncs = 0
        self._history = []
        self._random = random.Random(seed)
        self._top = _load(self.root)
        self._lock = threading.RLock()
        self._may_sync = threading.Event()
        self._may_sync.set()
        self._plan = None
        self.error_number = errno.EIO
        self.usable_bytes = None  # What it says is free, if not the truth.

    def space(self, folder):
        real = super().space(folder)
        return real if self.usable_bytes is None else real._replace(usable_bytes=self.usable_bytes)

    def halt_at(self, kind="", suffix="", skip=0):
        """Stops the machine just before an operation: that one and all later ones fail.
        Follow with `after_power_cut`, or with `resume` if only the process died."""
        self._plan = [kind, suffix, skip, True]

    def fail_at(self, kind="", suffix="", skip=0):
        """Fails one operation. A write stores half of its bytes first."""
        self._plan = [kind, suffix, skip, False]

    def halt(self):
        with self._lock:
            self.is_halted = self.has_faulted = True

    def resume(self):
        self.is_halted = self.has_faulted = False
        self._plan = None

    def after_power_cut(self, root, survival=None):
        """A new disk at `root` with what survived. `survival(path)` may set the chance that each
        unsynced sector of a file, or change to a folder, has."""
        self.halt()

        def keeps(path):
            chance = survival(path) if survival else self._random.choice([0, 0.5, 0.5, 0.9, 1])
            return lambda: self._random.random() < chance

        self._top.materialise(Path(root), keeps)
        return type(self)(root, self._random.random())

    @contextmanager
    def holding_syncs(self):
        """Syncs begin, but none ends until the block does."""
        self._may_sync.clear()
        try:
            yield
        finally:
            self._may_sync.set()

    def count(self, kind, suffix=""):
        """How many such operations were tried."""
        return sum(k == kind and path.endswith(suffix) for k, path in self._history)

    def open(self, path, *, create=False):
        with self._lock:
            if create and not os.path.exists(path):
                with self.operation("create", path):
                    super().open(path, create=True).close()
                    self._link(path, FileInode(bytearray()))
            return SimulatedFile(os.open(path, os.O_RDWR), path, self, self.find(path))

    def make_folder(self, path):
        with self.operation("make_folder", path):
            super().make_folder(path)
            self._link(path, FolderInode({}))

    def rename(self, source, target):
        (folder, old), (target_folder, new) = os.path.split(source), os.path.split(target)
        assert folder == target_folder, "only renames within a folder are simulated"
        with self.operation("rename", target):
            super().rename(source, target)
            self.find(folder).change({old: None, new: self.find(source)})

    def remove(self, path):
        with self.operation("remove", path):
            if os.path.exists(path):
                super().remove(path)
                self._link(path, None)

    def remove_empty_folder(self, path):
        with self.operation("remove", path):
            super().remove_empty_folder(path)
            self._link(path, None)

    def sync_folder(self, path):
        with self._lock:
            os.stat(path)
            inode = self.find(path)
        self.sync_inode("sync_folder", path, inode)

    def sync_file_system(self, folder):
        def sync(inode):
            inode.sync_through(len(inode.changes))
            for child in filter(None, getattr(inode, "live", {}).values()):
                sync(child)

        with suppress(OSError), self.operation("sync_file_system", folder):
            sync(self._top)
            return 0
        return None

    def confirm_sync(self, device, files, folders):
        for path in *files, *folders:
            with self.operation("confirm_sync", path):
                os.stat(path)

    def sync_inode(self, kind, path, inode):
        def drop_dirty_pages():
            if kind == "sync":
                inode.dropped.update(range(inode.synced_count, len(inode.changes)))

        with self._lock:
            covered = len(inode.changes)
            self.held_syncs += 1
        time.sleep(0)  # Lets other threads write while the sync runs.
        assert self._may_sync.wait(_HOLD_TIMEOUT_S), f"a sync of {path} was never released"
        with self._lock:
            self.held_syncs -= 1
            with self.operation(kind, path, drop_dirty_pages):
                inode.sync_through(covered)

    @contextmanager
    def operation(self, kind, path, on_failure=None):
        with self._lock:
            self._history.append((kind, path))
            is_due = False
            if (plan := self._plan) and plan[0] in ("", kind) and path.endswith(plan[1]):
                plan[2] -= 1
                is_due = plan[2] < 0
            if is_due and not self.is_halted:
                self._plan, self.has_faulted, self.is_halted = None, True, plan[3]
                if on_failure and not self.is_halted:
                    on_failure()
            if is_due or self.is_halted:
                raise OSError(self.error_number, f"simulated failure of {kind}", path)
            yield

    def find(self, path):
        inode = self._top
        for name in Path(path).relative_to(self.root).parts:
            inode = inode.live[name]
        return inode

    def _link(self, path, inode):
        folder, name = os.path.split(path)
        self.find(folder).change({name: inode})
