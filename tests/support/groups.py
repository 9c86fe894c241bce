"""Group requests over the wire, and a classic group on a host that does no I/O."""

import itertools

from kbroker.config.broker import BrokerConfig
from kbroker.group_coordinator.classic.group import ClassicGroup
from kbroker.group_coordinator.classic.join import join
from kbroker.group_coordinator.group import ClientInfo, Committer, JoinCall
from kbroker.group_coordinator.records import from_entry, to_entry
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker.protocol.messages.heartbeat import HeartbeatRequest
from kbroker.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse, JoinProtocol
from kbroker.protocol.messages.leave_group import LeavingMember
from kbroker.protocol.messages.offset_commit import (
    CommitPartition,
    CommitTopic,
    OffsetCommitRequest,
)
from kbroker.protocol.messages.offset_fetch import OffsetFetchRequest, OffsetFetchTopic
from kbroker.protocol.messages.sync_group import (
    MemberAssignment,
    SyncGroupRequest,
    SyncGroupResponse,
)

SESSION_MS = 10_000
REBALANCE_MS = 60_000
# The newest versions that name topics, and one group.
COMMIT_VERSION, OFFSET_FETCH_VERSION = 9, 7


def join_request(group_id, member_id="", instance_id=None, protocols=None, **fields):
    protocols = {"range": b"topics"} if protocols is None else protocols
    usual = {
        "session_timeout_ms": SESSION_MS,
        "rebalance_timeout_ms": REBALANCE_MS,
        "protocol_type": "consumer",
    }
    return JoinGroupRequest(
        group_id,
        member_id=member_id,
        group_instance_id=instance_id,
        protocols=[JoinProtocol(*each) for each in protocols.items()],
        **usual | fields,
    )


def sync_request(group_id, joined, assignments=None, instance_id=None):
    return SyncGroupRequest(
        group_id,
        joined.generation_id,
        joined.member_id,
        instance_id,
        "consumer",
        joined.protocol_name,
        [MemberAssignment(*each) for each in (assignments or {}).items()],
    )


def commit_request(group_id, topic, offset, partition=0, metadata="", joined=None):
    entry = CommitPartition(partition, offset, committed_metadata=metadata)
    member = (joined.generation_id, joined.member_id) if joined else ()
    return OffsetCommitRequest(group_id, *member, topics=[CommitTopic(topic, partitions=[entry])])


def find_coordinator(wire, group_id):
    return wire.call(FindCoordinatorRequest(coordinator_keys=[group_id])).coordinators[0]


def join_alone(wire, group_id, instance_id=None, **fields):
    """Makes a stable group of one, and returns the reply to its join."""
    joined = wire.call(join_request(group_id, instance_id=instance_id, **fields))
    if joined.error_code == Error.MEMBER_ID_REQUIRED:
        joined = wire.call(join_request(group_id, joined.member_id, **fields))
    synced = wire.call(sync_request(group_id, joined, {joined.member_id: b"all"}, instance_id))
    assert synced.error_code == Error.NONE
    return joined


def heartbeat(wire, group_id, joined, instance_id=None):
    request = HeartbeatRequest(group_id, joined.generation_id, joined.member_id, instance_id)
    return wire.call(request).error_code


def commit(wire, *arguments, version=COMMIT_VERSION, **options):
    response = wire.call(commit_request(*arguments, **options), version)
    return response.topics[0].partitions[0].error_code


def committed(wire, group_id, topic, partition=0):
    request = OffsetFetchRequest(group_id, [OffsetFetchTopic(topic, partition_indexes=[partition])])
    return wire.call(request, OFFSET_FETCH_VERSION).topics[0].partitions[0]


