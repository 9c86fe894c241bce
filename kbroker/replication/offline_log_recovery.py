"""Reopens the logs that went offline for lack of disk space or file descriptors."""

import logging
from collections.abc import Callable

from kbroker.controller.image import MetadataImage
from kbroker.log.errors import CorruptLogError
from kbroker.replication.partition import Partition
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.system.backoff import ExponentialBackoff
from kbroker.system.scheduler import Pacer, Scheduler
from kbroker.system.steps import paced

logger = logging.getLogger(__name__)

_BACKOFF = ExponentialBackoff(500, 8000)


class OfflineLogRecovery:
    def __init__(
        self, replicas: ReplicaManager, image: MetadataImage, node_id: int, scheduler: Scheduler
    ) -> None:
        self._node_id = node_id
        self._replicas = replicas
        self._image = image
        self._scheduler = scheduler
        self._due: dict[Partition, tuple[int, int]] = {}  # With the offsets that each had.
        self.on_reopened: Callable[[Partition], None] = lambda _: None

    def watch(self, partition: Partition) -> None:
        if partition.storage.is_recoverable and partition not in self._due:
            if not self._due:
                self._scheduler.spawn(self._run())
            self._due[partition] = partition.log.start_offset, self._required_end(partition)

    def _required_end(self, partition: Partition) -> int:
        state = self._image.state_of(partition.log.topic_id, partition.index)
        if state and state.leader == self._node_id and len(state.replicas) > 1:
            # Followers may have any of it, and would not notice other records of the same epoch.
            return partition.log.end_offset
        return partition.storage.recoverable_offset

    async def _run(self) -> None:
        pause_ms = 0
        while self._due:
            await self._scheduler.sleep(pause_ms := _BACKOFF.after(pause_ms))
            pacer = Pacer()
            for partition in list(self._due):
                await pacer.breathe()
                storage = partition.storage  # A sync that is still under way may yet fail.
                if (
                    storage.is_recoverable
                    and not storage.is_syncing
                    and self._replicas.logs.reserve.has_any()
                ):
                    await self._reopen(partition)
                if not (partition.is_hosted and partition.storage.is_recoverable):
                    del self._due[partition]

    async def _reopen(self, partition: Partition) -> None:
        """Recovers the log as at start-up, which truncates what was half written."""
        start_offset, end_offset = self._due[partition]
        old = partition.storage
        # The offline log stays in its place until the new one is whole.
        async with old.maintenance_lock:
            if not partition.is_hosted:
                return
            loaded = await paced(self._replicas.logs.load(old.log), self._replicas.threads)
        if not (partition.is_hosted and old.is_recoverable):
            return
        if not loaded.failure and loaded.log.end_offset < end_offset:
            problem = f"it had reached offset {end_offset}"
            loaded = loaded._replace(failure=CorruptLogError(old.log.folder, 0, problem))
        partition.open(loaded)
        log, storage = partition.log, partition.storage
        if not storage.is_offline:
            log.advance_start(min(start_offset, log.end_offset))
        await storage.checkpoint()
        if partition.high_watermark > log.end_offset and not storage.is_offline:
            partition.set_high_watermark(log.end_offset)
        state = self._image.state_of(log.topic_id, partition.index)
        if state and partition.is_hosted and not storage.is_offline:
            logger.info("%s is back", log.folder)
            self._replicas.take_role(partition, state)
            self.on_reopened(partition)
