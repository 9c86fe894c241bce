"""A real broker on the test's own loop, and consumers of both protocols that act one step at a
time. Nothing runs between steps, so a seed always tells the same story."""

import asyncio

from kbroker.api.router import core_handler
from kbroker.config.broker import DEV_SETTINGS
from kbroker.config.sources import SettingsSource, merge
from kbroker.extensions.installed import EXTENSIONS
from kbroker.group_coordinator.consumer.classic_protocol import with_topic_ids, write_assignment
from kbroker.group_coordinator.consumer.member_assignment import by_topic_id
from kbroker.network.replies import DeferredResponse
from kbroker.network.server import ClientConnection
from kbroker.node import Node
from kbroker.protocol.apis import Api
from kbroker.protocol.classic_consumer import Subscription, read_assignment, read_subscription
from kbroker.protocol.codec import encode
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.common import NamedPartitions
from kbroker.protocol.messages.consumer_group_heartbeat import (
    ConsumerGroupHeartbeatRequest,
    PartitionsOfTopic,
)
from kbroker.protocol.messages.create_topics import CreateTopicsRequest, NewTopic
from kbroker.protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker.protocol.messages.heartbeat import HeartbeatRequest
from kbroker.protocol.messages.join_group import JoinGroupRequest, JoinProtocol
from kbroker.protocol.messages.leave_group import LeaveGroupRequest, LeavingMember
from kbroker.protocol.messages.sync_group import MemberAssignment, SyncGroupRequest
from kbroker.system.disk import Disk
from kbroker.system.steps import as_steps, unpaced
from tests.support.clock import FakeClock
from tests.support.node import UNCHECKED

GROUP = "group"
SESSION_MS, REBALANCE_MS = 45_000, 30_000


class World:
    def __init__(self, data_dir, settings=None):
        self.clock = FakeClock()
        self.consumers = []  # Those whose processes are running.
        self._settings = {
            **DEV_SETTINGS,
            "listeners": "PLAINTEXT://127.0.0.1:0",
            "log.dirs": str(data_dir),
            "offsets.topic.num.partitions": "1",
            **(settings or {}),
        }

    async def __aenter__(self):
        self.node = Node(
            merge([SettingsSource("the test", self._settings)]), self.clock, Disk(), EXTENSIONS
        )
        await self.node.start()
        self.image = self.node.image
        await self.call(FindCoordinatorRequest(coordinator_keys=[GROUP]))
        return self

    async def __aexit__(self, *_):
        await self.node.stop()
        if self.node.failure:
            raise self.node.failure

    async def restart(self):
        await self.__aexit__()
        await self.__aenter__()

    @property
    def shard(self):
        return self.node.groups.shard_of(GROUP)

    @property
    def group(self):
        return self.shard.groups.get(GROUP)

    @property
    def member_ids(self):
        members = self.group.members if self.group else ()
        return {each if isinstance(each, str) else each.id for each in members}

    async def send(self, request, *, may_park=True):
        """Returns the task that gives the response. It is done unless the request is parked."""
        api = Api.of(request)
        handler = core_handler(api)
        call = self.node.new_call(
            ClientConnection("127.0.0.1", "PLAINTEXT"),
            "test",
            api.versions[-1],
            UNCHECKED,
        )

        async def answer():
            try:
                response = unpaced(as_steps(handler.handle(request, call)))
                is_deferred = isinstance(response, DeferredResponse)
                if (is_deferred and response.is_applying) or not may_park:
                    is_slow.append(True)
                return await response.wait() if is_deferred else response
            except ApiError as refusal:
                return unpaced(as_steps(handler.error_response(request, refusal, call)))

        is_slow = []
        task = asyncio.create_task(answer())
        await self.turn()
        if is_slow:
            await task
        return task

    async def call(self, request):
        return (await self.send(request, may_park=False)).result()

    async def turn(self):
        for _ in range(3):
            await asyncio.sleep(0)

    async def create_topic(self, name, partitions):
        response = await self.call(CreateTopicsRequest([NewTopic(name, partitions, 1)]))
        assert response.topics[0].error_code == Error.NONE

    def partitions_of(self, names):
        topics = [self.image.topics[name] for name in names if name in self.image.topics]
        return {(topic.id, index) for topic in topics for index in range(len(topic.partitions))}

    async def advance(self, delta_ms):
        """A consumer that the broker times out is presumed to have stopped reading by itself.
        At no other moment is a consumer excused."""
        before = self.member_ids
        self.clock.advance(delta_ms)
        await self.turn()
        gone = before - self.member_ids
        for consumer in self.consumers:
            if consumer.id in gone:
                consumer.owned = set()

    def check_owners(self):
        owners = {}
        for consumer in self.consumers:
            for key in consumer.owned:
                assert owners.setdefault(key, consumer) is consumer, "a partition has two owners"

    async def run_rounds(self, count, pause_ms=0):
        for _ in range(count):
            for consumer in self.consumers:
                await consumer.step()
                self.check_owners()
            await self.advance(pause_ms)


