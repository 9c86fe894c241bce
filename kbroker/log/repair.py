"""`kbroker log repair`: makes a damaged log readable. Every intact record keeps its offset."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import pairwise

from kbroker.log import file_names
from kbroker.log.inspection import Content, LogGap, LogInspector, ValidBatch, mapped
from kbroker.log.removed_bytes import keep_copy
from kbroker.log.segment import MAX_RELATIVE_OFFSET
from kbroker.protocol.batch import BatchHeader, seal
from kbroker.system.disk import TEMPORARY_SUFFIX, Disk


def repair_front(disk: Disk, folder: LogInspector, gap: LogGap) -> None:
    """Moves the log start offset to the first segment that is left."""
    if not folder.bases:
        disk.replace(folder.segment_path(gap.end_offset), b"")
    disk.replace(os.path.join(folder.path, file_names.START_OFFSET), b"%d\n" % gap.end_offset)


def repair_segment(disk: Disk, folder: LogInspector, base: int) -> list[str]:
    """Puts empty batches in place of lost ones. Returns the copies of the bytes that it removed.
    Follow with `drop_adjacent_empty_batches`."""
    path, copies = folder.segment_path(base), []

    def pieces(content: Content) -> Iterator[bytes]:
        epoch = 0
        for found in folder.scan(base, content):
            if isinstance(found, LogGap):
                if found.size:
                    copies.append(
                        keep_copy(disk, path, found.position, found.position + found.size)
                    )
                yield _fillers(found, epoch, folder.snapshots)
            else:
                position, header = found
                epoch = header.leader_epoch
                yield content[position : position + header.size]

    with mapped(path) as content:
        _rewrite(disk, folder, base, pieces(content))
    return copies


def drop_adjacent_empty_batches(disk: Disk, folder: LogInspector) -> None:
    """Of several empty batches in a row, at which kafka-go's reader panics, only the last stays.
    The others become a gap, as in the copy of a compacted log."""
    dropped: dict[int, set[int]] = {}  # Positions, by their segment's base offset.
    ranges = list(folder.gap_ranges)
    for (base, (position, first)), (_, (_, second)) in pairwise(_batches_in(folder)):
        if not (first.record_count or second.record_count):
            dropped.setdefault(base, set()).add(position)
            ranges.append((first.base_offset, second.last_offset + 1))
    if dropped:  # Without this list, `log verify` would take any later loss below for a gap too.
        listed = b"".join(b"%d %d\n" % each for each in ranges)
        disk.replace(os.path.join(folder.path, file_names.REPAIRED_GAPS), listed)
    if (gaps_below := max(end for _, end in ranges)) > folder.gaps_below:
        # Recovery takes the log below this offset as synced. Without a snapshot, it would also
        # trust the transaction indexes, which may be behind; missing ones are rebuilt.
        for base in folder.bases:
            disk.sync(folder.segment_path(base))
            if not folder.snapshots:
                disk.remove(file_names.numbered(folder.path, base, file_names.ABORT_INDEX))
        disk.sync_folder(folder.path)
        disk.replace(os.path.join(folder.path, file_names.GAPS_BELOW), b"%d\n" % gaps_below)
    for base, positions in dropped.items():
        with mapped(folder.segment_path(base)) as content:
            kept = (each for each in folder.scan(base, content) if each.position not in positions)
            _rewrite(disk, folder, base, (content[e.position : e.position + e.size] for e in kept))


def _batches_in(folder: LogInspector) -> Iterator[tuple[int, ValidBatch]]:
    for base in folder.bases:
        with mapped(folder.segment_path(base)) as content:
            for found in folder.scan(base, content):
                if isinstance(found, ValidBatch):
                    yield base, found


def _rewrite(disk: Disk, folder: LogInspector, base: int, pieces: Iterable[bytes]) -> None:
    """A crash leaves either the old segment or the new one."""
    path, size = folder.segment_path(base), 0
    with closing(disk.open(path + TEMPORARY_SUFFIX, create=True)) as new:
        new.truncate(0)
        for piece in pieces:
            new.write(size, piece)
            size += len(piece)
        new.sync()
    for suffix in file_names.OFFSET_INDEX, file_names.TIME_INDEX:
        disk.remove(file_names.numbered(folder.path, base, suffix))
    disk.sync_folder(folder.path)
    disk.rename(path + TEMPORARY_SUFFIX, path)
    disk.sync_folder(folder.path)


def _fillers(gap: LogGap, epoch: int, snapshots: list[int]) -> bytes:
    """No filler spans a snapshot's offset, where recovery expects a batch to begin."""
    edges = {
        *range(gap.offset, gap.end_offset, MAX_RELATIVE_OFFSET),
        *(offset for offset in snapshots if gap.offset < offset < gap.end_offset),
        gap.end_offset,
    }
    return b"".join(
        seal(BatchHeader(first, 0, epoch, last_offset_delta=end - first - 1), b"")
        for first, end in pairwise(sorted(edges))
    )
