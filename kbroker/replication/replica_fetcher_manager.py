"""Kafka's ReplicaFetcherManager: runs one fetcher per leader, and truncates diverged logs."""

import logging
from contextlib import suppress

from kbroker.config.broker import BrokerConfig
from kbroker.controller.image import MetadataImage
from kbroker.controller.records import NO_NODE
from kbroker.log.log_manager import LoadedLog
from kbroker.log.truncation import can_truncate, truncate
from kbroker.replication.fetch_results import (
    BadBatchError,
    Truncation,
    append_batches,
    inherit_marks,
)
from kbroker.replication.partition import Partition
from kbroker.replication.partition_role import RoleEvent
from kbroker.replication.replica_fetcher import ReplicaFetcher
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.rpc.peers import PeerConnections
from kbroker.system.scheduler import Scheduler
from kbroker.system.steps import paced

logger = logging.getLogger(__name__)


class ReplicaFetcherManager:
    def __init__(
        self,
        image: MetadataImage,
        replicas: ReplicaManager,
        peers: PeerConnections,
        config: BrokerConfig,
        scheduler: Scheduler,
    ) -> None:
        self._image = image
        self._replicas = replicas
        self._parts = image, peers, self._truncate, config, scheduler
        self._fetchers: dict[int, ReplicaFetcher] = {}
        self._leaders: dict[Partition, int] = {}
        replicas.on_following = self._follow
        replicas.on_changed = self._wake

    def start_over(self) -> None:
        for fetcher in self._fetchers.values():
            fetcher.start_over()

    def _follow(self, partition: Partition, leader: int) -> None:
        if (before := self._leaders.pop(partition, leader)) != leader:
            self._fetchers[before].remove(partition)
        if leader != NO_NODE:
            if leader not in self._fetchers:
                self._fetchers[leader] = ReplicaFetcher(leader, *self._parts)
            self._leaders[partition] = leader
            self._fetchers[leader].add(partition)
            if not self._replicas.is_changing:  # A change wakes the fetchers once, at its end.
                self._wake()

    def _wake(self) -> None:
        for fetcher in self._fetchers.values():
            fetcher.wake()

    async def _truncate(self, partition: Partition, truncation: Truncation) -> None:
        """Meanwhile the partition neither leads nor follows. The truncation is right whatever role
        comes next, because nothing can be committed with a replica that does not fetch."""
        if not partition.close(RoleEvent.TRUNCATE):
            return
        async with partition.storage.maintenance_lock:
            if partition.is_hosted:
                await self._replace_log(partition, truncation)
        if partition.is_hosted:
            partition.set_high_watermark(partition.high_watermark)
            await partition.storage.checkpoint()
        if partition.is_hosted and (
            state := self._image.state_of(partition.log.topic_id, partition.index)
        ):
            self._replicas.take_role(partition, state)

    async def _replace_log(self, partition: Partition, truncation: Truncation) -> None:
        log, logs, failure = partition.log, self._replicas.logs, None
        try:
            # First, because after a shortage in any step below, the old files are used again.
            await partition.storage.finish_syncing()
            await paced(logs.journal.files.detaching(log.folder), logs.disk.threads)
            if not truncation.restarts and not await paced(can_truncate(log, truncation.offset)):
                truncation = Truncation(0, restarts=True)
            if truncation.restarts:
                if log.end_offset > log.start_offset:
                    logger.warning(
                        "%s is copied anew: the leader's log does not go on from it", log.folder
                    )
                failure = await logs.discard([log.folder])
            else:
                logger.info(
                    "cutting %s from offset %d to %d", log.folder, log.end_offset, truncation.offset
                )
                await truncate(log, truncation.offset)
        except OSError as error:
            failure = error
        if not partition.is_hosted:
            return
        if truncation.restarts or failure:
            loaded = LoadedLog(logs.empty_like(log), failure=failure)
        else:
            loaded = await paced(logs.load(log), logs.disk.threads)
        if not partition.is_hosted:
            return
        partition.open(loaded)
        storage = partition.storage
        try:
            if truncation.restarts and truncation.offset and not failure:
                partition.log.begin_at(truncation.offset)
            if truncation.batches:
                await inherit_marks(storage, log.marks)
            with suppress(BadBatchError):  # The next fetch meets it again.
                await paced(append_batches(partition, truncation.batches))
        except OSError as error:
            storage.fail(error)
