"""Members of a classic or a KIP-848 group come and go, and commit offsets for what they own."""

import asyncio
from itertools import count

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.consumer_group_heartbeat import (
    ConsumerGroupHeartbeatRequest,
    PartitionsOfTopic,
)
from kbroker.protocol.messages.heartbeat import HeartbeatRequest
from kbroker.protocol.messages.join_group import JoinGroupRequest, JoinProtocol
from kbroker.protocol.messages.leave_group import LeaveGroupRequest
from kbroker.protocol.messages.offset_commit import (
    CommitPartition,
    CommitTopic,
    OffsetCommitRequest,
)
from kbroker.protocol.messages.offset_fetch import OffsetFetchRequest
from kbroker.protocol.messages.sync_group import MemberAssignment, SyncGroupRequest
from kbroker.rpc.errors import BrokerError, check
from tests.simulation.checks import Commit, Takeover, group_faults, require_none
from tests.simulation.client import GROUP, PROGRESS_BOUND_S
from tests.simulation.workloads.workload import Workload, together

_PARTITIONS = 3
_SESSION_TIMEOUT_MS = _REBALANCE_TIMEOUT_MS = 6000
_JOIN_TIMEOUT_S = 12
_LEAVE_EPOCH, _STATIC_LEAVE_EPOCH = -1, -2
_JOIN_AGAIN = {
    Error.FENCED_INSTANCE_ID,
    Error.FENCED_MEMBER_EPOCH,
    Error.GROUP_ID_NOT_FOUND,
    Error.ILLEGAL_GENERATION,
    Error.MEMBER_ID_REQUIRED,
    Error.REBALANCE_IN_PROGRESS,
    Error.STALE_MEMBER_EPOCH,
    Error.UNKNOWN_MEMBER_ID,
    Error.UNRELEASED_INSTANCE_ID,
}


class _Member:
    """A commit's offset is its number in the workload, so that a read names one commit."""

    def __init__(self, workload, client, instance_id=None):
        self.workload, self.client, self.group = workload, client, workload.name
        self.id, self.epoch, self.owned = "", 0, []
        self.instance_id = instance_id
        self.predecessor = None  # The last member with its instance id.

    @property
    def owner(self):
        """A static member's successor keeps its partitions, in the same epoch."""
        return self.instance_id or self.id

    async def step(self):
        try:
            await self.client.retry(self.heartbeat)
            if self.owned:
                await self._commit(self.client.rng.choice(self.owned))
                if self.predecessor:
                    await self.predecessor.require_fenced()
                    self.predecessor = None
        except BrokerError as error:
            if not self._may_join_again(error.code):
                raise
            self.workload.simulation.note(f"{self.client.name}: {error}")
            self.refused(error.code)

    def _may_join_again(self, code):
        """A stock consumer fails for good if another member holds its instance id. That one can
        only be a predecessor, or come of an attempt that failed."""
        if code == Error.FENCED_INSTANCE_ID:
            return self.instance_id and self.client.failures
        if code == Error.UNRELEASED_INSTANCE_ID:
            return self.instance_id and (self.predecessor or self.client.failures)
        return code in _JOIN_AGAIN

    async def require_fenced(self):
        try:
            await self._commit(self.owned[0])
        except BrokerError as error:
            if error.code not in _JOIN_AGAIN:
                raise
            self.workload.simulation.count("static member replaced and fenced")
        else:
            raise AssertionError(f"{self.id} commits after its successor has")

    async def ask(self, request, **options):
        reply = await self.client.ask_coordinator(GROUP, self.group, request, **options)
        check(reply.error_code, f"send {type(request).__name__}")
        return reply

    async def take_over(self, epoch, partitions):
        """Reads the offsets from the coordinator that has just made the assignment."""
        began = self.workload.tick()
        stored = {}
        for topic in (await self.ask(OffsetFetchRequest(self.group, None, [], True))).topics:
            for each in topic.partitions:
                check(each.error_code, "read offsets")
                stored[each.partition_index] = each.committed_offset
        self.workload.takeovers += [
            Takeover(index, self.owner, epoch, began, stored.get(index, -1)) for index in partitions
        ]
        self.workload.done(f"{self.client.name} owns {partitions} in epoch {epoch}")

    async def _commit(self, index):
        workload, failures = self.workload, self.client.failures
        commit = Commit(index, self.owner, self.epoch, workload.tick())
        workload.commits.append(commit)
        topics = [CommitTopic(self.group, partitions=[CommitPartition(index, commit.began)])]
        request = OffsetCommitRequest(
            self.group, self.epoch, self.id, self.instance_id, topics=topics
        )

        async def attempt():
            reply = await self.client.ask_coordinator(GROUP, self.group, request)
            check(reply.topics[0].partitions[0].error_code, "commit an offset")

        await self.client.retry(attempt)
        commit.confirmed = workload.tick()
        commit.may_repeat = self.client.failures != failures
        workload.done(f"{self.client.name} committed {commit.began} for partition {index}")
        if workload.simulation.is_stopping:
            workload.idle.discard(index)


