"""DeleteRecords and retention: only a prefix goes, and only as far as was asked."""

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.delete_records import (
    DeleteRecordsPartition,
    DeleteRecordsRequest,
    DeleteRecordsTopic,
)
from kbroker.rpc.errors import check
from kbroker.rpc.list_offsets import EARLIEST, LATEST
from tests.history.events import COMMITTED, UNCOMMITTED
from tests.simulation.checks import without_deleted
from tests.simulation.client import BROKER_TIMEOUT_MS, NotYetError
from tests.simulation.workloads.workload import Workload, together


class Retention(Workload):
    name = "retention"

    async def setup(self):
        (self.purged,) = await self.create("purged", 1, {"segment.ms": "3000"})
        settings = {"segment.ms": "2000", "retention.bytes": "1000"}
        self.keys = [self.purged, *await self.create("bounded", 1, settings)]
        self.asked = self.confirmed = 0

    async def run(self):
        await together(
            self.keep_writing("producer", self.keys),
            self.keep_transacting("transactional", self.keys),
            self._keep_deleting(),
        )

    async def check(self):
        ends = await self.write_last(self.keys)

        async def read_from_one_start():
            # A leader that missed a deletion hears of it from a follower.
            if (start := await self.admin.list_offset(self.purged, EARLIEST)) < self.confirmed:
                raise NotYetError(f"the log starts at {start}, not at {self.confirmed}")
            logs = await self.read_all(ends)
            if any(logs[COMMITTED][k].start != logs[UNCOMMITTED][k].start for k in self.keys):
                raise NotYetError("retention goes on")
            return logs

        logs = await self.admin.retry(read_from_one_start)
        starts = {key: log.start for key, log in logs[COMMITTED].items()}
        assert starts[self.purged] <= self.asked, f"{starts}, but {self.asked} was asked for"
        self.check_history(logs, histories=without_deleted(self.histories, starts))

    async def _keep_deleting(self):
        client = self.client("deleter")
        while not self.simulation.is_stopping:
            await client.pause(4)
            await client.retry(self._delete, client)

    async def _delete(self, client):
        topic, index = self.purged
        offset = max(0, await client.list_offset(self.purged, LATEST) - client.rng.randrange(20))
        self.asked = max(self.asked, offset)
        topics = [DeleteRecordsTopic(topic, [DeleteRecordsPartition(index, offset)])]
        reply = await client.ask_leader(
            self.purged, DeleteRecordsRequest(topics, BROKER_TIMEOUT_MS)
        )
        (outcome,) = reply.topics[0].partitions
        if outcome.error_code == Error.OFFSET_OUT_OF_RANGE:
            raise NotYetError("a new leader's high watermark lags")
        check(outcome.error_code, "delete records")
        self.confirmed = max(self.confirmed, offset)
        self.done(f"{client.name} deleted the records before {offset}")
