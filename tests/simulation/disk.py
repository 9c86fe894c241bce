"""A disk in memory that knows what is durable. It tears, forgets and fails writes, and fills up."""

import errno
import os
from itertools import count

from kbroker.system.disk import Disk, DiskSpace, File
from tests.support.simulated_disk import SECTOR_BYTES, FileInode, FolderInode

_TOTAL_BYTES = 2**40
_SURVIVAL_CHANCES = 0, 0, 0.5, 0.9, 1
_COLD_CHANCES = 0, 0.02, 0.2


class CachedFileInode(FileInode):
    """`live` is what a read returns: the durable content with every change since."""

    def __init__(self, durable, modified_ms):
        super().__init__(durable)
        self.live = bytearray(durable)
        self.modified_ms = modified_ms
        self.has_failed_a_sync = False

    def change(self, change):
        self.apply(self.live, change)
        self.changes.append(change)

    def drop_clean_pages(self):
        """Reads no longer show what a failed sync gave up on."""
        self.live = bytearray(self.durable)
        for change in self.unsynced:
            self.apply(self.live, change)


class Volume:
    """What a machine stores. It outlives the processes that use it."""

    def __init__(self, rng):
        self.root = FolderInode({})
        self.is_full = False
        self.failing_syncs = 0
        self.failing_suffix = ""  # Only the syncs of paths that end in it fail.
        self.before_change = []  # Each is called with the operation's name and its path.
        self.before_segment_write = []  # Each is called with the inode, the position and the data.
        self._rng = rng
        self._cold_chance = rng.choice(_COLD_CHANCES)
        self._with_stale_pages = []

    def cut_power(self):
        self.root = self._survivor(self.root)

    def wipe(self):
        self.root = FolderInode({})

    def look_up(self, path):
        inode = self.root
        for name in filter(None, path.split("/")):
            if (inode := inode.live.get(name)) is None:
                break
        return inode

    def tear(self, inode, position, data):
        """The file's new size and all but the write's last sector reach the disk. Returns
        False, and does nothing, if the write lies within one sector."""
        kept = len(data) - 1 - (position + len(data) - 1) % SECTOR_BYTES
        if kept > 0:
            inode.change((position, bytes(data[:kept]).ljust(len(data), b"\0")))
            inode.sync_through(len(inode.changes))
        return kept > 0

    def is_cold(self):
        return self._rng.random() < self._cold_chance

    def fail_sync(self, inode, path):
        """Returns the error's number if this sync is to fail. A folder's changes stay unsynced."""
        if not (self.failing_syncs and inode.unsynced and path.endswith(self.failing_suffix)):
            return None
        self.failing_syncs -= 1
        if isinstance(inode, CachedFileInode):
            self._give_up_dirty_pages(inode)
        return self._rng.choice([errno.EIO, errno.ENOSPC])

    def drop_stale_pages(self):
        while self._with_stale_pages:
            self._with_stale_pages.pop().drop_clean_pages()

    def _give_up_dirty_pages(self, inode):
        """Some sectors reach the disk, and no later sync writes the rest. The size stays unsynced.
        `File.sync` asks the kernel to drop the pages, but it keeps those that are in use."""
        inode.has_failed_a_sync = True
        inode.durable = inode.surviving(self._new_keep())
        inode.synced_count = len(inode.changes)
        inode.change((len(inode.live), None))
        if self._rng.random() < 0.5:
            inode.drop_clean_pages()
        else:
            self._with_stale_pages.append(inode)

    def _survivor(self, inode):
        surviving = inode.surviving(self._new_keep())
        if isinstance(inode, FolderInode):
            entries = sorted(surviving.items())
            return FolderInode({name: self._survivor(each) for name, each in entries if each})
        return CachedFileInode(surviving, inode.modified_ms)

    def _new_keep(self):
        chance = self._rng.choice(_SURVIVAL_CHANCES)
        return lambda: self._rng.random() < chance


