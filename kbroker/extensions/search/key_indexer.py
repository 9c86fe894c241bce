"""Keeps the key indexes in step with the logs, in the background and in short steps."""

import logging
from array import array
from functools import partial
from typing import TypeVar
from weakref import WeakKeyDictionary

from kbroker.extensions.search.key_index import KeyIndex, hash_of
from kbroker.extensions.search.settings import KEY_INDEX
from kbroker.log import file_names
from kbroker.log.batch_bodies import open_batch
from kbroker.log.log import Log
from kbroker.log.segment import Segment
from kbroker.protocol.batch import CONTROL, BatchHeader
from kbroker.protocol.errors import ApiError, Error
from kbroker.replication.partition import Partition
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.system.scheduler import Pacer, Scheduler
from kbroker.system.steps import Steps, on_thread, paced, rechecking

logger = logging.getLogger(__name__)

PAUSE_MS = 500
_RETRY_MS = 60_000
_STEP_BYTES = 1024 * 1024
_STEP_ENTRIES = 8192
_LONG_KEY_BYTES = 256 * 1024
_WORK_PER_KEY = 8

T = TypeVar("T")


class _InterruptedError(Exception):
    """The log or the segment was replaced during a pause, or the disk is nearly full."""


class _Indexes:
    """The key indexes of one log."""

    def __init__(self) -> None:
        self.by_segment: dict[Segment, KeyIndex] = {}
        self.seen: tuple[int, list[Segment]] | None = None
        self.paused_until_ms = 0.0


class KeyIndexer:
    def __init__(self, replicas: ReplicaManager, scheduler: Scheduler) -> None:
        self._replicas = replicas
        self._scheduler = scheduler
        self._partitions: dict[Partition, None] = {}
        self._is_running = False
        self._logs: WeakKeyDictionary[Log, _Indexes] = WeakKeyDictionary()

    def watch(self, partition: Partition) -> None:
        """Indexes the partition until it leaves this broker or its index is turned off."""
        self._partitions[partition] = None
        if not self._is_running:
            self._is_running = True
            self._scheduler.spawn(self._run())

    def index_of(self, log: Log, segment: Segment) -> KeyIndex | None:
        indexes = self._logs.get(log)
        return indexes.by_segment.get(segment) if indexes else None

    def discard(self, log: Log) -> None:
        """Forgets the log's indexes, so that they are loaded again or rebuilt."""
        if indexes := self._logs.pop(log, None):
            for index in indexes.by_segment.values():
                log.files.forget(index.path)

    async def _run(self) -> None:
        while self._partitions:
            await self._scheduler.sleep(PAUSE_MS)
            pacer = Pacer()
            for partition in list(self._partitions):
                await self._update_index(partition, pacer)
                await pacer.breathe()
        self._is_running = False

    async def _update_index(self, partition: Partition, pacer: Pacer) -> None:
        log, now_ms = partition.log, self._scheduler.clock.monotonic_ms()
        if not (partition.is_hosted and log.config[KEY_INDEX]):
            del self._partitions[partition]
        if not _is_usable(partition, log):
            return
        indexes = self._logs.setdefault(log, _Indexes())
        state = partition.high_watermark, log.segments[:]
        try:
            if not log.config[KEY_INDEX]:
                self.discard(log)
                _remove_files(log, keeping=[])
            elif state != indexes.seen and now_ms >= indexes.paused_until_ms:
                await self._catch_up(partition, indexes, pacer)
                indexes.seen = state
        except _InterruptedError:
            pass
        except ApiError as error:
            indexes.paused_until_ms = float("inf")
            logger.warning("the key index of %s stops short: %s", log.folder, error.message)
        except OSError as error:
            self.discard(log)
            self._logs.setdefault(log, _Indexes()).paused_until_ms = now_ms + _RETRY_MS
            logger.warning("the key index of %s is out of use for a minute: %s", log.folder, error)

    async def _catch_up(self, partition: Partition, indexes: _Indexes, pacer: Pacer) -> None:
        log, known = partition.log, indexes.by_segment
        if not indexes.seen or indexes.seen[1] != log.segments:
            _remove_files(log, keeping=log.segments)
            for gone in known.keys() - log.segments:
                log.files.forget(known.pop(gone).path)

        async def run(segment: Segment, steps: Steps[T]) -> T:
            def check() -> None:
                is_current = self._logs.get(log) is indexes and log.config[KEY_INDEX]
                if not (is_current and _is_usable(partition, log)):
                    raise _InterruptedError
                if log.segment_with(segment.base_offset) is not segment:
                    raise _InterruptedError

            await pacer.breathe()
            check()
            return await paced(rechecking(steps, check), log.files.disk.threads, pacer)

        for segment in log.segments[:]:
            if log.segment_with(segment.base_offset) is not segment:
                raise _InterruptedError
            if segment not in known:
                known[segment] = await run(segment, _load(segment))
            index, end_offset = known[segment], min(log.end_of(segment), partition.high_watermark)
            while index.end_offset < end_offset:
                if self._replicas.logs.reserve.spare_bytes() <= 0:
                    raise _InterruptedError
                if not await run(segment, _extend(index, end_offset)):
                    break


def _load(segment: Segment) -> Steps[KeyIndex]:
    index = KeyIndex(segment)
    while (yield from index.load_next_run()):
        yield None
    return index


def _extend(index: KeyIndex, end_offset: int) -> Steps[bool]:
    """Adds the next few batches. Returns whether there were any."""
    segment, entries, last = index.segment, array("Q"), None
    yield from segment.indexing(index.end_offset)
    start = segment.position_of(index.end_offset)
    for position, header, batch in segment.checked_batches(start):
        if header.last_offset >= end_offset or position - start >= _STEP_BYTES:
            break
        last = position, header
        if not header.attributes & CONTROL:
            yield from _add_keys(header, batch, header.last_offset - segment.base_offset, entries)
        yield None
        if len(entries) >= _STEP_ENTRIES:
            break
    if last:
        yield from index.add(entries, *last)
    return last is not None


def _add_keys(
    header: BatchHeader, batch: memoryview, relative_offset: int, entries: "array[int]"
) -> Steps[None]:
    """A null key counts as empty. A malformed batch gives the keys before its fault."""
    hashes = set[int]()
    try:
        scanner = yield from open_batch(header, batch)
        while not scanner.is_done:
            if not scanner.next_record():
                entries.extend([each | relative_offset for each in hashes])
                hashes.clear()
                yield None
            elif scanner.key_size > _LONG_KEY_BYTES:
                hashes.add((yield from on_thread(partial(hash_of, scanner.key_view()))))
            else:
                hashes.add(hash_of(scanner.key() or b""))
                scanner.spend(_WORK_PER_KEY + (scanner.key_size >> 6))
    except ApiError as error:
        if error.code == Error.UNSUPPORTED_COMPRESSION_TYPE:
            raise
    entries.extend([each | relative_offset for each in hashes])


def _is_usable(partition: Partition, log: Log) -> bool:
    is_in_service = partition.is_hosted and not partition.storage.is_offline
    return is_in_service and partition.log is log and bool(log.segments)


def _remove_files(log: Log, keeping: list[Segment]) -> None:
    disk, kept = log.files.disk, {segment.base_offset for segment in keeping}
    for base in file_names.offsets_in(disk.names_in(log.folder), file_names.KEY_INDEX):
        if base not in kept:
            log.files.forget(path := file_names.numbered(log.folder, base, file_names.KEY_INDEX))
            disk.remove(path)
