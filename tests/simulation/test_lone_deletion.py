"""A DeleteRecords that empties a log while only its leader is up."""

import asyncio

from kbroker.protocol.messages.delete_records import (
    DeleteRecordsPartition,
    DeleteRecordsRequest,
    DeleteRecordsTopic,
)
from kbroker.rpc.errors import check
from kbroker.rpc.list_offsets import EARLIEST, LATEST
from tests.simulation.client import BROKER_TIMEOUT_MS, NotYetError
from tests.simulation.faults import Fault
from tests.simulation.run import Plan, Simulation
from tests.simulation.workloads.producers import Draft, Producer
from tests.simulation.workloads.workload import Workload


class LoneDeletion(Workload):
    name = "purged"

    async def setup(self):
        (self.key,) = await self.create(self.name, 1)
        await Producer(self, "producer").write(self.key, [Draft(), Draft()])

    async def run(self):
        await asyncio.sleep(12)  # Virtual time. By then node 1 leads alone.
        assert list(self.simulation.nodes) == [1]
        self.admin.forget_routes()
        await self.admin.retry(self._delete)

    async def check(self):
        await self.admin.retry(self._require_deleted)

    async def _delete(self):
        self.end = await self.admin.list_offset(self.key, LATEST)
        assert self.end == 2
        topics = [DeleteRecordsTopic(self.name, [DeleteRecordsPartition(0, self.end)])]
        request = DeleteRecordsRequest(topics, BROKER_TIMEOUT_MS)
        reply = await self.admin.ask_leader(self.key, request)
        check(reply.topics[0].partitions[0].error_code, "delete records")

    async def _require_deleted(self):
        if (start := await self.admin.list_offset(self.key, EARLIEST)) != self.end:
            raise NotYetError(f"the log starts at {start}")


def test_it_holds_after_a_replica_that_missed_it_has_led():
    faults = [
        Fault(1, "restart", 2, 20, 1, 0.5),
        Fault(4, "restart", 3, 17, 1, 0.5),
        Fault(15, "restart", 1, 20, 2, 0.5),
    ]
    outcome = Simulation(Plan(0, 3, dict(enumerate(faults))), lambda s: [LoneDeletion(s)]).run()
    assert not outcome.failure, outcome.failure.traceback
