"""The share-partitions that this broker leads (KIP-932). A fetch loads one, and it stays loaded
while it has work or its group has a session."""

from collections.abc import Iterator, Sequence
from functools import partial

from kbroker.config.broker import BrokerConfig
from kbroker.controller.image import MetadataImage
from kbroker.controller.topic_manager import TopicManager
from kbroker.group_coordinator.coordinator import GroupCoordinator
from kbroker.network.server import ClientConnection
from kbroker.protocol.errors import Error
from kbroker.replication.partition import Partition
from kbroker.rpc.internal_client import InternalClient
from kbroker.rpc.producer import Producer
from kbroker.share.dead_letters import DeadLetterWriter
from kbroker.share.in_flight_records import RecordState
from kbroker.share.persister import Persister
from kbroker.share.share_partition import SharePartition
from kbroker.share.share_sessions import ShareSession, ShareSessionCache
from kbroker.system.backlog import Backlog
from kbroker.system.bulk import WorkCounter, chunks
from kbroker.system.scheduler import Scheduler
from kbroker.system.steps import Steps

_CLOSES_PER_WRITE = 4  # Four closes take about as long as one write.
_WRITES_PER_TURN = 16  # A session's thousands of share-partitions all write when it opens.


class SharePartitionManager:
    def __init__(
        self,
        config: BrokerConfig,
        scheduler: Scheduler,
        image: MetadataImage,
        topics: TopicManager,
        groups: GroupCoordinator,
        brokers: InternalClient,
    ) -> None:
        self.sessions = ShareSessionCache(config.max_share_sessions, self._on_session_end)
        self._scheduler = scheduler
        self._config_of = groups.configs.of
        self._persister = Persister(config.node_id, image, groups, brokers)
        self.dead_letters = DeadLetterWriter(config, scheduler, image, topics, Producer(brokers))
        self._write_backlog = Backlog(scheduler, _WRITES_PER_TURN)
        self._by_group: dict[str, dict[Partition, SharePartition]] = {}
        self._archiving: set[SharePartition] = set()

    def __iter__(self) -> Iterator[SharePartition]:
        return iter([each for loaded in self._by_group.values() for each in loaded.values()])

    def find(self, group_id: str, partition: Partition) -> SharePartition | None:
        return self._by_group.get(group_id, {}).get(partition)

    def load(self, group_id: str, partition: Partition) -> SharePartition:
        share_partitions = self._by_group.setdefault(group_id, {})
        if partition not in share_partitions:
            share_partitions[partition] = SharePartition(
                group_id,
                partition,
                self._config_of,
                self._persister,
                self._scheduler,
                self._on_change,
                self._write_backlog,
            )
        return share_partitions[partition]

    def open_session(
        self, group_id: str, member_id: str, peer: ClientConnection
    ) -> Steps[ShareSession]:
        session = self.sessions.open(group_id, member_id, peer)
        yield from self.verify(group_id)
        return session

    def verify(self, group_id: str) -> Steps[None]:
        """Call it when a member joins: the group's offsets may have been altered while empty."""
        work = WorkCounter()
        for share_partition in list(self._by_group.get(group_id, {}).values()):
            share_partition.verify()
            if work.fills_chunk():
                yield None

    def close(self) -> None:
        for share_partition in self:
            share_partition.close(Error.NOT_LEADER_OR_FOLLOWER)

    def _on_session_end(self, session: ShareSession) -> None:
        share_partitions = list(self._by_group.get(session.group_id, {}).values())
        for share_partition in share_partitions:
            if share_partition.in_flight.counts.get(RecordState.ACQUIRED):
                share_partition.release_all(session.member_id)
        for chunk in chunks(share_partitions, _CLOSES_PER_WRITE):
            self._write_backlog.run(partial(self._review, chunk))

    def _review(self, share_partitions: Sequence[SharePartition]) -> None:
        for share_partition in share_partitions:
            if not share_partition.error:
                self._on_change(share_partition)

    def _on_change(self, share_partition: SharePartition) -> None:
        if share_partition.error:
            del self._by_group[share_partition.group_id][share_partition.partition]
            if not self._by_group[share_partition.group_id]:
                del self._by_group[share_partition.group_id]
        elif share_partition.in_flight.archiving and share_partition not in self._archiving:
            self._archiving.add(share_partition)
            self._scheduler.spawn(self._archive(share_partition))
        elif share_partition.is_idle and share_partition.group_id not in self.sessions.by_group:
            share_partition.close(Error.NOT_LEADER_OR_FOLLOWER)

    async def _archive(self, share_partition: SharePartition) -> None:
        await self.dead_letters.drain(share_partition)
        self._archiving.remove(share_partition)
