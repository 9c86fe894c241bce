"""Makes a log's writes safe: through the journal, or with a sync of the log's own files."""

import asyncio
import os
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from kbroker.log import file_names
from kbroker.log.journal import Journal, Parts
from kbroker.log.journal_format import ENTRY, encode_key
from kbroker.log.log import Log
from kbroker.observe.metrics import DurationHistogram
from kbroker.system import seams
from kbroker.system.descriptors import descriptors_for_logs, share_of_one_broker
from kbroker.system.disk import Disk, File
from kbroker.system.group_sync import SyncTargets
from kbroker.system.scheduler import Scheduler, resolve

MAX_SYNCS_IN_FLIGHT = 64
# A sync holds this many of its newest segments open. Its thread opens any other file in turn.
_MAX_HELD_SEGMENTS = 2
_MAX_STARTING_S = 0.001
# Writing more than this a second time costs more than a sync of the log's own file. It is above
# the five batches of 16 KiB that a Java producer can have in flight for one partition.
MAX_ENTRY_BYTES = 128 * 1024
# The journal saves no sync while one log has all the traffic, so it takes only its small batches.
_SMALL_BATCH_BYTES, _MAX_STREAK_BYTES = 8 * 1024, 256 * 1024


class SyncQueue:
    """Starts the syncs of all logs, after the writes of the current turn of the loop."""

    def __init__(self, disk: Disk, scheduler: Scheduler) -> None:
        self.durations = DurationHistogram()
        self._threads = disk.threads
        self._scheduler = scheduler
        self._queue: deque[Syncer] = deque()
        self._in_flight = 0
        self._process_descriptors = descriptors_for_logs() // 2
        self._start_is_scheduled = False

    def add(self, syncer: "Syncer") -> None:
        self._queue.append(syncer)
        self._schedule_start()

    def _schedule_start(self) -> None:
        if not self._start_is_scheduled:
            self._start_is_scheduled = True
            self._scheduler.call_soon(self._start)

    def _start(self) -> None:
        self._start_is_scheduled = False
        deadline_s = seams.perf_counter() + _MAX_STARTING_S
        descriptors = share_of_one_broker(self._process_descriptors)
        most = min(MAX_SYNCS_IN_FLIGHT, descriptors // _MAX_HELD_SEGMENTS) or 1
        while self._queue and self._in_flight < most:
            syncer = self._queue.popleft()
            if job := syncer.begin():
                self._in_flight += 1
                run = self._scheduler.run_and_settle
                done = partial(run, self._finish, syncer, seams.perf_counter())
                self._threads.submit(job, done)
            if self._queue and seams.perf_counter() >= deadline_s:
                self._schedule_start()
                return

    def _finish(self, syncer: "Syncer", began_s: float, error: Exception | None) -> None:
        self.durations.add(seams.perf_counter() - began_s)
        self._in_flight -= 1
        syncer.finish(error)
        if self._queue:
            self._schedule_start()


@dataclass(eq=False, repr=False)
class Syncer:
    """Runs one sync of a log at a time. With two, one could see an error that the other's
    writes caused, and the other would report success.

    Below `synced_offset` the segments are on disk. Below `safe_offset`, they or the journal are.
    """

    _log: Log
    synced_offset: int
    _queue: SyncQueue
    _journal: Journal
    _on_progress: Callable[[], None]
    _on_failure: Callable[[Exception], object]
    _on_stopped: Callable[[], None]  # Called when the sync that outlasted `stop` ends.

    def __post_init__(self) -> None:
        self.folder = self._log.folder
        self.safe_offset = self.synced_offset
        self.is_running = self.is_committing = False
        self.failure: Exception | None = None
        self._wanted_offset = self.synced_offset
        self._covered_offset = self.synced_offset
        self._is_busy = False
        self._is_stopped = False
        # The newest segment whose name is known to be durable in the folder.
        self._listed_segment: int | None = None
        self._awaiting_sync: asyncio.Future[None] | None = None
        self._key = b""
        # The batches that wait for a commit, their place in a segment, and their offsets.
        self._entry = bytearray()
        self._entry_segment = self._entry_position = self._entry_start = self._entry_end = 0
        self._is_queued = False
        self._committing_offset = 0

    def add(self, batch: memoryview, base_offset: int) -> None:
        """Ensures that `safe_offset` reaches the end of the batches that were just appended."""
        log, journal, entry, size = self._log, self._journal, self._entry, len(batch)
        segment = log.segments[-1]
        if (size >= _SMALL_BATCH_BYTES and self._is_streaming(size)) or size > segment.size:
            self._sync_instead()
            return
        if not journal.is_ready or journal.room < size or len(entry) + size > MAX_ENTRY_BYTES:
            self._sync_instead()
            if not journal.is_ready:
                journal.ask_for_room()
            return
        if not (
            entry and self._entry_end == base_offset and self._entry_segment == segment.base_offset
        ):
            if entry:
                self._drop_entry()
            self._entry_segment, self._entry_position = segment.base_offset, segment.size - size
            self._entry_start = base_offset
            if not self._is_queued:
                self._is_queued = True
                journal.add(self)
        self._entry += batch
        self._entry_end = log.end_offset
        journal.room -= size

    def take_entry(self, parts: Parts, room: int, needed: dict[str, int]) -> int:
        entry = self._entry
        if self._entry_start > self.safe_offset or not entry:
            # An entry vouches for all bytes before it, so it waits for their sync.
            self._is_queued = False
            self.request(self._entry_start)
            return 0
        key = self._key or self.enrol()
        size = ENTRY.size + len(key) + len(entry)
        if size <= room:
            end_offset = needed[self.folder] = self._committing_offset = self._entry_end
            place = self._entry_segment, self._entry_position, end_offset
            parts += ENTRY.pack(*place, len(key), len(entry)), key, entry
            self._drop_entry()
            self._is_queued, self.is_committing = False, True
        return size

    def skip_journal(self) -> None:
        self._is_queued = False
        self._sync_instead()

    def end_commit(self, error: Exception | None) -> None:
        self.is_committing = False
        if error:
            self._fail(error)
        if self._is_stopped:
            self._on_stopped()
        elif self._committing_offset > self.safe_offset:
            self.safe_offset = self._committing_offset
            self._on_progress()

    def enrol(self) -> bytes:
        """Takes charge of the folder's entries in the journal. Returns their key."""
        self._journal.writers[self.folder] = self
        self._key = encode_key(self._log.topic_id, os.path.basename(self.folder))
        return self._key

    async def until_synced(self, offset: int) -> None:
        self.request(offset := min(offset, self._log.end_offset))
        while self.synced_offset < offset and not self._is_stopped:
            if not self._awaiting_sync or self._awaiting_sync.done():
                self._awaiting_sync = asyncio.get_running_loop().create_future()
            await self._awaiting_sync

    def request(self, offset: int) -> None:
        """Ensures that `synced_offset` reaches `offset`."""
        if offset > self._wanted_offset:
            self._wanted_offset = offset
            if not self._is_busy:
                self._is_busy = True
                self._queue.add(self)

    def stop(self) -> None:
        self._is_stopped = True
        self._drop_entry()
        if self._awaiting_sync:
            resolve(self._awaiting_sync, None)

    def begin(self) -> Callable[[], None] | None:
        if self._is_stopped:
            return None
        log = self._log
        paths = self._cover()
        try:
            files: list[File | str] = [
                *paths[:-_MAX_HELD_SEGMENTS],
                *map(log.files.get, paths[-_MAX_HELD_SEGMENTS:]),
            ]
        except OSError as error:
            self.finish(error)
            return None
        others, folders = self._cover_names()
        self.is_running = True
        return partial(_sync, log.files.disk, [*files, *others], folders)

    def begin_shared(self) -> SyncTargets | None:
        """Unless it has a sync of its own or needs none, the caller syncs and calls `finish`."""
        if self._is_stopped or self._is_busy or self.synced_offset >= self._log.end_offset:
            return None
        self._is_busy = self.is_running = True
        others, folders = self._cover_names()
        return SyncTargets([*self._cover(), *others], folders)

    def _cover(self) -> list[str]:
        self._covered_offset = self._log.end_offset
        return [segment.path for segment in self._log.segments_from(self.synced_offset)]

    def _cover_names(self) -> SyncTargets:
        log, listed = self._log, self._listed_segment
        self._listed_segment = log.segments[-1].base_offset
        if listed is None:
            folders = log.folder, os.path.dirname(log.folder)
            return SyncTargets([log.path_of(file_names.TOPIC_ID)], folders)
        return SyncTargets(folders=() if listed == self._listed_segment else [log.folder])

    def finish(self, error: Exception | None) -> None:
        self.is_running = False
        if error:
            self._fail(error)
        if self._is_stopped:
            self._on_stopped()
            return
        self.synced_offset = self._covered_offset
        self.safe_offset = max(self.safe_offset, self.synced_offset)
        if self._key:
            self._journal.files.release(self.folder, self.synced_offset)
        if self._awaiting_sync:
            resolve(self._awaiting_sync, None)
        if self._entry and self._entry_end <= self.synced_offset:
            self._drop_entry()
        elif self._entry and not self._is_queued:
            self._is_queued = True
            self._journal.add(self)
        self._is_busy = self._wanted_offset > self.synced_offset
        if self._is_busy:
            self._queue.add(self)
        else:
            self._wanted_offset = self.synced_offset
        self._on_progress()

    def _fail(self, error: Exception) -> None:
        """The kernel may have dropped the dirty pages; a retry would succeed and mean nothing."""
        self.stop()
        self.failure = error
        self._on_failure(error)

    def _sync_instead(self) -> None:
        if self._entry:
            self._drop_entry()
        self.request(self._log.end_offset)

    def _is_streaming(self, size: int) -> bool:
        journal = self._journal
        if journal.streak_writer is not self:
            journal.streak_writer, journal.streak_bytes = self, 0
        journal.streak_bytes += size
        return size > MAX_ENTRY_BYTES or journal.streak_bytes > _MAX_STREAK_BYTES

    def _drop_entry(self) -> None:
        self._journal.room += len(self._entry)
        self._entry = bytearray()


def _sync(disk: Disk, files: list[File | str], folders: Sequence[str]) -> None:
    for file in files:
        if isinstance(file, str):
            disk.sync(file)
        else:
            file.sync()
    for folder in folders:
        disk.sync_folder(folder)
