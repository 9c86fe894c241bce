"""Group commit across logs: one synced write to the journal covers the small appends of all."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Coroutine, Iterator
from functools import partial
from typing import Protocol

from kbroker.log.disk_reserve import DiskReserve
from kbroker.log.journal_files import JournalFile, JournalFiles
from kbroker.log.journal_format import BLOCK_BYTES, FRAME_HEADER_BYTES, encode_frame
from kbroker.observe.metrics import DurationHistogram
from kbroker.system import seams
from kbroker.system.scheduler import Pacer, Scheduler
from kbroker.system.steps import paced
from kbroker.system.threads import Threads

logger = logging.getLogger(__name__)

_MAX_QUEUED_BYTES = 16 * 1024 * 1024
# These bound the steps that begin and end a commit.
_MAX_FRAME_BYTES, _MAX_LOGS_PER_FRAME = 2 * 1024 * 1024, 256
# The first file has this share of the journal's size, and later ones grow to the second share.
_SMALLEST_SHARE, _LARGEST_SHARE = 64, 8
_RECLAIMING_SYNCS = 4  # More would delay the journal's own syncs.
_RETRY_MS = 10_000

Parts = list[bytes | bytearray]


class JournalWriter(Protocol):
    """One log's side of a commit."""

    folder: str
    synced_offset: int

    def take_entry(self, parts: Parts, room: int, needed: dict[str, int]) -> int:
        """Adds its entry to `parts` and `needed`, and returns its size, which is 0 if it has none.
        If the size is over `room`, it adds nothing."""

    def skip_journal(self) -> None:
        """Syncs its own file for what it has queued."""

    def end_commit(self, error: Exception | None) -> None: ...

    async def until_synced(self, offset: int) -> None:
        """Returns early if the log is offline."""

    @property
    def is_running(self) -> bool:
        """Whether a sync of its own is under way."""