class _ClassicMember(_Member):
    is_joined = False

    async def heartbeat(self):
        if self.is_joined:
            await self.ask(HeartbeatRequest(self.group, self.epoch, self.id, self.instance_id))
            return
        timeouts = _SESSION_TIMEOUT_MS, _REBALANCE_TIMEOUT_MS
        protocols = [JoinProtocol("shuffle", b"")]
        join = JoinGroupRequest(
            self.group, *timeouts, self.id, self.instance_id, "simulation", protocols
        )
        joined = await self.client.ask_coordinator(
            GROUP, self.group, join, timeout_s=_JOIN_TIMEOUT_S
        )
        self.id = joined.member_id or self.id
        check(joined.error_code, "join")
        ids = [each.member_id for each in joined.members]
        owners = self.client.rng.choices(ids, k=_PARTITIONS) if ids else []
        assignments = [
            MemberAssignment(each, bytes(n for n, owner in enumerate(owners) if owner == each))
            for each in ids
        ]
        sync = SyncGroupRequest(self.group, joined.generation_id, self.id, self.instance_id)
        sync.assignments = assignments
        sync.protocol_type, sync.protocol_name = joined.protocol_type, joined.protocol_name
        owned = list((await self.ask(sync, timeout_s=_JOIN_TIMEOUT_S)).assignment)
        await self.take_over(joined.generation_id, owned)
        self.epoch, self.owned, self.is_joined = joined.generation_id, owned, True

    def refused(self, code):
        self.owned, self.is_joined = [], False
        if code in (Error.FENCED_INSTANCE_ID, Error.UNKNOWN_MEMBER_ID):
            self.id = ""

    async def leave(self):
        if not self.instance_id:
            await self.ask(LeaveGroupRequest(self.group, self.id))


class _ConsumerMember(_Member):
    def __init__(self, workload, client, instance_id=None):
        super().__init__(workload, client, instance_id)
        self.id = f"{client.name}-{workload.tick()}"

    async def heartbeat(self):
        """Every heartbeat is a full one, as a stock client's is after an error."""
        owned = [PartitionsOfTopic(self.workload.topic_id, self.owned)] if self.owned else []
        request = ConsumerGroupHeartbeatRequest(self.group, self.id, self.epoch, self.instance_id)
        request.rebalance_timeout_ms = _REBALANCE_TIMEOUT_MS
        request.subscribed_topic_names, request.topic_partitions = [self.group], owned
        reply = await self.ask(request)
        self.epoch = reply.member_epoch
        if reply.assignment:
            assigned = sorted(n for t in reply.assignment.topic_partitions for n in t.partitions)
            if gained := [index for index in assigned if index not in self.owned]:
                await self.take_over(self.epoch, gained)
            self.owned = assigned

    def refused(self, code):
        if code != Error.STALE_MEMBER_EPOCH:
            self.epoch, self.owned = 0, []

    async def leave(self):
        epoch = _STATIC_LEAVE_EPOCH if self.instance_id else _LEAVE_EPOCH
        await self.ask(ConsumerGroupHeartbeatRequest(self.group, self.id, epoch, self.instance_id))


class _Group(Workload):
    async def setup(self):
        self.keys = await self.create(self.name, _PARTITIONS)
        self.topic_id = (await self.admin.retry(self.admin.topics, [self.name]))[self.name].topic_id
        self.commits, self.takeovers = [], []
        self.idle = set(range(_PARTITIONS))  # Without a commit since the faults ended.
        self.tick = count().__next__

    async def run(self):
        await together(self._keep_consuming("a"), self._keep_consuming("b"))

    async def check(self):
        reader = self.member_class(self, self.admin)
        last_epoch = max(each.epoch for each in self.commits)
        await self.admin.retry(reader.take_over, last_epoch + 2**20, list(range(_PARTITIONS)))
        require_none(self.name, list(group_faults(self.commits, self.takeovers)))
        await self.write_last(self.keys)

    async def _keep_consuming(self, name):
        client, loop = self.client(name), asyncio.get_running_loop()
        instance_id = client.name if client.rng.random() < 0.4 else None
        member, deadline_s = self.member_class(self, client, instance_id), None
        while self.idle:
            await member.step()
            await client.pause(0.7)
            if self.simulation.is_stopping:
                deadline_s = deadline_s or loop.time() + PROGRESS_BOUND_S
                assert loop.time() < deadline_s, f"{self.name} commits nothing for {self.idle}"
            elif member.owned and client.rng.random() < 0.1:
                if client.rng.random() < 0.9:  # Otherwise it dies, and its session must expire.
                    await self._leave(member)
                last, member = member, self.member_class(self, client, instance_id)
                member.predecessor = last if instance_id else None

    async def _leave(self, member):
        try:
            await member.client.retry(member.leave)
        except BrokerError as error:
            if error.code not in _JOIN_AGAIN:
                raise


class ClassicGroup(_Group):
    name = "classic-group"
    member_class = _ClassicMember


class ConsumerGroup(_Group):
    name = "consumer-group"
    member_class = _ConsumerMember
