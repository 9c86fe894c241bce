"""Periodic work on every log: retention, recovery points, producer expiry and disk warnings."""

import logging

from kbroker.config.broker import BrokerConfig
from kbroker.log.retention import RetentionHolds, retained_from
from kbroker.observe.event_bus import WARNING
from kbroker.replication.partition import Partition
from kbroker.replication.replica_manager import ReplicaManager, checkpoint_each
from kbroker.system.scheduler import Pacer, Scheduler
from kbroker.system.steps import paced

logger = logging.getLogger(__name__)

LOW_DISK_SHARE = 0.1
_DISK_CHECK_MS = 10_000


class LogMaintenance:
    def __init__(
        self, replicas: ReplicaManager, config: BrokerConfig, scheduler: Scheduler
    ) -> None:
        self._replicas = replicas
        self._config = config
        self._scheduler = scheduler
        self._warns_below = LOW_DISK_SHARE

    def start(self) -> None:
        every, config = self._scheduler.every, self._config
        every(config.retention_check_interval_ms, self._apply_retention)
        every(config.checkpoint_interval_ms, self._move_recovery_points)
        every(config.producer_expiration_check_interval_ms, self._expire_producers)
        every(_DISK_CHECK_MS, self._warn_of_low_disk)

    async def _warn_of_low_disk(self) -> None:
        share = self._replicas.logs.reserve.free_share()
        if share < self._warns_below:
            message = f"only {share:.1%} of the disk is free; producers are refused when it is full"
            logger.warning("%s", message)
            self._replicas.bus.publish(WARNING, message=message)
            self._warns_below = share / 2
        elif share > 1.2 * LOW_DISK_SHARE:
            self._warns_below = LOW_DISK_SHARE

    async def _apply_retention(self) -> None:
        pacer, shortened = Pacer(), []
        for partition in self._replicas:
            await pacer.breathe()
            if partition.error:
                continue
            log, holds = partition.log, await self._holds_on(partition)
            if partition.error or partition.log is not log:
                continue
            storage, now_ms = partition.storage, self._scheduler.clock.now_ms()
            try:
                steps = retained_from(log, partition.last_stable_offset, now_ms, holds)
                start_offset = await paced(steps, pacer=pacer)
            except OSError as error:
                storage.fail_read(error)
                continue
            if start_offset > log.start_offset and not (partition.error or log.is_retired):
                partition.delete_before(start_offset)
                shortened.append(partition)
        await checkpoint_each(shortened)

    async def _holds_on(self, partition: Partition) -> RetentionHolds:
        holds = RetentionHolds()
        for hook in self._replicas.retention_hooks:
            acked_below, needed_from = await hook(partition)
            holds = RetentionHolds(
                max(holds.acked_below, acked_below), min(holds.needed_from, needed_from)
            )
        return holds

    async def _move_recovery_points(self) -> None:
        pacer = Pacer()
        for partition in self._replicas:
            await pacer.breathe()
            storage = partition.storage
            is_cheap = partition.log.config.syncs_writes or storage.is_synced
            if is_cheap or storage.has_postponed_checkpoint:
                await storage.checkpoint()

    async def _expire_producers(self) -> None:
        pacer = Pacer()
        through_ms = self._scheduler.clock.now_ms() - self._config.producer_expiration_ms
        for partition in self._replicas:
            log = partition.log
            expiry = log.producers.expire(through_ms, is_compacted=log.config.is_compacted)
            await paced(expiry, pacer=pacer)
            await pacer.breathe()