class Journal:
    """Runs one commit at a time. While it has no room, logs sync their own files."""

    def __init__(
        self,
        files: JournalFiles,
        max_bytes: int,
        threads: Threads,
        scheduler: Scheduler,
        reserve: DiskReserve,
        durations: DurationHistogram,
    ) -> None:
        self.files = files
        self.writers: dict[str, JournalWriter] = {}  # The latest of each folder.
        self.is_ready = False
        self.room = _MAX_QUEUED_BYTES  # A writer takes from it what it queues, and gives it back.
        # The log with the latest appends of medium size, and how much it wrote with none between.
        self.streak_writer: object = None
        self.streak_bytes = 0
        self._max_bytes = max_bytes
        self._threads = threads
        self._scheduler = scheduler
        self._reserve = reserve
        self._durations = durations
        self._queue: deque[JournalWriter] = deque()
        self._is_busy = False  # A commit is scheduled or running.
        self._is_stopped = False
        self._wants_file = False
        self._retry_at_ms = 0.0
        self._running: set[Callable[[], Coroutine[None, None, None]]] = set()
        files.on_unneeded = self._on_unneeded

    def add(self, writer: JournalWriter) -> None:
        self._queue.append(writer)
        if not self._is_busy:
            self._is_busy = True
            self._scheduler.call_soon(self._commit)

    def ask_for_room(self) -> None:
        """Call when an append could have used the journal, which was not ready."""
        if self._max_bytes and not (self._wants_file and self._running):
            self._prepare_next_file()

    def start(self) -> None:
        """Call after the replay."""
        if self.files.all:
            self._run_once(self._tend_files)

    def stop(self) -> None:
        """Ends the background work. Commits go on while there is room."""
        self._is_stopped = True

    def _commit(self) -> None:
        file, queue = self.files.current or self._advance(), self._queue
        parts: Parts = []
        writers: list[JournalWriter] = []
        room = _room_in(file) if file else 0
        for _ in range(min(len(queue), _MAX_LOGS_PER_FRAME)):
            writer = queue.popleft()
            size = writer.take_entry(parts, room, file.needed if file else {})
            if size > room and not writers and file and file.position:
                file = self._advance()
                room = _room_in(file) if file else 0
                size = writer.take_entry(parts, room, file.needed if file else {})
            if size <= room:
                if size:
                    writers.append(writer)
                    room -= size
            elif writers:
                queue.appendleft(writer)
                break
            else:
                writer.skip_journal()
        if not (file and file.handle and writers):
            self._go_on()
            return
        frame, position = encode_frame(file.generation, file.salt, parts), file.position
        file.position += len(frame)
        run = self._scheduler.run_and_settle
        done = partial(run, self._end_commit, file, writers, seams.perf_counter())
        self._threads.submit_urgent(partial(file.handle.write_synced, position, frame), done)
        if position <= file.size // 2 < file.position:
            self._prepare_next_file()

    def _end_commit(
        self,
        file: JournalFile,
        writers: list[JournalWriter],
        began_s: float,
        error: Exception | None,
    ) -> None:
        self._durations.add(seams.perf_counter() - began_s)
        if error:
            # What the file holds from here on is unknown, so nothing more is written to it.
            logger.error("a sync of %s failed: %s", file.path, error)
            file.is_reusable, self.files.current = False, None
        elif file.overwritten:
            file.overwritten = {}
        for writer in writers:
            writer.end_commit(error)
        self._go_on()

    def _go_on(self) -> None:
        self._is_busy = bool(self._queue)
        if self._is_busy:
            self._scheduler.call_soon(self._commit)

    def _advance(self) -> JournalFile | None:
        file = self.files.advance()
        self.is_ready = file is not None
        self._run_once(self._reclaim)
        return file

    def _on_unneeded(self) -> None:
        self.is_ready = self.is_ready or self.files.free_file() is not None
        if any(not (file.is_reusable or file.needed) for file in self.files.all):
            self._run_once(self._tend_files)

    def _prepare_next_file(self) -> None:
        self._wants_file = True
        if self._scheduler.clock.monotonic_ms() >= self._retry_at_ms:
            self._run_once(self._tend_files)

    def _run_once(self, work: Callable[[], Coroutine[None, None, None]]) -> None:
        """Starts the work unless it is running. It must look for more before it returns."""

        async def run() -> None:
            try:
                await work()
            finally:
                self._running.remove(work)

        if not (work in self._running or self._is_stopped):
            self._running.add(work)
            self._scheduler.spawn(run())

    async def _tend_files(self) -> None:
        files = self.files
        try:
            while not self._is_stopped:
                if old := next((f for f in files.all if not (f.is_reusable or f.needed)), None):
                    await paced(files.removing(old), self._threads)
                elif self._wants_file and not files.free_file() and (size := self._next_size()):
                    await paced(files.adding(size), self._threads)
                    self.is_ready, self._wants_file = True, False
                else:
                    break
        except OSError as error:
            logger.warning("cannot prepare the journal, so logs sync their own files: %s", error)
            self._retry_at_ms = self._scheduler.clock.monotonic_ms() + _RETRY_MS
        if self._wants_file:
            self._wants_file = False
            self.is_ready = self.is_ready or files.free_file() is not None
            self._run_once(self._reclaim)

    def _next_size(self) -> int:
        """Returns 0 if no file may be added. Those that are set aside have as much room again."""
        most, files = self._max_bytes, self.files.all
        in_use = sum(file.size for file in files if file.is_reusable)
        size = max(most // _SMALLEST_SHARE, min(in_use, most // _LARGEST_SHARE), 2 * BLOCK_BYTES)
        size -= size % BLOCK_BYTES
        if in_use + size > most or sum(file.size for file in files) + size > 2 * most:
            return 0
        return size if self._reserve.spare_bytes() >= 2 * size else 0

    async def _reclaim(self) -> None:
        """Has the logs of the oldest files sync, so that half of the journal stays free."""
        while not self._is_stopped and (file := self._file_to_reclaim()):
            file.was_reclaimed, generation = True, file.generation
            remaining = iter(list(file.needed.items()))
            await asyncio.gather(*(self._sync_each(remaining) for _ in range(_RECLAIMING_SYNCS)))
            if file.needed and file.generation == generation:
                # An offline log needs its entries. The file is set aside, and another replaces it.
                file.is_reusable = False

    def _file_to_reclaim(self) -> JournalFile | None:
        files = self.files
        full = [f for f in files.all if f.needed and not (f.was_reclaimed or f is files.current)]
        oldest = min(full, key=lambda file: file.generation, default=None)
        is_short = 2 * sum(file.size for file in full) >= self._max_bytes or not self.is_ready
        return oldest if oldest and (is_short or not oldest.is_reusable) else None

    async def _sync_each(self, remaining: Iterator[tuple[str, int]]) -> None:
        pacer = Pacer()
        for folder, offset in remaining:
            if (writer := self.writers.get(folder)) and not self._is_stopped:
                await writer.until_synced(offset)
                if self.writers.get(folder) is writer:
                    self.files.release(folder, writer.synced_offset)
            await pacer.breathe()


def _room_in(file: JournalFile) -> int:
    return max(0, min(file.size - file.position, _MAX_FRAME_BYTES) - FRAME_HEADER_BYTES)