class ModernConsumer:
    """It takes partitions at once, and gives them up at its next step or later."""

    def __init__(self, world, name, topics, instance_id=None, assignor=None):
        self.world, self.id, self.topics = world, name, topics
        self.instance_id, self.assignor = instance_id, assignor
        self.epoch = 0
        self.owned, self.assigned = set(), set()
        self._told = {}
        world.consumers.append(self)

    async def step(self, *, loses_reply=False, lingers=False):
        """Returns the error code."""
        if not lingers:
            self.owned &= self.assigned
        state = {
            "rebalance_timeout_ms": REBALANCE_MS,
            "subscribed_topic_names": self.topics,
            "server_assignor": self.assignor,
            "topic_partitions": [PartitionsOfTopic(*each) for each in by_topic_id(self.owned)],
        }
        changes = {key: value for key, value in state.items() if self._told.get(key) != value}
        self._told = {}
        response = await self._send(self.epoch, **changes)
        if loses_reply:
            return None
        if response.error_code:
            self.epoch, self.owned, self.assigned = 0, set(), set()
            return response.error_code
        self._told, self.epoch = state, response.member_epoch
        if response.assignment:
            topics = response.assignment.topic_partitions
            self.assigned = {(each.topic_id, index) for each in topics for index in each.partitions}
            self.owned |= self.assigned
        return Error.NONE

    def subscribe(self, topics):
        self.topics = topics

    async def leave(self):
        self.world.consumers.remove(self)
        await self._send(-2 if self.instance_id else -1)

    async def _send(self, epoch, **fields):
        identity = GROUP, self.id, epoch, self.instance_id
        return await self.world.call(ConsumerGroupHeartbeatRequest(*identity, **fields))


class ClassicConsumer:
    instance_id = None

    def __init__(self, world, topics, *, is_cooperative):
        self.world, self.topics, self.is_cooperative = world, topics, is_cooperative
        self.id, self.generation = "", -1
        self.owned = set()
        self.errors = []
        self._next = self._join
        self._waiting = self._joined = None
        self._is_outdated = False
        world.consumers.append(self)

    async def step(self, *, loses_reply=False, lingers=False):
        if not self._waiting:
            request, on_success = self._next()
            self._waiting = await self.world.send(request), on_success
        task, on_success = self._waiting
        if not task.done() or lingers:
            return
        response, self._waiting = task.result(), None
        if self.id and self.id not in self.world.member_ids and not response.error_code:
            return  # It timed out before it read the reply.
        if loses_reply and on_success:
            self._next = self._join
        elif response.error_code:
            self._on_error(response)
        elif on_success:
            on_success(response)

    def subscribe(self, topics):
        self.topics, self._is_outdated = topics, True

    async def leave(self):
        self.world.consumers.remove(self)
        await self.world.call(LeaveGroupRequest(GROUP, members=[LeavingMember(self.id)]))

    def _on_error(self, response):
        self.errors.append(response.error_code)
        self._next = self._join
        if response.error_code == Error.MEMBER_ID_REQUIRED:
            self.id = response.member_id
        elif response.error_code in (Error.UNKNOWN_MEMBER_ID, Error.ILLEGAL_GENERATION):
            self.owned = set()
            self.id = self.id if response.error_code == Error.ILLEGAL_GENERATION else ""

    def _heartbeat(self):
        if self._is_outdated:
            return self._join()
        return HeartbeatRequest(GROUP, self.generation, self.id), None

    def _join(self):
        self._is_outdated, self._next = False, self._join
        known = self.world.image.topics_by_id
        self.owned = {key for key in self.owned if self.is_cooperative and key[0] in known}
        owned = [NamedPartitions(known[i].name, each) for i, each in by_topic_id(self.owned)]
        metadata = encode(Subscription(1, self.topics, None, owned), 1, flexible=False)
        request = JoinGroupRequest(GROUP, SESSION_MS, REBALANCE_MS, self.id, None, "consumer")
        request.protocols = [JoinProtocol("deal", metadata)]
        return request, self._on_joined

    def _on_joined(self, response):
        self.generation, self._joined, self._next = response.generation_id, response, self._sync

    def _sync(self):
        shares = self._deal(self._joined.members)
        request = SyncGroupRequest(
            GROUP, self.generation, self.id, None, "consumer", "deal", shares
        )
        return request, self._on_synced

    def _on_synced(self, response):
        assigned = with_topic_ids(read_assignment(response.assignment).topics, self.world.image)
        self._next = self._join if self.owned - assigned else self._heartbeat
        self.owned = assigned

    def _deal(self, members):
        """As the leader. A partition that must move goes to no one until its owner lets go."""
        image = self.world.image
        wishes = {each.member_id: read_subscription(each.metadata) for each in members}
        owners = {key: m for m, each in wishes.items() for key in with_topic_ids(each.owned, image)}
        shares = {member_id: set() for member_id in wishes}
        for name in image.topics:
            readers = sorted(m for m, each in wishes.items() if name in each.topics)
            for key in self.world.partitions_of([name] if readers else []):
                reader = readers[key[1] % len(readers)]
                if owners.get(key, reader) == reader:
                    shares[reader].add(key)
        return [MemberAssignment(m, write_assignment(s, b"\0\1", image)) for m, s in shares.items()]