class FakeHost:
    def __init__(self, clock, settings):
        self.config = BrokerConfig({"group.initial.rebalance.delay.ms": "0", **settings})
        self.now_ms = clock.now_ms
        self.stored = []
        self.timers = {}
        self.timers_fired = 0
        self._clock = clock
        self._ids = itertools.count(1)

    def new_member_id(self, prefix):
        return f"{prefix}-{next(self._ids)}"

    def write(self, records):
        self.stored += [from_entry(*to_entry(record))[1] for record in records]

    def set_timer(self, key, delay_ms, on_expiry):
        def expire():
            self.timers_fired += 1
            assert self.timers_fired < 5000, "a timer keeps setting itself"
            del self.timers[key]
            on_expiry()

        self.cancel_timer(key)
        self.timers[key] = self._clock.call_later(delay_ms, expire)

    def cancel_timer(self, key):
        if timer := self.timers.pop(key, None):
            timer.cancel()


class Consumer:
    """`joined` and `synced` are the answers to its last requests, or None while those wait."""

    def __init__(self, group, name, *, static=False, version=3, **join_fields):
        self.group = group
        self.name = name
        self.instance_id = name if static else None
        self.version = version
        self.join_fields = join_fields
        self.id = ""
        self.generation = -1
        self.joined = self.synced = None
        self.answers = []  # For each join and sync, all the replies that it got.

    def join(self, **changes):
        def on_reply(response):
            self.joined = response
            if response.error_code in (Error.NONE, Error.MEMBER_ID_REQUIRED):
                self.id, self.generation = response.member_id, response.generation_id

        self.join_fields |= changes
        self.joined = None
        request = join_request(self.group.id, self.id, self.instance_id, **self.join_fields)
        client = ClientInfo(self.name, "/host")
        self._ask(join, (JoinCall(request, self.version, client, {}),), on_reply, JoinGroupResponse)
        return self.joined

    def sync(self, assignments=None, **fields):
        self.synced = None
        entries = [MemberAssignment(each.id, data) for each, data in (assignments or {}).items()]
        identity = self.group.id, self.generation, self.id, self.instance_id
        request = SyncGroupRequest(*identity, assignments=entries, **fields)

        def on_reply(response):
            self.synced = response

        self._ask(ClassicGroup.await_assignment, (request,), on_reply, SyncGroupResponse)
        return self.synced

    def heartbeat(self):
        return self._code_of(self.group.heartbeat, self.id, self.instance_id, self.generation)

    def commit(self):
        committer = Committer(self.id, self.instance_id, self.generation, knows_epochs=False)
        return self._code_of(self.group.check_commit, committer, {})

    def leave(self):
        return self.group.leave([LeavingMember(self.id, self.instance_id)])[0]

    def _ask(self, operation, arguments, on_reply, response_type):
        answers = []
        self.answers.append(answers)

        def reply(response):
            answers.append(response)
            on_reply(response)

        try:
            operation(self.group, *arguments, reply)
        except ApiError as error:
            reply(response_type(error_code=error.code))

    def _code_of(self, operation, *arguments):
        try:
            operation(*arguments)
        except ApiError as error:
            return error.code
        return Error.NONE


class StoryGroup(ClassicGroup):
    def __init__(self, clock, settings=None):
        super().__init__("group", FakeHost(clock, settings or {}))
        self.clock = clock

    def arrive(self, name, **options):
        """A new client that has sent its first join."""
        consumer = Consumer(self, name, **options)
        consumer.join()
        return consumer

    def gather(self, *names, **options):
        """Members whose joins are answered. The first leads."""
        consumers = [self.arrive(name, **options) for name in names]
        self.clock.advance(0)
        return consumers

    def settle(self, *names, **options):
        """A stable group, in which each member's assignment is its name."""
        consumers = self.gather(*names, **options)
        for consumer in consumers:
            consumer.sync({each: each.name.encode() for each in consumers})
        return consumers

    def pass_time(self, delta_ms, *alive):
        """The members in `alive` send heartbeats meanwhile."""
        for start_ms in range(0, delta_ms, 1000):
            for consumer in alive:
                consumer.heartbeat()
            self.clock.advance(min(1000, delta_ms - start_ms))
