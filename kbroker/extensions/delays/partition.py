"""Delivers the records of one delay partition, for one leader epoch."""

import asyncio
import logging
from collections import defaultdict

from kbroker.config.broker import BrokerConfig
from kbroker.config.description import topic_config
from kbroker.config.value_types import LONG_MAX
from kbroker.controller.config_rules import broker_layers
from kbroker.controller.image import MetadataImage
from kbroker.extensions.delays.due_index import DueEntry, DueIndex
from kbroker.extensions.delays.due_time import delay_headers, due_ms, max_plain_batch_bytes
from kbroker.extensions.delays.producer import DelayProducer
from kbroker.extensions.delays.progress import DelayProgress, ProgressStep
from kbroker.extensions.delays.settings import PARTITIONER, TARGET
from kbroker.log.aborted_transactions import is_aborted
from kbroker.log.batch_bodies import open_batch
from kbroker.protocol.batch import CONTROL, BatchHeader
from kbroker.protocol.errors import ApiError
from kbroker.protocol.records import Record
from kbroker.replication.local_reads import end_in_epoch, read_batch, read_offsets
from kbroker.replication.partition import Partition
from kbroker.rpc.errors import ClientError
from kbroker.rpc.internal_client import InternalClient
from kbroker.rpc.partitioners import PARTITIONERS
from kbroker.system.backoff import ExponentialBackoff
from kbroker.system.scheduler import Pacer, Scheduler
from kbroker.system.steps import Steps, begin, paced

logger = logging.getLogger(__name__)

_MAX_ROUND_RECORDS, _MAX_ROUND_BYTES = 2000, 8 * 1024 * 1024
_MAX_STEPS = 8
_LONGEST_SLEEP_MS = 10_000  # The wall clock may be set meanwhile.
_BACKOFF = ExponentialBackoff(20, 1000)


