"""Moves the replicas of any topic, the internal ones too, while the other workloads use them."""

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.alter_partition_reassignments import (
    AlterPartitionReassignmentsRequest,
    PartitionMove,
    TopicMoves,
)
from kbroker.protocol.messages.common import by_topic
from kbroker.protocol.messages.elect_leaders import PREFERRED, ElectLeadersRequest
from kbroker.protocol.messages.list_partition_reassignments import (
    ListPartitionReassignmentsRequest,
)
from kbroker.rpc.errors import check
from tests.simulation.client import NotYetError
from tests.simulation.workloads.workload import REPLICAS, Workload, together


class Reassignment(Workload):
    name = "reassignment"

    async def setup(self):
        self.keys = await self.create("moved", 1)

    async def run(self):
        await together(self.keep_writing("producer", self.keys), self._keep_moving())

    async def check(self):
        await self.admin.retry(self._require_no_moves)
        self.check_history(await self.read_all(await self.write_last(self.keys)))

    async def _keep_moving(self):
        while not self.simulation.is_stopping:
            await self.admin.retry(self._move)
            await self.admin.pause(2)

    async def _move(self):
        topics = await self.admin.topics()
        if not topics:
            raise NotYetError("the broker knows no topic")
        name = self.rng.choice(list(topics))
        index = self.rng.randrange(len(topics[name].partitions))
        is_cancelling = self.rng.random() < 0.15
        target = None if is_cancelling else self.rng.sample(self.simulation.node_ids, REPLICAS)
        moves = [TopicMoves(name, [PartitionMove(index, target)])]
        reply = await self.admin.ask_any(AlterPartitionReassignmentsRequest(topics=moves))
        check(reply.error_code, "move replicas", reply.error_message)
        (outcome,) = reply.responses[0].partitions
        if outcome.error_code != Error.NO_REASSIGNMENT_IN_PROGRESS:
            check(outcome.error_code, f"move {name}-{index}", outcome.error_message)
            self.done(f"{name}-{index} is to move to {target or 'where it was'}")
        await self.admin.ask_any(ElectLeadersRequest(PREFERRED, by_topic([(name, index)])))

    async def _require_no_moves(self):
        reply = await self.admin.ask_any(ListPartitionReassignmentsRequest())
        check(reply.error_code, "list the moves")
        if reply.topics:
            raise NotYetError(f"replicas still move: {reply.topics}")
