"""Makes a damaged partition whole again. Every sound batch keeps its offset."""

import os
from contextlib import closing
from itertools import pairwise

from kbroker.log import file_names
from kbroker.log.inspection import LogGap, LogInspector, mapped
from kbroker.log.removed_bytes import keep_copy
from kbroker.log.segment import MAX_RELATIVE_OFFSET
from kbroker.protocol.batch import BatchHeader, seal
from kbroker.system.disk import TEMPORARY_SUFFIX, Disk


def repair_front(disk: Disk, folder: LogInspector, hole: LogGap) -> None:
    """The log then starts at its first segment."""
    if not folder.bases:
        disk.replace(folder.segment_path(hole.end_offset), b"")
    disk.replace(os.path.join(folder.path, file_names.START_OFFSET), b"%d\n" % hole.end_offset)


def repair_segment(disk: Disk, folder: LogInspector, base: int) -> list[str]:
    """Empty batches stand in for what is lost. Returns the copies of the bytes that it took out.
    A crash leaves the old segment or the new one."""
    path, copies = folder.segment_path(base), []
    with mapped(path) as content, closing(disk.open(path + TEMPORARY_SUFFIX, create=True)) as new:
        new.truncate(0)
        size = epoch = 0
        for found in folder.scan(base, content):
            if isinstance(found, LogGap):
                if found.size:
                    copies.append(
                        keep_copy(disk, path, found.position, found.position + found.size)
                    )
                data = _fillers(found, epoch, folder.snapshots)
            else:
                position, header = found
                data, epoch = content[position : position + header.size], header.leader_epoch
            new.write(size, data)
            size += len(data)
        new.sync()
    for suffix in file_names.OFFSET_INDEX, file_names.TIME_INDEX:
        disk.remove(file_names.numbered(folder.path, base, suffix))
    disk.sync_folder(folder.path)
    disk.rename(path + TEMPORARY_SUFFIX, path)
    disk.sync_folder(folder.path)
    return copies


def _fillers(hole: LogGap, epoch: int, snapshots: list[int]) -> bytes:
    """None spans a snapshot's offset, where recovery expects a batch to begin."""
    edges = {
        *range(hole.offset, hole.end_offset, MAX_RELATIVE_OFFSET),
        *(offset for offset in snapshots if hole.offset < offset < hole.end_offset),
        hole.end_offset,
    }
    return b"".join(
        seal(BatchHeader(first, 0, epoch, last_offset_delta=end - first - 1), b"")
        for first, end in pairwise(sorted(edges))
    )
