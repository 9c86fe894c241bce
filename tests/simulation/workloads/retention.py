"""DeleteRecords and retention: only a prefix goes, and only as far as was asked or allowed."""

import asyncio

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
from tests.simulation.loop import EPOCH_MS
from tests.simulation.workloads.producers import Draft, Producer, padded
from tests.simulation.workloads.workload import Workload, together

_RETENTION_BYTES = 1000
_DAY_MS = 24 * 3600 * 1000
# The faults move a clock by less than three days, so none can change which of the two has expired.
_RETENTION_MS, _EXPIRED_AGE_MS, _KEPT_AGE_MS = 7 * _DAY_MS, 8 * _DAY_MS, 4 * _DAY_MS
_ROLL_S, _RETENTION_CHECK_S = 2, 4


class Retention(Workload):
    name = "retention"

    async def setup(self):
        (self.purged,) = await self.create("purged", 1, {"segment.ms": "3000"})
        settings = {"segment.ms": str(1000 * _ROLL_S), "retention.bytes": str(_RETENTION_BYTES)}
        (self.bounded,) = await self.create("bounded", 1, settings)
        settings = {"message.timestamp.type": "CreateTime", "retention.ms": str(_RETENTION_MS)}
        (self.aged,) = await self.create("aged", 1, settings)
        self.keys = [self.purged, self.bounded]
        self.first_kept = None
        self.asked = self.confirmed = 0

    async def run(self):
        await together(
            self.keep_writing("producer", self.keys),
            self.keep_transacting("transactional", self.keys),
            self._keep_deleting(),
            self._keep_writing_aged(),
        )

    async def check(self):
        ends = await self.write_last([*self.keys, self.aged])

        async def read_from_one_start():
            await self._require_deleted(self.admin)
            if (start := await self.admin.list_offset(self.aged, EARLIEST)) < self.first_kept:
                raise NotYetError(f"the records from {start} to {self.first_kept} have expired")
            logs = await self.read_all(ends)
            if any(logs[COMMITTED][k].start != logs[UNCOMMITTED][k].start for k in ends):
                raise NotYetError("retention goes on")
            return logs

        logs = await self.admin.retry(read_from_one_start)
        starts = {key: log.start for key, log in logs[COMMITTED].items()}
        assert starts[self.purged] <= self.asked, f"{starts}, but {self.asked} was asked for"
        assert starts[self.aged] == self.first_kept, f"{starts}, but {self.first_kept} is too young"
        self.check_history(logs, histories=without_deleted(self.histories, starts))
        await self._check_size_is_kept()

    async def _check_size_is_kept(self):
        """Beside faults, a log may count bytes that it truncates later, so this runs after."""
        producer, draft = Producer(self, "filler"), padded(self.rng, _RETENTION_BYTES // 2)
        needed = await producer.write(self.bounded, [draft])
        await asyncio.sleep(_ROLL_S + 0.1)
        await producer.write(self.bounded, [draft])
        await asyncio.sleep(_RETENTION_CHECK_S + 0.1)
        start = await self.admin.retry(self.admin.list_offset, self.bounded, EARLIEST)
        assert start <= needed, f"the log starts at {start}, and keeps less than retention.bytes"
        if start:
            self.simulation.count("log cut by size")

    async def _keep_writing_aged(self):
        """Expired records, and then younger ones. The jump in time starts a new segment."""
        producer, loop = Producer(self, "aging"), asyncio.get_running_loop()

        def write(age_ms):
            timestamp = EPOCH_MS + int(1000 * loop.time()) - age_ms
            return producer.write(self.aged, [Draft(timestamp=timestamp)])

        for _ in range(self.rng.randint(1, 10)):
            await write(_EXPIRED_AGE_MS)
            await producer.client.pause(1.5)
        self.first_kept = await write(_KEPT_AGE_MS)
        while not self.simulation.is_stopping:
            await write(_KEPT_AGE_MS)
            await producer.client.pause(2)

    async def _keep_deleting(self):
        client = self.client("deleter")
        while not self.simulation.is_stopping:
            await client.pause(4)
            await client.retry(self._require_deleted, client)  # The next one would hide a miss.
            await client.retry(self._delete, client)

    async def _require_deleted(self, client):
        """A leader that missed a deletion hears of it from a follower."""
        known = max([self.confirmed, *self._replica_starts()])
        if (start := await client.list_offset(self.purged, EARLIEST)) < known:
            raise NotYetError(f"the log starts at {start}, not at {known}")

    def _replica_starts(self):
        return [
            each.log.start_offset
            for node in self.simulation.nodes.values()
            for each in node.replicas.of_topic(self.purged[0])
            if each.is_hosted
        ]

    async def _delete(self, client):
        topic, index = self.purged
        route = await client.route(self.purged)
        offset = max(0, await client.list_offset(self.purged, LATEST) - client.rng.randrange(20))
        self.asked = max(self.asked, offset)
        topics = [DeleteRecordsTopic(topic, [DeleteRecordsPartition(index, offset)])]
        reply = await client.ask_leader(
            self.purged, DeleteRecordsRequest(topics, BROKER_TIMEOUT_MS)
        )
        (outcome,) = reply.topics[0].partitions
        is_beyond = outcome.error_code == Error.OFFSET_OUT_OF_RANGE
        if is_beyond and await client.is_outdated(self.purged, route):
            raise NotYetError("a new leader's high watermark lags")
        check(outcome.error_code, "delete records")
        # A deletion that only one replica knows is lost if that replica is wiped.
        is_shared = sum(start >= offset for start in self._replica_starts()) > 1
        if is_shared or not self.simulation.wipes_a_disk:
            self.confirmed = max(self.confirmed, offset)
        if offset:
            self.simulation.count("records deleted on request")
        self.done(f"{client.name} deleted the records before {offset}")
