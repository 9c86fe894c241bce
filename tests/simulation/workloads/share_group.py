"""Members of a share group accept, release, reject and drop records. Each must be settled once."""

import asyncio
from itertools import count

from kbroker.client import configs, groups
from kbroker.protocol.dead_letter import origin_in
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.share_acknowledge import (
    Acknowledgement,
    ShareAcknowledgeRequest,
    SharePartition,
    ShareTopic,
)
from kbroker.protocol.messages.share_fetch import ShareFetchRequest
from kbroker.protocol.messages.share_group_heartbeat import ShareGroupHeartbeatRequest
from kbroker.protocol.resources import ResourceType
from kbroker.rpc.errors import BrokerError, check
from tests.history.events import COMMITTED
from tests.simulation.checks import ACCEPT, REJECT, RELEASE, Delivery, require_none, share_faults
from tests.simulation.client import GROUP, PROGRESS_BOUND_S, NotYetError
from tests.simulation.workloads.workload import Workload, together

_HEARTBEAT_INTERVAL_S = 5
_JOIN_AGAIN = {Error.FENCED_MEMBER_EPOCH, Error.GROUP_ID_NOT_FOUND, Error.UNKNOWN_MEMBER_ID}
_OPEN_AGAIN = {
    Error.FENCED_STATE_EPOCH,
    Error.INVALID_RECORD_STATE,
    Error.INVALID_SHARE_SESSION_EPOCH,
    Error.SHARE_SESSION_NOT_FOUND,
}


class _Member:
    def __init__(self, workload, name):
        self.workload, self.client = workload, workload.client(name)
        self.ids = workload.name, self.client.name
        self.epoch = self.session_epoch = self.heartbeat_at_s = 0

    async def step(self):
        try:
            await self.client.retry(self._consume)
        except BrokerError as error:
            if error.code not in _JOIN_AGAIN | _OPEN_AGAIN:
                raise
            self.workload.simulation.note(f"{self.client.name}: {error}")
            if error.code in _JOIN_AGAIN:
                self.epoch = self.heartbeat_at_s = 0

    async def _consume(self):
        workload, client = self.workload, self.client
        if (now_s := asyncio.get_running_loop().time()) >= self.heartbeat_at_s:
            request = ShareGroupHeartbeatRequest(*self.ids, self.epoch, None, [workload.key[0]])
            reply = await client.ask_coordinator(GROUP, workload.name, request)
            check(reply.error_code, "send a heartbeat")
            self.epoch, self.heartbeat_at_s = reply.member_epoch, now_s + _HEARTBEAT_INTERVAL_S
        # Any failure from here on leaves the next attempt to open a new session.
        epoch, self.session_epoch = self.session_epoch, 0
        node_id, began = await client.leader(workload.key), workload.tick()
        request = ShareFetchRequest(*self.ids, epoch, max_records=10, batch_size=10)
        request.topics = self._topics([])
        fetched = self._checked(await client.ask(node_id, request))
        deliveries = [
            Delivery(offset, node_id, began)
            for partition in fetched
            for each in partition.acquired_records
            for offset in range(each.first_offset, each.last_offset + 1)
        ]
        workload.deliveries += deliveries
        if deliveries and client.rng.random() < 0.95:  # Otherwise their locks must expire.
            epoch += 1
            await self._acknowledge(node_id, epoch, deliveries)
        self.session_epoch = epoch + 1

    async def _acknowledge(self, node_id, epoch, deliveries):
        for each in deliveries:
            (each.answer,) = self.client.rng.choices([ACCEPT, RELEASE, REJECT], [6, 3, 1])
        answers = [Acknowledgement(each.offset, each.offset, [each.answer]) for each in deliveries]
        request = ShareAcknowledgeRequest(*self.ids, epoch, topics=self._topics(answers))
        assert self._checked(await self.client.ask(node_id, request)), "an answer is missing"
        for each in deliveries:
            each.confirmed = self.workload.tick()
        answered = {each.offset: each.answer for each in deliveries}
        self.workload.done(f"{self.client.name} acknowledged {answered}")

    def _topics(self, answers):
        return [ShareTopic(self.workload.topic_id, [SharePartition(0, answers)])]

    def _checked(self, reply):
        partitions = [each for topic in reply.responses for each in topic.partitions]
        for each in reply, *partitions:
            check(each.error_code, "use a share session", each.error_message)
        return partitions


class ShareGroup(Workload):
    name = "share-group"

    async def setup(self):
        (self.key,) = await self.create("jobs", 1)
        enabled = {"errors.deadletterqueue.group.enable": "true"}
        (self.dead_letters,) = await self.create("dlq.jobs", 1, enabled)
        self.topic_id = (await self.admin.retry(self.admin.topics, ["jobs"]))["jobs"].topic_id
        settings = {
            "share.auto.offset.reset": "earliest",
            "share.delivery.count.limit": "3",
            "share.record.lock.duration.ms": "15000",
            "errors.deadletterqueue.topic.name": "dlq.jobs",
            "errors.deadletterqueue.copy.record.enable": "true",
        }
        await configs.alter(self.admin.cluster, ResourceType.GROUP, self.name, settings)
        self.members = [_Member(self, "a"), _Member(self, "b")]
        self.deliveries, self.tick = [], count().__next__

    async def run(self):
        await together(
            self.keep_writing("producer", [self.key]), *map(self._keep_consuming, self.members)
        )

    async def check(self):
        logs = await self.read_all(await self.write_last([self.key]))
        self.check_history(logs)
        log, loop = logs[COMMITTED][self.key], asyncio.get_running_loop()
        deadline_s = loop.time() + PROGRESS_BOUND_S
        while (start := await self.admin.retry(self._start_offset)) < log.end:
            assert loop.time() < deadline_s, f"{self.name} stays at {start} of {log.end}"
            await self.members[0].step()
            await self.admin.pause(1)
        letters = []
        for each in (await self.read(self.dead_letters, 0)).entries:
            origin = origin_in((name.decode(), value) for name, value in each.headers)
            letters.append((origin.offset, each.value))
            self.simulation.count("dead letter checked")
        require_none(self.name, list(share_faults(log.entries, self.deliveries, letters)))

    async def _keep_consuming(self, member):
        while not self.simulation.is_stopping:
            await member.step()
            await member.client.pause(1)

    async def _start_offset(self):
        starts = await groups.share_start_offsets(self.admin.cluster, self.name)
        if self.key not in starts:
            await self.members[0].step()
            raise NotYetError("the group has no start offset")
        return starts[self.key].start_offset
