"""Log recovery: opens a log as a crash or a clean shutdown left it.

Past the recovery point every batch is checked, and the first bad one marks a torn write: the log
is truncated there, and a copy of the removed bytes is kept.
Before the recovery point nothing is ever truncated, and damage is an error.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from kbroker.log import file_names
from kbroker.log.aborted_transactions import has_damaged_entry, rebuild_abort_indexes
from kbroker.log.checkpoint import latest_snapshot
from kbroker.log.compaction_marks import read_marks
from kbroker.log.errors import CorruptLogError
from kbroker.log.leader_epochs import LeaderEpochCache
from kbroker.log.log import Log
from kbroker.log.removed_bytes import copy_path, keep_copy
from kbroker.log.segment import MAX_RELATIVE_OFFSET, Segment, sync_batches
from kbroker.log.segment_swap import finish_interrupted_swap
from kbroker.log.topic_id_file import read_topic_id, write_topic_id
from kbroker.protocol.batch import BatchHeader
from kbroker.system.bulk import COSTLY_ITEMS, list_in_steps
from kbroker.system.disk import TEMPORARY_SUFFIX, Disk
from kbroker.system.steps import Steps, on_thread, unpaced

logger = logging.getLogger(__name__)


def recover(log: Log) -> int:
    """Runs `recovering` without pauses, for a caller that serves nobody meanwhile."""
    return unpaced(recovering(log))


def recovering(log: Log, *, has_topic_id: bool = False) -> Steps[int]:
    """Fills a new `Log`, which nothing else may see yet, from its folder. Returns the recovery
    point; what lies past it is kept but not yet synced."""
    disk = log.files.disk
    listing = yield from on_thread(partial(_remove_leftovers, disk, log.folder))
    snapshots = file_names.offsets_in(listing, file_names.SNAPSHOT)
    recovery_point = snapshots[-1] if snapshots else 0
    segments = (
        log.new_segment(base, disk.size(file_names.numbered(log.folder, base, file_names.LOG)))
        for base in file_names.offsets_in(listing, file_names.LOG)
    )
    log.segments = yield from list_in_steps(segments, COSTLY_ITEMS)
    was_checkpointed = snapshots or file_names.LEADER_EPOCHS in listing
    if log.segments and log.segments[0].base_offset and not was_checkpointed:
        # Retention needs a checkpoint, so it is the first segment's creation that was lost.
        yield from _drop_segments(log, log.segments[:])
    if not log.segments:
        if recovery_point:
            raise CorruptLogError(log.folder, 0, f"no segments, after {recovery_point} records")
        return 0
    if not has_topic_id and read_topic_id(disk, log.folder) is None:
        write_topic_id(disk, log.folder, log.topic_id)
    start_offset = _read_start_offset(log) if file_names.START_OFFSET in listing else 0
    while expired := log.detach_segments_below(start_offset):
        yield from on_thread(partial(_remove_expired, disk, log.folder, expired))
    log.gaps_below = (
        _read_offset(log, file_names.GAPS_BELOW) if file_names.GAPS_BELOW in listing else 0
    )
    # The log was synced up to there, which stands in for the snapshots if they are lost.
    compacted_below = _restore_clean_offset(log) if file_names.CLEAN_OFFSET in listing else 0
    recovery_point = max(recovery_point or log.gaps_below, compacted_below)
    log.end_offset = recovery_point
    unchecked = log.segments_from(recovery_point)
    position = yield from _index_trusted_part(log, unchecked[0], recovery_point)
    if recovery_point:
        yield from _restore_state(log, snapshots, unchecked[0], position)
    yield from _restore_abort_indexes(log, set(listing), recovery_point)
    yield from _check_tail(log, unchecked, position)
    log.gaps_below = min(log.gaps_below, log.end_offset)
    log.advance_start(min(log.end_offset, max(start_offset, log.segments[0].base_offset)))
    if log.clean_offset or file_names.COMPACTION_MARKS in listing:
        log.marks = read_marks(disk, log.folder, log.clean_offset, log.end_offset)
    return recovery_point


def _remove_leftovers(disk: Disk, folder: str) -> list[str]:
    """Blocks. Returns the names in the folder."""
    listing = disk.names_in(folder)
    if file_names.SWAP in listing:
        finish_interrupted_swap(disk, folder)
        listing = disk.names_in(folder)
    for name in listing:
        if name.endswith((TEMPORARY_SUFFIX, file_names.CLEANED)):
            disk.remove(os.path.join(folder, name))
    return listing


def _remove_expired(disk: Disk, folder: str, paths: list[str]) -> None:
    """Blocks."""
    disk.sync_folder(folder)  # A killed process may have left the start offset unsynced.
    for path in paths:
        disk.remove(path)


def _restore_clean_offset(log: Log) -> int:
    """Returns where the compacted segments end. They were synced, so even if the snapshots are
    lost, their gaps are not torn writes."""
    # If this one is lost or damaged, the log is merely compacted again from its start.
    clean_offset = _read_offset(log, file_names.CLEAN_OFFSET)
    if not 0 < clean_offset <= log.segments[-1].base_offset:
        return 0
    log.clean_offset = clean_offset
    return next(s.base_offset for s in log.segments if s.base_offset >= log.clean_offset)


def _read_offset(log: Log, name: str) -> int:
    content = (log.files.disk.read(log.path_of(name)) or b"").strip()[:20]
    return int(content) if content.isdigit() else 0


def _read_start_offset(log: Log) -> int:
    path = log.path_of(file_names.START_OFFSET)
    content = log.files.disk.read(path) or b"0"
    if not content.strip().isdigit():
        raise CorruptLogError(path, 0, "it should hold one number")
    return int(content)


def _index_trusted_part(log: Log, segment: Segment, recovery_point: int) -> Steps[int]:
    """Returns the position of the recovery point."""
    segment.load_index_below(recovery_point)
    position, reached = segment.partial_index.last_position, segment.base_offset
    batches = segment.walk(position)
    while reached < recovery_point:
        position, header = next(batches, (position, None))
        is_beyond = (
            header.base_offset >= recovery_point if header else segment is not log.segments[-1]
        )
        if is_beyond and recovery_point < log.gaps_below:
            break  # A repair left a gap across the recovery point.
        if header is None:
            problem = f"it ends there, but {recovery_point} was synced; see 'kbroker log verify'"
            raise CorruptLogError(segment.path, position, problem, reached)
        _index(segment, position, header)
        position, reached = position + header.size, header.last_offset + 1
        yield None
    return position


def _restore_state(log: Log, snapshots: list[int], last_segment: Segment, end: int) -> Steps[None]:
    """Restores producers and epochs at the recovery point, from the log if a file is damaged."""
    producers_from, log.producers = yield from latest_snapshot(log, snapshots)
    stored = log.files.disk.read(log.path_of(file_names.LEADER_EPOCHS)) or b""
    epochs = LeaderEpochCache.decode(stored, below_offset=log.end_offset)
    log.epochs = epochs or LeaderEpochCache()
    replay_from = producers_from if epochs else 0
    if replay_from == log.end_offset:
        return
    # The unchecked tail is hidden meanwhile, so that the walk cannot stumble on it.
    size, last_segment.size = last_segment.size, end
    for segment in log.segments_from(replay_from):
        if segment.base_offset < replay_from:
            yield from segment.indexing(replay_from)
        for position, header in segment.walk_from_offset(replay_from):
            yield None
            _replay_epoch(log, header)
            if header.base_offset >= producers_from:
                log.producers.replay(header, partial(segment.read, position, header.size))
        if segment is last_segment:
            break
    last_segment.size = size


def _restore_abort_indexes(log: Log, listing: set[str], recovery_point: int) -> Steps[None]:
    trusted = [segment for segment in log.segments if segment.base_offset < recovery_point]
    lost = [s for s in trusted if os.path.basename(s.aborts.path) not in listing]
    # A segment that ends at the recovery point counts: a power cut can undo a recovery's trim.
    unsettled = log.segments_from(recovery_point - 1)
    last = unsettled[0]
    if (
        last in trusted
        and last not in lost
        and (yield from has_damaged_entry(last, recovery_point))
    ):
        lost.append(last)
    if lost:
        yield from rebuild_abort_indexes(log, lost, recovery_point)
    for segment in unsettled:
        yield from segment.aborts.keep_below(recovery_point)
        yield None
    # Finding the last abort would mean reading each file. A reader that is behind will do that.
    log.last_abort_offset = recovery_point - 1


def _check_tail(log: Log, segments: list[Segment], position: int) -> Steps[None]:
    if segments[0].base_offset > log.end_offset:
        logger.warning("%s has nothing below offset %d", log.folder, segments[0].base_offset)
        log.end_offset = segments[0].base_offset
    for number, segment in enumerate(segments):
        if number:
            if not _may_follow(log, segment.base_offset, segment.base_offset):
                yield from _drop_segments(log, segments[number:])
                break
            segments[number - 1].index.seal()
            segments[number - 1].index.save()
            segment.load_index_below(segment.base_offset)
            position, log.end_offset = 0, segment.base_offset
        for header, batch in _intact_batches(log, segment, position):
            _index(segment, position, header)
            _replay_epoch(log, header)
            if header.producer_id >= 0:
                log.note_producer(segment, header, header.base_offset, batch)
                # All that is kept is synced before it is served.
                log.producers.forget_endings(header.base_offset + 1)
            position, log.end_offset = position + header.size, header.last_offset + 1
            yield None
        if position < segment.size:
            yield from _drop_segments(log, segments[number + 1 :])
            yield from _truncate_torn_write(log, segment, position)
            break
    if not log.segments[-1].size:
        log.segments[-1].create()


def _may_follow(log: Log, first_offset: int, last_offset: int) -> bool:
    """Whether those offsets can come next. Below `gaps_below`, a gap is not a torn write."""
    is_after_gap = log.end_offset < first_offset and last_offset < log.gaps_below
    return first_offset == log.end_offset or is_after_gap


def _intact_batches(
    log: Log, segment: Segment, position: int
) -> Iterator[tuple[BatchHeader, memoryview]]:
    """The caller moves the log's end past each batch."""
    with suppress(CorruptLogError):
        for _, header, batch in segment.checked_batches(position):
            # The CRC does not cover the base offset, so that is checked by itself.
            is_in_range = header.last_offset - segment.base_offset <= MAX_RELATIVE_OFFSET
            if not (is_in_range and _may_follow(log, header.base_offset, header.last_offset)):
                return
            yield header, batch


