"""The queues of this broker. Each is loaded by a fetch, and stays while it has work or members."""

from collections import Counter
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
from kbroker.share.dead_letters import DeadLetterWriter
from kbroker.share.in_flight_records import RecordState
from kbroker.share.persister import Persister
from kbroker.share.share_partition import SharePartition
from kbroker.share.share_sessions import ShareSession, ShareSessionCache
from kbroker.system.backlog import Backlog
from kbroker.system.bulk import WorkCounter, chunks
from kbroker.system.scheduler import Scheduler
from kbroker.system.steps import Steps

_MAX_COUNTED = 10_000
_CLOSES_PER_WRITE = 4  # They take about as long.
_WRITES_PER_TURN = 16  # A session can have thousands of queues, which all write at its start.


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
        self.buried = Counter[tuple[str, str]]()  # By group and topic.
        self._scheduler = scheduler
        self._config_of = groups.configs.of
        self._persister = Persister(config.node_id, image, groups, brokers)
        self._dead_letters = DeadLetterWriter(config, scheduler, image, topics, brokers)
        self._turns = Backlog(scheduler, _WRITES_PER_TURN)
        self._by_group: dict[str, dict[Partition, SharePartition]] = {}
        self._burying: set[SharePartition] = set()

    def __iter__(self) -> Iterator[SharePartition]:
        return iter([queue for queues in self._by_group.values() for queue in queues.values()])

    def find(self, group_id: str, partition: Partition) -> SharePartition | None:
        return self._by_group.get(group_id, {}).get(partition)

    def load(self, group_id: str, partition: Partition) -> SharePartition:
        queues = self._by_group.setdefault(group_id, {})
        if partition not in queues:
            queues[partition] = SharePartition(
                group_id,
                partition,
                self._config_of,
                self._persister,
                self._scheduler,
                self._on_change,
                self._turns,
            )
        return queues[partition]

    def open_session(
        self, group_id: str, member_id: str, peer: ClientConnection
    ) -> Steps[ShareSession]:
        session = self.sessions.open(group_id, member_id, peer)
        yield from self.verify(group_id)
        return session

    def verify(self, group_id: str) -> Steps[None]:
        """For when a member arrives: the group may have been empty, and its offsets altered."""
        work = WorkCounter()
        for queue in list(self._by_group.get(group_id, {}).values()):
            queue.verify()
            if work.fills_chunk():
                yield None

    def close(self) -> None:
        for queue in self:
            queue.close(Error.NOT_LEADER_OR_FOLLOWER)

    def _on_session_end(self, session: ShareSession) -> None:
        queues = list(self._by_group.get(session.group_id, {}).values())
        for queue in queues:
            if queue.ledger.counts.get(RecordState.LOCKED):
                queue.release_all(session.member_id)
        for chunk in chunks(queues, _CLOSES_PER_WRITE):
            self._turns.run(partial(self._look_at, chunk))

    def _look_at(self, queues: Sequence[SharePartition]) -> None:
        for queue in queues:
            if not queue.error:
                self._on_change(queue)

    def _on_change(self, queue: SharePartition) -> None:
        if queue.error:
            del self._by_group[queue.group_id][queue.partition]
            if not self._by_group[queue.group_id]:
                del self._by_group[queue.group_id]
        elif queue.ledger.dying and queue not in self._burying:
            self._burying.add(queue)
            self._scheduler.spawn(self._bury(queue))
        elif queue.is_idle and queue.group_id not in self.sessions.by_group:
            queue.close(Error.NOT_LEADER_OR_FOLLOWER)

    async def _bury(self, queue: SharePartition) -> None:
        if len(self.buried) > _MAX_COUNTED:
            self.buried.clear()
        await self._dead_letters.bury(queue, self.buried)
        self._burying.remove(queue)
