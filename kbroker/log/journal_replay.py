"""Writes one log's journal entries back into its segments, before the log's own recovery."""

import os
from collections.abc import Iterable
from contextlib import closing
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from kbroker.log import file_names
from kbroker.log.segment import sync_batches
from kbroker.log.topic_id_file import read_topic_id, write_topic_id
from kbroker.system.disk import Disk


class JournalEntry(NamedTuple):
    base_offset: int  # The segment's.
    position: int
    end_offset: int
    batches: memoryview
    # The last frame of a file may have been read from the page cache, though its sync never ended.
    is_synced: bool


class ReplayResult(NamedTuple):
    stored_offset: int = 0  # The entries up to it were not needed.
    safe_offset: int = 0
    restored_bytes: int = 0
    is_whole: bool = True  # False if the log does not reach the place of an entry.


def replay(disk: Disk, folder: str, topic_id: bytes, entries: list[JournalEntry]) -> ReplayResult:
    """Blocks, and syncs nothing. It writes even the bytes that seem to be there, because the page
    cache may still show what a failed sync gave up on."""
    try:
        listing, has_folder = disk.names_in(folder), True
    except FileNotFoundError:
        listing, has_folder = [], False
    owner = read_topic_id(disk, folder) if has_folder else None
    if owner not in (topic_id, None):
        return ReplayResult(stored_offset=entries[-1].end_offset)
    stored_offset = _stored_offset(disk, folder, listing)
    bases = file_names.offsets_in(listing, file_names.LOG)
    needed = (entry for entry in entries if entry.end_offset > stored_offset)
    safe_offset = restored_bytes = 0
    for base_offset, group in groupby(needed, attrgetter("base_offset")):
        runs = _runs_of(group)
        if base_offset not in bases:
            # Recovery checks that a segment begins where the one before it ends.
            if runs[0][0] or (base_offset and not (bases and bases[0] < base_offset)):
                return ReplayResult(stored_offset, 0, restored_bytes, is_whole=False)
            if not has_folder:
                disk.make_folder(folder)
            has_folder, bases = True, sorted([*bases, base_offset])
        if owner is None:
            write_topic_id(disk, folder, owner := topic_id)
        path = file_names.numbered(folder, base_offset, file_names.LOG)
        with closing(disk.open(path, create=True)) as file:
            for position, batches in runs:
                if file.read(position, len(batches)) != batches:
                    if file.size() < position:
                        return ReplayResult(stored_offset, 0, restored_bytes, is_whole=False)
                    restored_bytes += len(batches)
                file.write(position, memoryview(batches))
    for entry in reversed(entries):
        if entry.is_synced:
            safe_offset = entry.end_offset
            break
    return ReplayResult(stored_offset, safe_offset, restored_bytes)


def sync_log(disk: Disk, folder: str) -> None:
    """Blocks. Syncs all that a log's entries stand in for. No other sync of it may be running."""
    if not disk.exists(folder):
        return
    listing = disk.names_in(folder)
    bases = file_names.offsets_in(listing, file_names.LOG)
    stored_offset = _stored_offset(disk, folder, listing)
    first = max((base for base in bases if base <= stored_offset), default=0)
    paths = [file_names.numbered(folder, base, file_names.LOG) for base in bases if base >= first]
    if file_names.TOPIC_ID in listing:
        paths.append(os.path.join(folder, file_names.TOPIC_ID))
    for path in paths:
        with closing(disk.open(path)) as file:
            sync_batches(file)
    disk.sync_folder(folder)
    disk.sync_folder(os.path.dirname(folder))


def _stored_offset(disk: Disk, folder: str, listing: list[str]) -> int:
    """Returns the recovery point. It is the barrier of compaction and retention, which change
    only what lies below it. Their own files stand in for the snapshots if those are lost."""
    offsets = file_names.offsets_in(listing, file_names.SNAPSHOT)
    if file_names.START_OFFSET in listing:
        offsets.append(_offset_in(disk, folder, file_names.START_OFFSET))
    if file_names.CLEAN_OFFSET in listing:
        clean_offset = _offset_in(disk, folder, file_names.CLEAN_OFFSET)
        # As in recovery, one that lies past the closed segments is damaged.
        if clean_offset <= max(file_names.offsets_in(listing, file_names.LOG), default=0):
            offsets.append(clean_offset)
    return max(offsets, default=0)


def _offset_in(disk: Disk, folder: str, name: str) -> int:
    content = (disk.read(os.path.join(folder, name)) or b"").strip()[:20]
    return int(content) if content.isdigit() else 0


def _runs_of(entries: Iterable[JournalEntry]) -> list[tuple[int, bytearray]]:
    """Joins the entries that follow each other in one segment, so that one write stores them."""
    runs: list[tuple[int, bytearray]] = []
    end = -1
    for entry in entries:
        if entry.position != end:
            runs.append((entry.position, bytearray()))
        runs[-1][1].extend(entry.batches)
        end = entry.position + len(entry.batches)
    return runs
