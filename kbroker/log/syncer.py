"""Group commit: one sync per dirty file covers every write made before it began."""

import os
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from kbroker.log import file_names
from kbroker.log.log import Log
from kbroker.observe.metrics import DurationHistogram
from kbroker.system import seams
from kbroker.system.descriptors import descriptors_for_logs, share_of_one_broker
from kbroker.system.disk import Disk, File
from kbroker.system.scheduler import Scheduler

MAX_SYNCS_IN_FLIGHT = 64
# A sync holds this many of its newest segments open. Its thread opens any other file in turn.
_MAX_HELD_SEGMENTS = 2
_MAX_STARTING_S = 0.001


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
                done = partial(self._scheduler.run, self._finish, syncer, seams.perf_counter())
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
    writes caused, and the other would report success."""

    _log: Log
    synced_offset: int
    _queue: SyncQueue
    _on_progress: Callable[[], None]
    _on_failure: Callable[[Exception], object]
    _on_stopped: Callable[[], None]  # Called when the sync that outlasted `stop` ends.

    def __post_init__(self) -> None:
        self.is_running = False
        self.failure: Exception | None = None
        self._wanted_offset = self.synced_offset
        self._covered_offset = self.synced_offset
        self._is_busy = False
        self._is_stopped = False
        # The newest segment whose name is known to be durable in the folder.
        self._listed_segment: int | None = None

    def request(self, offset: int) -> None:
        """Ensures that `synced_offset` reaches `offset`."""
        if offset > self._wanted_offset:
            self._wanted_offset = offset
            if not self._is_busy:
                self._is_busy = True
                self._queue.add(self)

    def stop(self) -> None:
        self._is_stopped = True

    def begin(self) -> Callable[[], None] | None:
        if self._is_stopped:
            return None
        log = self._log
        self._covered_offset = log.end_offset
        paths = [segment.path for segment in log.segments_from(self.synced_offset)]
        try:
            files: list[File | str] = [
                *paths[:-_MAX_HELD_SEGMENTS],
                *map(log.files.get, paths[-_MAX_HELD_SEGMENTS:]),
            ]
        except OSError as error:
            self.finish(error)
            return None
        folders = []
        if self._listed_segment != log.segments[-1].base_offset:
            folders.append(log.folder)
            if self._listed_segment is None:
                files.append(log.path_of(file_names.TOPIC_ID))
                folders.append(os.path.dirname(log.folder))
            self._listed_segment = log.segments[-1].base_offset
        self.is_running = True
        return partial(_sync, log.files.disk, files, folders)

    def finish(self, error: Exception | None) -> None:
        self.is_running = False
        if error:
            # The kernel may have dropped the dirty pages; a retry would succeed and mean nothing.
            self.stop()
            self.failure = error
            self._on_failure(error)
        if self._is_stopped:
            self._on_stopped()
            return
        self.synced_offset = self._covered_offset
        self._is_busy = self._wanted_offset > self.synced_offset
        if self._is_busy:
            self._queue.add(self)
        else:
            self._wanted_offset = self.synced_offset
        self._on_progress()


def _sync(disk: Disk, files: list[File | str], folders: list[str]) -> None:
    for file in files:
        if isinstance(file, str):
            disk.sync(file)
        else:
            file.sync()
    for folder in folders:
        disk.sync_folder(folder)
