"""Every file operation of the broker. Tests subclass these to tear, forget and fail writes."""

import contextlib
import errno
import os
import sys
from collections.abc import Sequence
from typing import NamedTuple

from kbroker.system import seams
from kbroker.system.posix import fcntl
from kbroker.system.threads import Threads

TEMPORARY_SUFFIX = ".tmp"
OUT_OF_DESCRIPTORS = errno.EMFILE, errno.ENFILE
# Errors that do not mean a failing disk. They end once space or descriptors are freed.
SHORTAGES = errno.ENOSPC, errno.EDQUOT, *OUT_OF_DESCRIPTORS

# How a file system says that it does not offer a kind of sync.
_NOT_OFFERED = errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.EINVAL
_WRITE_AND_SYNC = getattr(os, "RWF_DSYNC", 0)
# A reader that catches up from the disk gets this much a turn, so that live readers wait less.
_COLD_SEND_BYTES = 64 * 1024


class File:
    """An open file. It closes when the last reference is dropped, so a reference keeps it open."""

    def __init__(self, descriptor: int, path: str) -> None:
        self.descriptor = descriptor
        self.path = path
        self.last_loaded = range(0)

    def __del__(self) -> None:
        self.close()

    def close(self) -> None:
        descriptor, self.descriptor = self.descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)

    def size(self) -> int:
        return os.fstat(self.descriptor).st_size

    def read(self, position: int, size: int) -> bytes:
        """Returns fewer bytes only at the end of the file."""
        return os.pread(self.descriptor, size, position)

    def is_cached(self, position: int) -> bool:
        """Whether a read there would not wait for the disk. True where the system cannot say."""
        try:
            os.preadv(self.descriptor, [bytearray(1)], position, os.RWF_NOWAIT)
        except (OSError, AttributeError) as error:
            return not isinstance(error, BlockingIOError)
        return True

    def load(self, position: int, size: int) -> None:
        """Reads a range into the page cache, without a copy. The real read reports any error."""
        self.last_loaded = range(position, position + size)
        with contextlib.suppress(OSError), open(os.devnull, "wb", buffering=0) as nowhere:
            os.sendfile(nowhere.fileno(), self.descriptor, position, size)

    def write(self, position: int, data: bytes | bytearray | memoryview) -> None:
        written = os.pwrite(self.descriptor, data, position)
        while written < len(data):
            written += os.pwrite(self.descriptor, data[written:], position + written)

    def write_synced(self, position: int, data: bytes | bytearray) -> None:
        """Writes and syncs, on Linux with one call. The file must have no other unsynced write."""
        if not _WRITE_AND_SYNC:
            self.write(position, data)
            self.sync()
            return
        written = os.pwritev(self.descriptor, [data], position, _WRITE_AND_SYNC)
        if written < len(data):
            self.write_synced(position + written, data[written:])

    def truncate(self, size: int) -> None:
        os.ftruncate(self.descriptor, size)

    def sync(self) -> None:
        if sys.platform == "darwin":
            _full_sync(self.descriptor)
            return
        try:
            os.fdatasync(self.descriptor)
        except OSError:
            # Linux keeps the pages that it failed to write, marked as clean. Dropping them makes
            # the next recovery read what the disk really has.
            with contextlib.suppress(OSError):
                os.posix_fadvise(self.descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
            raise

    def try_lock(self) -> bool:
        """The lock ends when the file closes, however the process does."""
        try:
            fcntl.flock(self.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def unlock(self) -> None:
        """Closing is not enough while a forked child has a copy of the descriptor."""
        fcntl.flock(self.descriptor, fcntl.LOCK_UN)


def _full_sync(descriptor: int) -> None:
    if sys.platform == "darwin":  # There, fsync stops at the drive's cache.
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in _NOT_OFFERED:
                raise
    os.fsync(descriptor)


class FileRegion:
    """Bytes that go from a file to a socket without passing through Python."""

    __slots__ = ("file", "position", "size")

    def __init__(self, file: File, position: int, size: int) -> None:
        self.file = file
        self.position = position
        self.size = size

    def __len__(self) -> int:
        return self.size

    def take(self, size: int) -> bytes:
        """Reads the next bytes, for a connection that must encrypt them."""
        data = self.file.read(self.position, min(size, self.size))
        self._advance(len(data))
        return data

    def send_to(self, socket_descriptor: int) -> int:
        """Sends what the socket takes, and shrinks by as much."""
        is_cold = self.position in self.file.last_loaded
        size = min(self.size, _COLD_SEND_BYTES) if is_cold else self.size
        sent = seams.sendfile(socket_descriptor, self.file.descriptor, self.position, size)
        self._advance(sent)
        return sent

    def _advance(self, size: int) -> None:
        if not size:
            raise OSError(f"{self.file.path} ends before position {self.position}")
        self.position += size
        self.size -= size


class DiskSpace(NamedTuple):
    total_bytes: int
    usable_bytes: int


class Disk:
    file_type = File
    syncs = True

    def __init__(self) -> None:
        self.threads = Threads()

    def open(self, path: str, *, create: bool = False) -> File:
        return self.file_type(os.open(path, os.O_RDWR | (os.O_CREAT if create else 0), 0o666), path)

    def size(self, path: str) -> int:
        return os.stat(path).st_size

    def modified_ms(self, path: str) -> int:
        return os.stat(path).st_mtime_ns // 1_000_000

    def exists(self, path: str) -> bool:
        return os.path.exists(path)

    def names_in(self, folder: str) -> list[str]:
        return sorted(os.listdir(folder))

    def space(self, folder: str) -> DiskSpace:
        stats = os.statvfs(folder)
        return DiskSpace(stats.f_blocks * stats.f_frsize, stats.f_bavail * stats.f_frsize)

    def make_folder(self, path: str) -> None:
        os.mkdir(path)

    def make_private(self, folder: str) -> None:
        with contextlib.suppress(OSError):  # It may be another user's, or the disk has no modes.
            os.chmod(folder, 0o700)

    def rename(self, source: str, target: str) -> None:
        os.rename(source, target)

    def remove(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)

    def remove_empty_folder(self, path: str) -> None:
        os.rmdir(path)

    def sync_folder(self, path: str) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            _full_sync(descriptor)
        except OSError as error:
            # Some network and shared folders cannot sync a folder, so there is no more to do.
            if error.errno not in _NOT_OFFERED:
                raise
        finally:
            os.close(descriptor)

    def sync_file_system(self, folder: str) -> int | None:
        """Syncs all of the folder's file system and returns its device, or None if it cannot."""
        if sys.platform != "linux":
            return None
        try:
            from kbroker.system import linux_sync  # Few starts need ctypes, and Python may lack it.

            return linux_sync.sync_file_system(folder)
        except (OSError, ImportError):
            return None

    def confirm_sync(self, device: int, files: Sequence[str], folders: Sequence[str]) -> None:
        """After `sync_file_system`, this stands for a sync of each, and raises as that would."""
        from kbroker.system import linux_sync

        for path in files:
            linux_sync.confirm_sync(path, device, self.sync)
        for path in folders:
            linux_sync.confirm_sync(path, device, self.sync_folder)

    # The operations below are built from those above.

    def read(self, path: str) -> bytes | None:
        """A whole file, or None if there is none."""
        try:
            file = self.open(path)
        except FileNotFoundError:
            return None
        with contextlib.closing(file):
            return file.read(0, file.size())

    def sync(self, path: str) -> None:
        with contextlib.closing(self.open(path)) as file:
            file.sync()

    def replace(self, path: str, data: bytes, writer: str = "") -> None:
        """After a power cut the file has its old content or the new; once this returns, the new.
        Processes that may replace it at once each give a `writer` of their own."""
        temporary = path + writer + TEMPORARY_SUFFIX
        with contextlib.closing(self.open(temporary, create=True)) as file:
            file.truncate(0)
            file.write(0, data)
            file.sync()
        self.rename(temporary, path)
        self.sync_folder(os.path.dirname(path))

    def ensure_folder(self, path: str) -> None:
        """Makes a folder and its parents, durably."""
        if not self.exists(path):
            parent = os.path.dirname(path)
            self.ensure_folder(parent)
            with contextlib.suppress(FileExistsError):
                self.make_folder(path)
            self.sync_folder(parent)

    def remove_folder(self, path: str) -> None:
        """Removes a folder of plain files."""
        for name in self.names_in(path):
            self.remove(os.path.join(path, name))
        self.remove_empty_folder(path)
