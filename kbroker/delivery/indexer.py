"""Keeps the key indexes in step with the logs, behind the writes and in short slices."""

import logging
from collections.abc import Awaitable, Callable, Iterable
from itertools import islice
from weakref import WeakKeyDictionary

from kbroker.controller.image import Topic
from kbroker.delivery.key_index import KeyIndex, hash_of
from kbroker.delivery.reading import body_of
from kbroker.log import names
from kbroker.log.log import Log
from kbroker.log.segment import Segment
from kbroker.protocol.batch import CONTROL, BatchHeader
from kbroker.protocol.errors import Error, RefusalError
from kbroker.protocol.records import keys_in
from kbroker.replication.partition import Partition
from kbroker.replication.replicas import Replicas
from kbroker.system.scheduler import Pacer, Scheduler

logger = logging.getLogger(__name__)

PAUSE_MS = 500
_RETRY_MS = 60_000
_STEP_BYTES = 1024 * 1024
_STEP_ENTRIES = 8192
_KEYS_PER_BREATH = 1024


class _OvertakenError(Exception):
    """The log or the segment was replaced meanwhile."""


class _Indexes:
    """Those of one log."""

    def __init__(self) -> None:
        self.by_segment: dict[Segment, KeyIndex] = {}
        self.seen: tuple[int, list[Segment]] | None = None
        self.rests_until_ms = 0.0


class Indexer:
    def __init__(self, replicas: Replicas, scheduler: Scheduler) -> None:
        self._replicas = replicas
        self._scheduler = scheduler
        self._partitions: dict[Partition, None] = {}
        self._is_running = False
        self._logs: WeakKeyDictionary[Log, _Indexes] = WeakKeyDictionary()

    async def on_topics_changed(self, topics: Iterable[Topic]) -> None:
        pacer = Pacer()
        for topic in topics:
            for partition in self._replicas.of_topic(topic.id):
                await pacer.breathe()
                if partition.is_hosted and partition.log.config.has_key_index:
                    self._partitions[partition] = None
        if self._partitions and not self._is_running:
            self._is_running = True
            self._scheduler.spawn(self._run())

    def index_of(self, log: Log, segment: Segment) -> KeyIndex | None:
        indexes = self._logs.get(log)
        return indexes.by_segment.get(segment) if indexes else None

    def discard(self, log: Log) -> None:
        """They are loaded anew, or rebuilt."""
        if indexes := self._logs.pop(log, None):
            for index in indexes.by_segment.values():
                log.files.forget(index.path)

    async def _run(self) -> None:
        while self._partitions:
            await self._scheduler.sleep(PAUSE_MS)
            pacer = Pacer()
            for partition in list(self._partitions):
                await self._look_at(partition, pacer)
                await pacer.breathe()
        self._is_running = False

    async def _look_at(self, partition: Partition, pacer: Pacer) -> None:
        log, now_ms = partition.log, self._scheduler.clock.monotonic_ms()
        if not (partition.is_hosted and log.config.has_key_index):
            del self._partitions[partition]
        if not _is_usable(partition, log):
            return
        indexes = self._logs.setdefault(log, _Indexes())
        state = partition.high_watermark, log.segments[:]
        try:
            if not log.config.has_key_index:
                self.discard(log)
                _remove_files(log, keeping=[])
            elif state != indexes.seen and now_ms >= indexes.rests_until_ms:
                await self._catch_up(partition, indexes, pacer)
                indexes.seen = state
        except _OvertakenError:
            pass
        except RefusalError as refusal:
            indexes.rests_until_ms = float("inf")
            logger.warning("the key index of %s stops short: %s", log.folder, refusal.message)
        except OSError as error:
            self.discard(log)
            self._logs.setdefault(log, _Indexes()).rests_until_ms = now_ms + _RETRY_MS
            logger.warning("the key index of %s is out of use for a minute: %s", log.folder, error)

    async def _catch_up(self, partition: Partition, indexes: _Indexes, pacer: Pacer) -> None:
        log, known = partition.log, indexes.by_segment
        if not indexes.seen or indexes.seen[1] != log.segments:
            _remove_files(log, keeping=log.segments)
            for gone in known.keys() - log.segments:
                log.files.forget(known.pop(gone).path)

        async def breathe(segment: Segment) -> None:
            if pacer.is_due:
                await pacer.breathe()
                is_current = self._logs.get(log) is indexes and log.config.has_key_index
                if not (is_current and _is_usable(partition, log) and segment in log.segments):
                    raise _OvertakenError

        for segment in log.segments[:]:
            if segment not in log.segments:
                raise _OvertakenError
            if segment not in known:
                index = KeyIndex(segment)
                while index.load_next_run():
                    await breathe(segment)
                known[segment] = index
            index, end_offset = known[segment], min(log.end_of(segment), partition.high_watermark)
            while index.end_offset < end_offset:
                if self._replicas.room.spare_bytes() <= 0:
                    raise _OvertakenError
                if not await _extend(index, end_offset, breathe):
                    break


async def _extend(
    index: KeyIndex, end_offset: int, breathe: Callable[[Segment], Awaitable[None]]
) -> bool:
    """Adds the next few batches. Returns whether there were any."""
    segment, entries, last = index.segment, list[int](), None
    start = segment.position_of(index.end_offset)
    for position, header, batch in segment.checked_batches(start):
        if header.last_offset >= end_offset or position - start >= _STEP_BYTES:
            break
        last, place = (position, header), header.last_offset - segment.base_offset
        keys, hashes = keys_in(_readable_body(header, batch)), set[int]()
        while some := list(islice(keys, _KEYS_PER_BREATH)):
            hashes.update(map(hash_of, some))
            await breathe(segment)
        entries += [each | place for each in hashes]
        await breathe(segment)
        if len(entries) >= _STEP_ENTRIES:
            break
    if last:
        index.add(entries, *last)
        await breathe(segment)
    return last is not None


def _readable_body(header: BatchHeader, batch: memoryview) -> bytes:
    try:
        return b"" if header.attributes & CONTROL else body_of(header, batch)
    except RefusalError as refusal:
        if refusal.code == Error.UNSUPPORTED_COMPRESSION_TYPE:
            raise
        return b""  # No consumer can read it either.


def _is_usable(partition: Partition, log: Log) -> bool:
    is_in_service = partition.is_hosted and not (partition.storage.is_offline or partition.is_cut)
    return is_in_service and partition.log is log and bool(log.segments)


def _remove_files(log: Log, keeping: list[Segment]) -> None:
    disk, kept = log.files.disk, {segment.base_offset for segment in keeping}
    for base in names.offsets_in(disk.names_in(log.folder), names.KEY_INDEX):
        if base not in kept:
            log.files.forget(path := names.numbered(log.folder, base, names.KEY_INDEX))
            disk.remove(path)
