"""Truncates a follower's log where it diverges from its leader's (KIP-101).

The new end becomes the recovery point first, so a crash leaves a longer log, never a damaged one.
The file is truncated in place: the removed batches were not committed, so only a follower can still
be sent them, and a follower checks each batch's CRC, offset and epoch.
"""

import os
from contextlib import closing
from functools import partial

from kbroker.log import file_names
from kbroker.log.checkpoint import RecoveryCheckpoint, latest_snapshot
from kbroker.log.log import Log
from kbroker.log.producer_snapshot import encode_snapshot
from kbroker.log.segment import Segment, sync_batches
from kbroker.system.disk import Disk
from kbroker.system.steps import Steps, on_thread, paced


def can_truncate(log: Log, offset: int) -> Steps[bool]:
    """Committed records may be compacted, and then cannot be truncated. They diverge only after an
    unclean election, and the follower must then copy the whole log again."""
    if offset < max(log.start_offset, log.clean_offset, log.marks.compacted_below) or not offset:
        return False
    segment = log.segments_from(offset)[0]
    yield from segment.indexing(offset - 1)
    before = next(segment.walk_from_offset(offset - 1), None)
    return offset == segment.base_offset or bool(before and before[1].last_offset == offset - 1)


async def truncate(log: Log, offset: int) -> None:
    """Nothing else may use the log meanwhile or afterwards: recover a new one from its folder."""
    await paced(_truncating(log, offset), log.files.disk.threads)


def _truncating(log: Log, offset: int) -> Steps[None]:
    disk = log.files.disk
    last, *dropped = log.segments_from(offset)
    yield from last.indexing(offset)
    position = last.position_of(offset)
    snapshots = file_names.offsets_in(disk.names_in(log.folder), file_names.SNAPSHOT)
    known_from, producers = yield from latest_snapshot(log, [n for n in snapshots if n <= offset])
    if known_from > log.segment_with(known_from).base_offset:
        yield from log.segment_with(known_from).indexing(known_from)
    for segment, at, header in log.walk(known_from):
        if header.base_offset >= offset:
            break
        producers.replay(header, partial(segment.read, at, header.size))
        yield None
    last.index.save()
    log.epochs.drop_from(offset)
    unsynced = [s for s in log.segments_from(known_from) if s.base_offset <= offset]
    snapshot = yield from encode_snapshot(producers)
    checkpoint = RecoveryCheckpoint(
        log.folder,
        offset,
        log.start_offset,
        [path for segment in unsynced for path in segment.index_paths],
        log.epochs.encode(),
        snapshot,
        min(log.gaps_below, offset),
    )
    later = [log.snapshot_path(each) for each in snapshots if each > offset]
    yield from log.files.forget_folders({log.folder})
    yield from on_thread(partial(_sync_segments, log, unsynced))
    yield from on_thread(partial(_truncate_files, disk, checkpoint, later, last, position, dropped))


def _sync_segments(log: Log, segments: list[Segment]) -> None:
    """Blocks. Syncs their names too, or a power cut could keep the recovery point without them."""
    disk = log.files.disk
    for path in *(segment.path for segment in segments), log.path_of(file_names.TOPIC_ID):
        with closing(disk.open(path)) as file:
            sync_batches(file)
    disk.sync_folder(log.folder)
    disk.sync_folder(os.path.dirname(log.folder))


def _truncate_files(
    disk: Disk,
    checkpoint: RecoveryCheckpoint,
    later_snapshots: list[str],
    last: Segment,
    position: int,
    dropped: list[Segment],
) -> None:
    """Blocks."""
    for path in reversed(later_snapshots):
        disk.remove(path)
    checkpoint.store(disk)
    for segment in reversed(dropped):
        for path in reversed(segment.paths):
            disk.remove(path)
    disk.sync_folder(checkpoint.folder)
    with closing(disk.open(last.path)) as file:
        file.truncate(position)
        sync_batches(file)
