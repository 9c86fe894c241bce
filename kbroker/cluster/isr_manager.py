"""Commits what Kafka sends in AlterPartition: ISR changes, and also failed logs and log ends."""

import logging
from functools import partial
from typing import NamedTuple

from kbroker.config.broker import BrokerConfig
from kbroker.controller import elections
from kbroker.controller.controller import Controller
from kbroker.controller.elections import UNREADABLE, ElectionPolicy
from kbroker.controller.image import MetadataImage
from kbroker.controller.records import MetadataRecord, PartitionRecord
from kbroker.protocol.errors import ApiError
from kbroker.replication.follower_states import FollowerStates
from kbroker.replication.partition import Partition
from kbroker.replication.partition_role import Role
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.system.scheduler import Pacer, Scheduler
from kbroker.system.steps import Steps, paced

logger = logging.getLogger(__name__)

_RETRY_MS = 250
_LAG_CHECKS_PER_LIMIT = 8


class _Proposal(NamedTuple):
    followers: FollowerStates
    joining: dict[int, int]  # The broker epoch of each follower that joins the ISR.


class IsrManager:
    def __init__(
        self,
        controller: Controller,
        replicas: ReplicaManager,
        config: BrokerConfig,
        scheduler: Scheduler,
    ) -> None:
        self._controller = controller
        self._replicas = replicas
        self._config = config
        self._scheduler = scheduler

    def start(self) -> None:
        self._scheduler.spawn(self._run())
        interval_ms = self._config.max_replica_lag_ms / _LAG_CHECKS_PER_LIMIT
        self._scheduler.every(interval_ms, self._check_lag)

    async def _check_lag(self) -> None:
        pacer, clock = Pacer(), self._scheduler.clock
        for partition in self._replicas:
            if followers := partition.followers:
                end_offset, max_lag_ms = partition.log.end_offset, self._config.max_replica_lag_ms
                followers.check_lag(end_offset, clock.monotonic_ms(), max_lag_ms)
                partition.advance_high_watermark()
                if followers.lagging:
                    partition.ask_review(partition)
            await pacer.breathe()

    async def _run(self) -> None:
        replicas = self._replicas
        while True:
            await replicas.review_wanted.wait()
            replicas.review_wanted.clear()
            due, replicas.to_review = replicas.to_review, {}
            proposals, pacer = {}, Pacer()
            for each in due:
                if followers := each.followers:
                    proposals[each] = _Proposal(followers, followers.propose(each.high_watermark))
                await pacer.breathe()
            await self._commit(partial(self._decide, due, proposals))
            for partition, proposal in proposals.items():
                proposal.followers.withdraw()
                partition.advance_high_watermark()
                await pacer.breathe()

    async def _commit(self, decide: partial[Steps[list[MetadataRecord]]]) -> None:
        """Returns only when no earlier attempt can take effect any more."""
        is_due = bool(await paced(decide(self._controller.image)))
        while is_due:
            try:
                await self._controller.commit(decide)
                return
            except ApiError:
                await self._scheduler.sleep(_RETRY_MS)

    def _decide(
        self,
        due: dict[Partition, None],
        proposals: dict[Partition, _Proposal],
        image: MetadataImage,
    ) -> Steps[list[MetadataRecord]]:
        records, node = list[MetadataRecord](), self._config.node_id
        for partition in due if self._replicas.is_registered else ():
            yield None
            before = state = image.state_of(partition.log.topic_id, partition.index)
            if state is None or not partition.is_hosted:
                continue
            policy = ElectionPolicy.of(partition.log.config)
            if partition.has_failed:
                state = elections.after_unclean_shutdown(state, node, policy)
            elif (
                proposal := proposals.get(partition)
            ) and proposal.followers is partition.followers:
                joining = [n for n, epoch in proposal.joining.items() if image.is_live_at(n, epoch)]
                state = elections.expand_isr(state, joining)
                state = elections.shrink_isr(state, proposal.followers.lagging, policy)
                for outdated in proposal.followers.outdated.intersection(state.last_known_elr):
                    # Under another leader, the outdated replica may be the best that is left.
                    if state.leader == node:
                        state = elections.after_data_loss(state, outdated, policy)
            state = elections.settle(with_own_log_end(state, partition, node), image.live, policy)
            records += [state] if state != before else []
        return records


def with_own_log_end(state: PartitionRecord, partition: Partition, node: int) -> PartitionRecord:
    if partition.has_failed:
        return elections.with_log_end(state, node, UNREADABLE, UNREADABLE)
    if partition.role is Role.TRUNCATING:  # It is reviewed again after the truncation.
        return state
    return elections.with_log_end(state, node, partition.last_epoch, partition.log.end_offset)