def _index(segment: Segment, position: int, header: BatchHeader) -> None:
    interval_bytes = segment.index_interval_bytes
    segment.partial_index.add(header.last_offset, header.max_timestamp, position, interval_bytes)


def _replay_epoch(log: Log, header: BatchHeader) -> None:
    if header.leader_epoch > log.epochs.latest:
        log.epochs.begin(header.leader_epoch, header.base_offset)


def _truncate_torn_write(log: Log, segment: Segment, position: int) -> Steps[None]:
    copy = yield from on_thread(
        partial(keep_copy, log.files.disk, segment.path, position, segment.size)
    )
    logger.warning(
        "cut %d bytes of a torn write from %s, at position %d, offset %d; they are kept in %s",
        *(segment.size - position, segment.path, position, log.end_offset, os.path.basename(copy)),
    )
    file = log.files.get(segment.path)
    yield from on_thread(partial(file.truncate, position))
    # Without a sync, a second power cut could bring back truncated batches behind new ones.
    yield from on_thread(partial(sync_batches, file))
    segment.size = position


def _drop_segments(log: Log, segments: list[Segment]) -> Steps[None]:
    for segment in reversed(segments):
        logger.warning("set %s aside, which follows a torn write", segment.path)
        log.segments.pop().forget_files()
        if segment.size:
            log.files.disk.rename(segment.path, copy_path(segment.path, 0))
        for path in reversed(segment.paths):
            log.files.disk.remove(path)
        yield None
    if segments:
        yield from on_thread(partial(log.files.disk.sync_folder, log.folder))
