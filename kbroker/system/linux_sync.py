"""Linux's `syncfs`, which writes out thousands of small files ten times as fast as a sync each."""

import ctypes
import os
from collections.abc import Callable
from contextlib import suppress

# ext4, XFS and Btrfs. On others, such as FUSE, `syncfs` can promise less than `fsync`.
_TRUSTED_TYPES = 0xEF53, 0x58465342, 0x9123683E
_STATFS_WORDS = 32  # Room for a `struct statfs`, which begins with the type.
_WAIT_BEFORE = 1  # `SYNC_FILE_RANGE_WAIT_BEFORE`
_WHOLE_FILE = ctypes.c_int64(0), ctypes.c_int64(0)

_libc = ctypes.CDLL(None, use_errno=True)


def sync_file_system(folder: str) -> int | None:
    """Returns the device if all that was written to the folder's file system is on disk."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        stats = (ctypes.c_ulong * _STATFS_WORDS)()
        if _libc.fstatfs(descriptor, stats) or stats[0] not in _TRUSTED_TYPES:
            return None
        if _libc.syncfs(descriptor):
            return None  # The failure may be another program's. A sync of each file will tell.
        os.fsync(descriptor)  # The last metadata is written after `syncfs` flushes the drive.
        return os.fstat(descriptor).st_dev
    finally:
        os.close(descriptor)


def confirm_sync(path: str, device: int, sync: Callable[[str], None]) -> None:
    """Raises the error of an earlier write to the file or folder, as its own sync would.
    `syncfs` misses one that another process has been told of."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if os.fstat(descriptor).st_dev != device:
            sync(path)  # A link or a mount leads elsewhere.
        elif _libc.sync_file_range(descriptor, *_WHOLE_FILE, _WAIT_BEFORE):
            number = ctypes.get_errno()
            with suppress(OSError):  # As in `File.sync`.
                os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
            raise OSError(number, os.strerror(number), path)
    finally:
        os.close(descriptor)
