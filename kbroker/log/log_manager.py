"""Kafka's LogManager: opens and removes logs, and owns what all logs of a process share."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from kbroker.config.broker import BrokerConfig
from kbroker.config.topic import TopicConfig
from kbroker.log.data_directory import DataDirectory
from kbroker.log.disk_reserve import DiskReserve
from kbroker.log.durable_log import DurableLog
from kbroker.log.file_cache import FileCache
from kbroker.log.journal import Journal
from kbroker.log.journal_files import JournalFiles
from kbroker.log.log import Log
from kbroker.log.recovery import recovering
from kbroker.log.syncer import SyncQueue
from kbroker.log.topic_id_file import read_topic_id
from kbroker.system.bulk import list_in_steps
from kbroker.system.disk import Disk
from kbroker.system.scheduler import Scheduler
from kbroker.system.steps import Steps, on_thread, paced

logger = logging.getLogger(__name__)


class LoadedLog(NamedTuple):
    """A log that was read from its folder, and that no partition uses yet."""

    log: Log
    recovery_point: int = 0
    failure: OSError | None = None
    has_lost_records: bool = False  # Its damaged folder was set aside.
    safe_offset: int = 0  # The journal holds what the segments may lack below it.


class LogManager:
    def __init__(
        self, directory: DataDirectory, disk: Disk, scheduler: Scheduler, config: BrokerConfig
    ) -> None:
        self.directory = directory
        self.disk = disk
        self.scheduler = scheduler
        self.syncs = SyncQueue(disk, scheduler)
        self.reserve = DiskReserve(directory.space, config.reserved_disk_bytes)
        self.journal = Journal(
            JournalFiles(directory, disk, config.node_id),
            config.journal_bytes if disk.syncs else 0,
            *(disk.threads, scheduler, self.reserve, self.syncs.durations),
        )
        self.cleaning_wanted = asyncio.Event()  # Set when a compacted log has closed a segment.
        self._files = FileCache(disk)

    def new_log(self, folder: str, topic_id: bytes, config: TopicConfig) -> Log:
        """Returns an empty log, without touching the disk."""
        return Log(folder, topic_id, config, self._files, self.scheduler.clock)

    def empty_like(self, old: Log) -> Log:
        return self.new_log(old.folder, old.topic_id, old.config)

    def durable(self, log: Log, on_change: Callable[[], None]) -> DurableLog:
        syncs, journal = self.syncs, self.journal
        return DurableLog(log, syncs, journal, self.scheduler, self.cleaning_wanted, on_change)

    async def open_journal(self) -> None:
        """Replays the journal. Call it before any folder is looked at."""
        await paced(self.journal.files.opening(), self.disk.threads)
        self.journal.start()

    async def close_journal(self) -> None:
        """Removes the journal, unless a log needs it. Call it once all other work has ended."""
        files = self.journal.files
        # Nobody has heard how those syncs ended.
        files.failed.update(f for f, writer in self.journal.writers.items() if writer.is_running)
        try:
            await paced(files.closing(), self.disk.threads)
        except OSError as error:
            logger.error("the journal stays until the next start: %s", error)

    def is_stored(self, folder: str) -> bool:
        """Whether a log must be loaded before it uses this folder."""
        return (
            self.disk.exists(folder)
            or folder in self.directory.unsynced_moves
            or self.journal.files.needs_preparing(folder)
        )

    def load(self, old: Log) -> Steps[LoadedLog]:
        """Recovers the folder of `old`, which must be offline or unused, into a new log."""
        log, journal = self.empty_like(old), self.journal.files
        try:
            if old.is_retired:
                yield from self._files.forget_folders({log.folder})
            if log.folder in self.directory.unsynced_moves:
                yield from on_thread(self.directory.sync_moves)
            yield from journal.preparing(log.folder, log.topic_id)
            stored_id = yield from on_thread(partial(read_topic_id, self.disk, log.folder))
            claim = partial(self.directory.claim, log.folder, log.topic_id)
            if (has_topic_id := stored_id == log.topic_id) or (yield from on_thread(claim)):
                recovery_point = yield from recovering(log, has_topic_id=has_topic_id)
                safe_offset = yield from journal.confirming(log.folder, log.end_offset)
                return LoadedLog(log, recovery_point, safe_offset=safe_offset)
            yield from journal.confirming(log.folder, 0)
        except OSError as error:
            return LoadedLog(self.empty_like(old), failure=error)
        return LoadedLog(log)

    def set_aside(self, damaged: LoadedLog) -> Steps[LoadedLog]:
        """Renames a damaged log's folder, so that the replica can be copied from its leader."""
        logger.error("%s", damaged.failure)
        log, reason = damaged.log, "is damaged, and will be copied anew"
        try:
            yield from self._files.forget_folders({log.folder})
            yield from self.journal.files.detaching(log.folder)
            yield from on_thread(partial(self.directory.set_aside, log.folder, reason))
        except OSError as error:
            return LoadedLog(log, failure=error)
        return LoadedLog(log, has_lost_records=True)

    async def discard(self, folders: list[str]) -> OSError | None:
        """Frees the folders' names, and removes their files in the background. If the folders may
        still be there, it logs and returns the error."""
        if not folders:
            return None
        await paced(self._files.forget_folders(set(folders)))
        for folder in folders:
            self.journal.writers.pop(folder, None)
        paths = await paced(list_in_steps(self.directory.new_discarded_path() for _ in folders))
        targets = dict(zip(folders, paths, strict=True))
        try:
            await self.disk.threads.run(partial(self.directory.move, targets))
        except OSError as error:
            # A power cut could undo the move, so the folders keep their ids until the next start.
            _report_removal(error)
            return error
        self.remove_in_background(paths)
        # Only now: until a folder is gone, its entries stand in for its unsynced topic id.
        try:
            await paced(self.journal.files.voiding(folders), self.disk.threads)
        except OSError as error:
            # `load` tries again. Until then a replay brings back at most the start of a log.
            logger.warning("cannot store the journal's barriers: %s", error)
        return None

    def remove_in_background(self, folders: list[str]) -> None:
        def remove() -> None:
            for folder in filter(self.disk.exists, folders):
                self.disk.remove_folder(folder)

        if folders:
            self.disk.threads.submit(remove, _report_removal)

    def close(self) -> None:
        self._files.close()
        self.journal.files.close()


def _report_removal(error: Exception | None) -> None:
    if error:
        logger.error("cannot remove a deleted topic's data: %s", error)