class MemoryFile(File):
    def __init__(self, descriptor, path, disk, inode):
        super().__init__(descriptor, path)
        self._disk = disk
        self._open_inode = inode

    @property
    def _inode(self):
        self._check_open()
        return self._open_inode

    def _check_open(self):
        if self.descriptor < 0:
            raise _error(errno.EBADF, self.path)

    def close(self):
        self.descriptor = -1

    def size(self):
        return len(self._inode.live)

    def read(self, position, size):
        return bytes(self._inode.live[position : position + size])

    def is_cached(self, position):
        """Even past the file's end, because few files here are long enough to be read ahead."""
        return not self._disk.volume.is_cold()

    def load(self, position, size):
        self.last_loaded = range(position, position + size)

    def write(self, position, data):
        self._check_open()
        disk = self._disk
        disk.begin_change("write", self.path)
        for hook in disk.volume.before_segment_write if self.path.endswith(".log") else ():
            hook(self._inode, position, data)
            disk.check_running()
        fits = len(data)
        if disk.volume.is_full and position + len(data) > self.size():
            fits = max(self.size() - position, len(data) // 2)
        if fits:
            self._inode.change((position, bytes(data[:fits])))
            self._inode.modified_ms = disk.clock.now_ms()
        if fits < len(data):
            raise disk.fault(errno.ENOSPC, self.path)

    def write_synced(self, position, data):
        self.write(position, data)
        self.sync()

    def truncate(self, size):
        self._disk.begin_change("truncate", self.path)
        self._inode.change((size, None))

    def sync(self):
        self._disk.sync_inode(self._inode, self.path)

    def try_lock(self):
        self._check_open()
        return True  # A machine runs one process at a time.

    def unlock(self):
        self._check_open()


class MemoryDisk(Disk):
    """One process's use of a volume. `open_inodes` maps the descriptors of all machines."""

    def __init__(self, volume, clock, open_inodes):
        super().__init__()
        volume.drop_stale_pages()  # The process that used them has ended.
        self.volume = volume
        self.clock = clock
        self.has_faulted = False
        self._open_inodes = open_inodes
        self._is_halted = False
        self._changes = count()
        self._halt_at, self._on_halt = -1, None

    def halt(self):
        """The process is dead, so what is left of its current callback changes nothing."""
        self._is_halted = True

    def halt_after(self, changes, on_halt):
        """Lets that many changes and syncs through, and calls `on_halt` in place of the next."""
        self._changes = count()
        self._halt_at, self._on_halt = changes, on_halt

    def begin_change(self, operation, path):
        for hook in self.volume.before_change:
            self.check_running()
            hook(operation, path)
        if next(self._changes) == self._halt_at and not self._is_halted:
            self.halt()
            self._on_halt()
        self.check_running()

    def check_running(self):
        if self._is_halted:
            raise _error(errno.EIO, "")

    def fault(self, number, path):
        self.has_faulted = True
        return _error(number, path)

    def open(self, path, *, create=False):
        if create and not self.exists(path):
            self._create("create", path, CachedFileInode(bytearray(), self.clock.now_ms()))
        self._open_inodes.append(inode := self._find(path))
        return MemoryFile(len(self._open_inodes) - 1, path, self, inode)

    def size(self, path):
        return len(self._find(path).live)

    def modified_ms(self, path):
        return self._find(path).modified_ms

    def exists(self, path):
        return self.volume.look_up(path) is not None

    def names_in(self, folder):
        return sorted(name for name, inode in self._find(folder).live.items() if inode)

    def space(self, folder):
        return DiskSpace(_TOTAL_BYTES, 0 if self.volume.is_full else _TOTAL_BYTES)

    def make_folder(self, path):
        if self.exists(path):
            raise _error(errno.EEXIST, path)
        self._create("make_folder", path, FolderInode({}))

    def make_private(self, folder):
        pass

    def rename(self, source, target):
        (folder, old), (target_folder, new) = os.path.split(source), os.path.split(target)
        assert folder == target_folder, "only renames within a folder are simulated"
        self.begin_change("rename", source)
        inode = self._find(source)
        if isinstance(self.volume.look_up(target), FolderInode) and self.names_in(target):
            raise _error(errno.ENOTEMPTY, target)
        self._find(folder).change({old: None, new: inode})

    def remove(self, path):
        if self.exists(path):
            self._link("remove", path, None)

    def remove_empty_folder(self, path):
        if self.names_in(path):
            raise _error(errno.ENOTEMPTY, path)
        self._link("remove", path, None)

    def sync_folder(self, path):
        self.check_running()
        self.sync_inode(self._find(path), path)

    def sync_file_system(self, folder):
        return None

    def sync_inode(self, inode, path):
        self.begin_change("sync", path)
        if number := self.volume.fail_sync(inode, path):
            raise self.fault(number, path)
        inode.sync_through(len(inode.changes))

    def _create(self, operation, path, inode):
        if self.volume.is_full:
            raise self.fault(errno.ENOSPC, path)
        self._link(operation, path, inode)

    def _link(self, operation, path, inode):
        self.begin_change(operation, path)
        folder, name = os.path.split(path)
        self._find(folder).change({name: inode})

    def _find(self, path):
        if inode := self.volume.look_up(path):
            return inode
        raise _error(errno.ENOENT, path)


def _error(number, path):
    return OSError(number, os.strerror(number), path)
