"""A write that joins its transaction by itself (KIP-890), at a coordinator that lacks replicas."""

import asyncio

import pytest

from kbroker.protocol.batch import TRANSACTIONAL
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker.protocol.messages.produce import (
    ACKS_ALL,
    ProducePartition,
    ProduceRequest,
    ProduceTopic,
)
from kbroker.protocol.records import Record, build_batch
from kbroker.rpc.errors import BrokerError, check
from tests.simulation.client import BROKER_TIMEOUT_MS, TRANSACTION
from tests.simulation.faults import Fault
from tests.simulation.run import Plan, Simulation
from tests.simulation.workloads.workload import Workload


class LoneCoordinator(Workload):
    name = "lone"

    async def setup(self):
        (self.key,) = await self.create(self.name, 1, {"min.insync.replicas": "1"})
        self.producer = await self.admin.retry(self._init_producer_id)

    async def run(self):
        await asyncio.sleep(20)  # Virtual time. By then node 1 leads everything, alone.
        self.admin.forget_routes()
        with pytest.raises(BrokerError) as refusal:
            await self._write()
        assert refusal.value.code == Error.NOT_ENOUGH_REPLICAS

    async def check(self):
        assert await self.admin.retry(self._write) == 0

    async def _init_producer_id(self):
        request = InitProducerIdRequest(self.name, 10_000)
        reply = await self.admin.ask_coordinator(TRANSACTION, self.name, request)
        check(reply.error_code, "get a producer id")
        return reply

    async def _write(self):
        batch = build_batch(
            [Record(None, b"value")],
            attributes=TRANSACTIONAL,
            producer_id=self.producer.producer_id,
            producer_epoch=self.producer.producer_epoch,
            base_sequence=0,
        )
        topics = [ProduceTopic(self.name, partition_data=[ProducePartition(0, batch)])]
        request = ProduceRequest(self.name, ACKS_ALL, BROKER_TIMEOUT_MS, topics)
        node_id = await self.admin.retry(self.admin.leader, self.key)
        (outcome,) = (await self.admin.ask(node_id, request, 12)).responses[0].partition_responses
        check(outcome.error_code, "write")
        return outcome.base_offset


def test_the_write_is_refused_with_an_error_that_producers_retry():
    faults = [Fault(1, "restart", 2, 25, 1, 0.5), Fault(4, "restart", 3, 22, 1, 0.5)]
    outcome = Simulation(Plan(0, 3, dict(enumerate(faults))), lambda s: [LoneCoordinator(s)]).run()
    assert not outcome.failure, outcome.failure.traceback
