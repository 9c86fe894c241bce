"""Kafka's LogCleaner: compacts the logs that need it, one at a time and the dirtiest first."""

import logging

from kbroker.config.broker import BrokerConfig
from kbroker.controller.image import INTERNAL_TOPICS
from kbroker.log.cleanable_range import CleanableRange, compaction_need, is_outgrown, is_overdue
from kbroker.replication.partition import Partition
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.system.scheduler import Pacer, Scheduler
from kbroker.system.steps import paced

logger = logging.getLogger(__name__)

_ROLL_IN_TIME_BYTES = 16 * 1024


class LogCleaner:
    def __init__(
        self, replicas: ReplicaManager, config: BrokerConfig, scheduler: Scheduler
    ) -> None:
        self._replicas = replicas
        self._config = config
        self._scheduler = scheduler
        self._has_warned = False

    async def run(self) -> None:
        wanted = self._replicas.logs.cleaning_wanted
        while True:
            await self._scheduler.wait(wanted, self._config.cleaner_backoff_ms)
            wanted.clear()
            await self.compact_due_logs()

    async def compact_due_logs(self) -> None:
        pacer = Pacer()
        for partition in await self._due():
            await pacer.breathe()
            await self._compact(partition)

    async def _due(self) -> list[Partition]:
        due, pacer = {}, Pacer()
        for partition in self._replicas:
            await self._load_indexes(partition, pacer)
            if need := self._need(partition):
                due[partition] = need.dirty_ratio
            await pacer.breathe()
        return sorted(due, key=due.__getitem__, reverse=True)

    async def _load_indexes(self, partition: Partition, pacer: Pacer) -> None:
        """Loads the dirty segments' indexes, which would otherwise be loaded without a pause."""
        log, storage = partition.log, partition.storage
        try:
            for segment in log.segments_from(log.clean_offset) if log.config.is_compacted else ():
                await paced(log.indexing(max(segment.base_offset, log.clean_offset)), pacer=pacer)
                await pacer.breathe()
        except OSError as error:
            storage.fail_read(error)

    def _need(self, partition: Partition) -> CleanableRange | None:
        log, storage = partition.log, partition.storage
        if storage.is_offline or not log.config.is_compacted or not log.segments:
            return None
        now_ms = self._scheduler.clock.now_ms()
        try:
            if self._should_roll(partition, now_ms):
                storage.roll()
            # Gaps are then never past the recovery point, where they would read as torn writes.
            last_stable_offset = min(partition.last_stable_offset, storage.recovery_point)
            return compaction_need(log, last_stable_offset, now_ms)
        except OSError as error:
            storage.fail_read(error)
            return None

    def _should_roll(self, partition: Partition, now_ms: int) -> bool:
        """The active segment is never compacted, and may get no more writes."""
        log = partition.log
        # A roll wakes the cleaner, so without a pause old timestamps would keep it running.
        pause_ms = min(self._config.cleaner_backoff_ms, log.config.max_compaction_lag_ms)
        if now_ms - log.rolled_at_ms < pause_ms:
            return False
        if partition.topic in INTERNAL_TOPICS and is_outgrown(log, _ROLL_IN_TIME_BYTES):
            return True
        return is_overdue(log, log.segments[-1], now_ms)

    async def _compact(self, partition: Partition) -> None:
        from kbroker.log.compaction import Compaction  # Most brokers never need it.

        need = self._need(partition)
        if need is None or not self._replicas.compaction_holds.admit_pass(partition):
            return
        log = partition.log
        if self._replicas.logs.reserve.spare_bytes() < min(
            log.size_bytes, log.config.segment_bytes
        ):
            if not self._has_warned:
                logger.warning("%s is not compacted until the disk has room for a copy", log.folder)
            self._has_warned = True
            return
        now_ms = self._scheduler.clock.now_ms()
        max_map_bytes = self._config.cleaner_buffer_bytes
        storage = partition.storage  # A follower's is replaced at a truncation.
        try:
            await Compaction(storage, need.dirty, max_map_bytes, now_ms, partition).run()
        except OSError as error:
            storage.fail(error)
        if partition.log.clean_offset < need.dirty.stop:
            self._replicas.logs.cleaning_wanted.set()  # The map was full: go on from there.
