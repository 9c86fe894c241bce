"""A transactional producer, and a job that copies its records exactly once."""

from kbroker.client import groups
from kbroker.protocol.messages.offset_commit import (
    CommitPartition,
    CommitTopic,
    OffsetCommitRequest,
)
from kbroker.protocol.messages.offset_fetch import OffsetFetchRequest
from kbroker.rpc.errors import check
from tests.history.checker import Job
from tests.history.events import COMMITTED
from tests.simulation.client import GROUP, NotYetError
from tests.simulation.workloads.producers import Draft, TransactionalProducer
from tests.simulation.workloads.workload import Workload, poll, together


class Transactions(Workload):
    name = "transactions"

    async def setup(self):
        self.inputs = await self.create("input", 2)
        self.outputs = await self.create("output", 1)
        self.job = TransactionalProducer(self, "job")

    async def run(self):
        await together(
            self.keep_transacting("producer", self.inputs),
            self.keep_reading("reader", self.inputs + self.outputs, COMMITTED),
            self._keep_copying(),
        )

    async def check(self):
        ends = await self.write_last(self.inputs)

        async def copy_the_rest(key):
            while await self._copy(key):
                pass
            if not self.job.is_ready or self._positions.get(key, 0) < ends[key]:
                raise NotYetError(f"the job has not reached {ends[key]} in {key}")

        for key in self.inputs:
            await self.job.client.retry(copy_the_rest, key)
        group = self.job.client.name
        stored = await groups.committed(self.admin.cluster, group, stable=True)
        offsets = {(group, *key): each.offset for key, each in stored.items() if key in ends}
        logs = await self.read_all(ends | {self.outputs[0]: self._output_end()})
        self.check_history(logs, offsets, [Job(group, "input", "output")])

    async def _keep_copying(self):
        while not self.simulation.is_stopping:
            await self._copy(self.job.client.rng.choice(self.inputs))
            await self.job.client.pause(0.7)

    async def _copy(self, key):
        """Returns whether the job has moved on."""
        job = self.job
        if not job.is_ready:
            self._positions = await job.client.retry(self._restart)
        before = self._positions.get(key, 0)
        entries, position = await poll(job.client, key, before)
        writes = [(self.outputs[0], [Draft(source=each.name) for each in entries])]
        if not entries or await job.transact(writes, {key: position}):
            self._positions[key] = position
        return self._positions.get(key, 0) > before

    async def _restart(self):
        client = self.job.client
        await self.job.start()
        request = OffsetFetchRequest(client.name, None, [], True)
        reply = await client.ask_coordinator(GROUP, client.name, request)
        check(reply.error_code, "read the job's offsets")
        positions = {}
        for topic in reply.topics:
            for each in topic.partitions:
                check(each.error_code, "read the job's offsets")
                positions[topic.name, each.partition_index] = max(each.committed_offset, 0)
        # A deposed coordinator may serve old offsets, as in Kafka, but it cannot store a commit.
        topics = [CommitTopic("output", partitions=[CommitPartition(0, 0)])]
        request = OffsetCommitRequest(client.name, topics=topics)
        reply = await client.ask_coordinator(GROUP, client.name, request)
        check(reply.topics[0].partitions[0].error_code, "confirm the job's coordinator")
        return positions

    def _output_end(self):
        events = [event for events in self.histories.values() for event in events]
        outputs = {e["value"] for e in events if e["kind"] == "sent" and e["topic"] == "output"}
        return 1 + max(
            e["offset"] for e in events if e["kind"] == "acknowledged" and e["value"] in outputs
        )
