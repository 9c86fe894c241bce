"""Keeps copies of bytes removed from a segment, because damage can look like a torn write."""

import os
from contextlib import closing

from kbroker.log import file_names
from kbroker.system import seams
from kbroker.system.disk import Disk

_CHUNK_BYTES = 4 * 1024 * 1024


def copy_path(path: str, start: int) -> str:
    return f"{path}.{start}-{seams.random_bytes(4).hex()}{file_names.REMOVED}"


def keep_copy(disk: Disk, path: str, start: int, end: int) -> str:
    """Returns the copy's path, once it is durable."""
    target = copy_path(path, start)
    try:
        with closing(disk.open(path)) as source, closing(disk.open(target, create=True)) as copy:
            for at in range(start, end, _CHUNK_BYTES):
                copy.write(at - start, source.read(at, min(_CHUNK_BYTES, end - at)))
            copy.sync()
    except OSError:
        disk.remove(target)
        raise
    disk.sync_folder(os.path.dirname(path))
    return target
