"""Publications and members on every node. HTTP is not simulated, so this calls what lies below."""

from contextlib import suppress
from itertools import count

from kbroker.client import topics
from kbroker.extensions.channels.events import Joined, Published
from kbroker.extensions.channels.extension import ChannelsExtension
from kbroker.extensions.channels.settings import CHANNELS_TOPIC
from kbroker.rpc.errors import ClientError
from tests.simulation.checks import channel_faults, require_none
from tests.simulation.client import NotYetError
from tests.simulation.workloads.workload import REPLICAS, Workload, together

_CHANNEL = "news"


class Channels(Workload):
    name = "channels"

    async def setup(self):
        await topics.create(self.admin.cluster, CHANNELS_TOPIC, 1, REPLICAS)
        self.positions = {}  # By data, with None where the outcome is unknown.
        self.numbers = count()
        self.members = {}  # Each client with the service that it has joined through.

    async def run(self):
        await together(self._keep_publishing("a"), self._keep_publishing("b"), self._keep_joining())

    async def check(self):
        for node_id in self.simulation.node_ids:
            await self.admin.retry(self._publish, node_id)
        views = {n: await self.admin.retry(self._view, n) for n in self.simulation.node_ids}
        require_none(self.name, list(channel_faults(self.positions, views)))
        await self.admin.retry(self._join, self.rng.choice(self.simulation.node_ids))
        await self.admin.retry(self._require_members)

    async def _keep_joining(self):
        client = self.client("members")
        while not self.simulation.is_stopping:
            if self.members and client.rng.random() < 0.3:
                self._leave(client.rng.choice(list(self.members)))
            else:
                with suppress(ClientError):
                    await self._join(client.rng.choice(self.simulation.node_ids))
            await client.pause(0.8)

    async def _join(self, node_id):
        name = f"member-{next(self.numbers)}"
        self.members[name] = service = self._service(node_id)
        try:
            await service.presence.join(Joined(_CHANNEL, name, node_id, "", {}))
        except ClientError:
            self._leave(name)
            raise
        self.done(f"{name} joined on node{node_id}")

    def _leave(self, name):
        self.members.pop(name).presence.leave(_CHANNEL, name)
        self.done(f"{name} left")

    async def _require_members(self):
        """Every node comes to list those who have not left, and whose process still runs."""
        services = {n: self._service(n) for n in self.simulation.node_ids}
        running = [id(each) for each in services.values()]
        expected = sorted(name for name, each in self.members.items() if id(each) in running)
        for node_id, service in services.items():
            listed = sorted((await service.reader.current()).members.get(_CHANNEL, ()))
            if listed != expected:
                raise NotYetError(f"node{node_id} lists {listed}, not {expected}")

    async def _keep_publishing(self, name):
        client = self.client(name)
        while not self.simulation.is_stopping:
            with suppress(ClientError):
                await self._publish(client.rng.choice(self.simulation.node_ids))
            await client.pause(0.5)

    async def _publish(self, node_id):
        writer, data = self._service(node_id).writer, str(next(self.numbers))
        self.positions[data] = None
        self.positions[data] = position = await writer.write(Published(_CHANNEL, data))
        self.done(f"node{node_id} published {data} at {position.offset}")

    async def _view(self, node_id):
        state = await self._service(node_id).reader.current()
        channel = state.channel(_CHANNEL)
        return state.position_of(channel), [data for *_, data in channel.history]

    def _service(self, node_id):
        node = self.simulation.nodes.get(node_id)
        for each in node.extensions if node else ():
            manager = isinstance(each, ChannelsExtension) and each.manager.built
            if manager and manager.service:
                return manager.service
        raise NotYetError(f"node{node_id} serves no channels")