class DelayPartition:
    def __init__(
        self,
        partition: Partition,
        config: BrokerConfig,
        scheduler: Scheduler,
        image: MetadataImage,
        brokers: InternalClient,
    ) -> None:
        self.log, self.leader_epoch = partition.log, partition.leader_epoch
        self.due_index = DueIndex()
        self.in_flight: list[DueEntry] = []
        self.needed_from = 0
        self.problem: str | None = None
        self.woken = asyncio.Event()
        self._partition = partition
        self._config, self._scheduler, self._image = config, scheduler, image
        self._clock = scheduler.clock
        self._producer = DelayProducer(partition, brokers, config.max_transaction_timeout_ms)
        self._progress: DelayProgress | None = None
        self._proposed: DelayProgress | None = None  # Includes the records in flight.
        self._scanned = 0  # Each waiting record below this offset is indexed or in flight.
        self._log_start = self.log.start_offset
        self._pause_ms = 0  # The first failure is mostly an id that expired while it was idle.

    async def run(self) -> None:
        """The caller must cancel this as soon as the leader epoch ends."""
        while self.log.start_offset == self.log.end_offset:
            await self._sleep(None)
        while True:
            try:
                await self._resume()
                while True:
                    await self._run_round()
            except ClientError as error:
                problem = str(error)
            except ApiError as error:
                problem = f"cannot read offset {self._scanned}: {error.message}"
            except OSError as error:
                problem = str(self._partition.storage.fail_read(error))
            if self._pause_ms == _BACKOFF.max_ms and problem != self.problem:
                logger.warning("the delayed records of %s wait: %s", self.log.folder, problem)
                self.problem = problem
            if self._pause_ms:
                await self._scheduler.sleep(self._pause_ms)
            self._pause_ms = _BACKOFF.after(self._pause_ms)

    async def _resume(self) -> None:
        """Finds out what became of the last transaction."""
        progress, epoch = await self._producer.begin()
        if epoch > self.leader_epoch:
            raise ClientError("the partition has a newer leader")
        if epoch < self.leader_epoch and (kept := end_in_epoch(self.log, epoch)) is not None:
            progress = progress.truncated_to(kept)
        if progress == self._progress:
            for entry in self.in_flight:
                self.due_index.add(entry)
        elif progress != self._proposed:
            self.due_index, self._scanned = DueIndex(), progress.floor
        self._progress, self._proposed, self.in_flight = progress, None, []

    async def _run_round(self) -> None:
        assert self._progress
        self.woken.clear()
        self._forget_purged(self._progress)
        first = self.due_index.first
        is_behind = first is not None and first[0] <= self._clock.now_ms()
        # Records that arrive overdue could add steps without end.
        if not (is_behind and len(self._progress.steps) >= _MAX_STEPS):
            await self._scan(self._progress)
        self.needed_from = max(self._floor(), self._progress.floor)
        now_ms = self._clock.now_ms()
        self.in_flight = self.due_index.pop_due(now_ms, _MAX_ROUND_RECORDS)
        if self.in_flight:
            await self._deliver(self._progress, now_ms)
        self.problem, self._pause_ms = None, 0
        first = self.due_index.first
        if first is None or first[0] > self._clock.now_ms():
            await self._sleep(first and first[0] - self._clock.now_ms())

    def _forget_purged(self, progress: DelayProgress) -> None:
        before, self._log_start = self._log_start, self.log.start_offset
        if before < self._log_start and self.due_index and self._floor() < self._log_start:
            self.due_index, self._scanned = DueIndex(), progress.floor

    async def _scan(self, progress: DelayProgress) -> None:
        log, pacer, end_offset = self.log, Pacer(), self._partition.last_stable_offset
        while (start := await paced(log.indexed_from(self._scanned), pacer=pacer)) < end_offset:
            for segment, position, header in log.walk(start):
                if header.base_offset >= end_offset:
                    self._scanned = end_offset
                    break
                rest = None
                if not header.attributes & CONTROL and not is_aborted(log, header):
                    steps = self._index_batch(
                        header, read_batch(segment, position, header), progress
                    )
                    if rest := begin(steps, log.files.disk.threads):
                        await rest
                self._scanned = header.last_offset + 1
                if rest or pacer.is_due:
                    break  # The segment may be deleted during a pause.
            else:
                self._scanned = end_offset
            await pacer.breathe()

    def _index_batch(
        self, header: BatchHeader, batch: memoryview, progress: DelayProgress
    ) -> Steps[None]:
        scanner = yield from open_batch(header, batch)
        for given in delay_headers(scanner):
            if given is None:
                yield None
                continue
            offset = header.base_offset + scanner.offset_delta
            if max(self._scanned, self.log.start_offset) <= offset <= header.last_offset:
                try:
                    entry = due_ms(given, scanner.timestamp), offset
                except ValueError:
                    entry = 0, offset  # The record is from before the topic had a target.
                if not progress.covers(entry):
                    self.due_index.add(entry)
                self._scanned = offset + 1

    async def _deliver(self, progress: DelayProgress, now_ms: int) -> None:
        config = self.log.config
        if (target := self._image.topics.get(config[TARGET])) is None:
            raise ClientError(f"there is no topic {config[TARGET]!r}; create it")
        while (records := await self._read(self.in_flight)) is None:
            half = len(self.in_flight) // 2
            for entry in self.in_flight[half:]:
                self.due_index.add(entry)
            del self.in_flight[half:]
        by_partition, count = defaultdict[int, list[Record]](list), len(target.partitions)
        partitioner = PARTITIONERS[config[PARTITIONER]]
        for record in filter(None, (records.get(offset) for _, offset in self.in_flight)):
            key_hash = self._partition.index if record.key is None else partitioner(record.key)
            # With the record's own timestamp, the target's retention would count the wait too.
            by_partition[key_hash % count].append(
                Record(record.key, record.value, now_ms, record.headers)
            )
        first = self.due_index.first
        through = self.in_flight[-1] if first and first[0] <= now_ms else (now_ms, LONG_MAX)
        self._proposed = progress.advanced(self._floor(), ProgressStep(self._scanned, through))
        layers = broker_layers(self._image, self._config)
        max_bytes = max_plain_batch_bytes(topic_config(target.configs, layers))
        await self._producer.deliver(
            target, by_partition, max_bytes, self._proposed, self.leader_epoch
        )
        self._progress, self.needed_from = self._proposed, self._proposed.floor
        self._proposed, self.in_flight = None, []

    async def _read(self, entries: list[DueEntry]) -> dict[int, Record] | None:
        """Returns None if the records are too large for one round."""
        found, offsets = list[Record](), sorted(offset for _, offset in entries)
        steps = read_offsets(self.log, offsets, found, _MAX_ROUND_BYTES)
        if await paced(steps, self.log.files.disk.threads) < len(offsets):
            return None
        return {record.offset: record for record in found}

    def _floor(self) -> int:
        floor = self.due_index.floor
        return self._scanned if floor is None else floor

    async def _sleep(self, delay_ms: int | None) -> None:
        timer = None
        if delay_ms is not None:
            timer = self._scheduler.call_later(min(delay_ms, _LONGEST_SLEEP_MS), self.woken.set)
        try:
            await self.woken.wait()
            self.woken.clear()
        finally:
            if timer:
                timer.cancel()
