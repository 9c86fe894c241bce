"""Swaps segments for their compacted copy, so that a crash leaves one or the other.

The copy is written under other names and synced. A marker file then commits to the swap, and
recovery finishes any swap whose marker it finds.
"""

import os
from collections.abc import Callable
from functools import partial

from kbroker.log import file_names
from kbroker.log.compaction_marks import CompactionMarks, write_marks
from kbroker.log.errors import CorruptLogError
from kbroker.log.log import Log
from kbroker.log.segment import Segment
from kbroker.system.disk import Disk, File


async def raise_marks(log: Log, marks: CompactionMarks) -> None:
    """The caller holds the log's maintenance lock."""
    if (marks := log.marks.raised_to(marks)) != log.marks:
        await log.files.disk.threads.run(partial(write_marks, log.files.disk, log.folder, marks))
        log.marks = marks


async def swap_in(
    log: Log, copy: Segment, old: list[Segment], end_offset: int, on_swapped: Callable[[], None]
) -> None:
    """The caller holds the log's maintenance lock. `on_swapped` is called before any reader can
    see the copy."""
    disk, base_offset = log.files.disk, copy.base_offset
    await disk.threads.run(partial(_commit, disk, log.folder, copy.paths, base_offset, end_offset))
    # Freeing a large file's blocks is slow, so its last holder must be a worker and not the loop.
    replaced = [disk.open(old[0].path)]
    for segment in (copy, *old):
        segment.forget_files()
    # Readers open files by path, so names and segments change together, with no await between.
    _rename_into_place(disk, log.folder, base_offset)
    first = log.segments.index(old[0])
    log.segments[first : first + len(old)] = [log.new_segment(base_offset, copy.size)]
    on_swapped()
    await disk.threads.run(partial(_clear_up, disk, log.folder, base_offset, end_offset, replaced))


def finish_interrupted_swap(disk: Disk, folder: str) -> None:
    path = os.path.join(folder, file_names.SWAP)
    marker = disk.read(path)
    if marker is None:
        return
    try:
        base_offset, end_offset = map(int, marker.split())
    except ValueError:
        raise CorruptLogError(path, 0, "it should hold two numbers") from None
    disk.sync_folder(folder)  # A killed process may have left the marker unsynced.
    _rename_into_place(disk, folder, base_offset)
    _clear_up(disk, folder, base_offset, end_offset, [])


def _commit(disk: Disk, folder: str, paths: list[str], base_offset: int, end_offset: int) -> None:
    for path in paths:
        disk.sync(path)
    disk.sync_folder(folder)
    disk.replace(os.path.join(folder, file_names.SWAP), b"%d %d\n" % (base_offset, end_offset))


def _rename_into_place(disk: Disk, folder: str, base_offset: int) -> None:
    for suffix in file_names.SEGMENT_FILES:
        path = file_names.numbered(folder, base_offset, suffix)
        if disk.exists(path + file_names.CLEANED):
            disk.rename(path + file_names.CLEANED, path)


def _clear_up(
    disk: Disk, folder: str, base_offset: int, end_offset: int, replaced: list[File]
) -> None:
    replaced.clear()
    listing = disk.names_in(folder)
    for suffix in file_names.SEGMENT_FILES:
        for offset in file_names.offsets_in(listing, suffix):
            if base_offset < offset < end_offset:
                disk.remove(file_names.numbered(folder, offset, suffix))
    disk.sync_folder(folder)
    disk.remove(os.path.join(folder, file_names.SWAP))
    # A marker that came back after a power cut would commit the next, unfinished copy.
    disk.sync_folder(folder)
