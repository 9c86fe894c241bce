"""The side of the test kit that runs on the broker's loop, in this process or in a child."""

import asyncio
from contextlib import AsyncExitStack, suppress
from typing import TYPE_CHECKING

from kbroker.client import configs, groups, offsets, topics
from kbroker.client.consumer import Consumer, Message
from kbroker.client.lag import lags
from kbroker.client.producer import TopicProducer
from kbroker.config.listeners import Address
from kbroker.config.oauth import JWKS_URL, enables_oauth
from kbroker.controller.topic_rules import TopicSpec
from kbroker.errors import KbrokerError
from kbroker.node import Node
from kbroker.protocol.errors import ApiError
from kbroker.protocol.records import Record
from kbroker.protocol.resources import ResourceType
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.connection import BrokerConnection
from kbroker.rpc.router import TopicPartition
from kbroker.security.oauth.extra import oauth_extra
from kbroker.system.disk import Disk
from kbroker.testing.clock import MovableClock
from kbroker.testing.faults import OWN_CLIENT_ID, Fault, Faults
from kbroker.testing.loop_thread import BrokerLoop
from kbroker.testing.node import TestNode
from kbroker.testing.scratch_disk import ScratchDisk

if TYPE_CHECKING:
    from kbroker.testing.issuer import TokenIssuer

_MAX_SETTLING_S = 5
_SETTLING_PAUSE_S = 0.001


class _InProcessClient(ClusterClient):
    """A single broker has no login for other brokers, and its own connections need none."""

    def __init__(self, node: Node) -> None:
        super().__init__(str(node.address), OWN_CLIENT_ID)
        self._server = node.server

    async def _open(self, address: Address) -> BrokerConnection:
        return await BrokerConnection.open(address, OWN_CLIENT_ID, link=self._server.connect_own())


class BrokerHost:
    def __init__(self, settings: dict[str, str], specs: list[TopicSpec], is_scratch: bool) -> None:
        self._cluster: ClusterClient | None = None
        self._specs = specs
        self._is_scratch = is_scratch
        self._clock, self._faults = MovableClock(), Faults()
        self._test_nodes = [TestNode(settings)]
        self._issuer: TokenIssuer | None = None
        self._needs_issuer = enables_oauth(settings)

    @property
    def _nodes(self) -> list[Node]:
        nodes = [test_node.node for test_node in self._test_nodes if test_node.node]
        if not nodes:
            raise KbrokerError("the broker is not running; start it first")
        return nodes

    @property
    def _node(self) -> Node:
        return self._nodes[0]

    async def start(self) -> str:
        """Returns the addresses for clients."""
        await self._start_issuer()
        await self._test_nodes[0].start(self._clock, self._new_disk(), self._faults, self._specs)
        return self._addresses()

    async def stop(self, hold_ports: bool = False) -> None:
        if self._cluster:
            await self._cluster.close()
            self._cluster = None
        async with AsyncExitStack() as stopping:
            if self._issuer and not hold_ports:
                stopping.push_async_callback(self._issuer.stop)
            for test_node in self._test_nodes:
                stopping.push_async_callback(test_node.stop, hold_ports=hold_ports)

    async def _start_issuer(self) -> None:
        """The issuer outlasts a restart of the broker, as an identity provider would."""
        if self._needs_issuer and not self._issuer:
            with oauth_extra():
                from kbroker.testing.issuer import TokenIssuer
            self._issuer = TokenIssuer(lambda: self._clock.now_ms())
            await self._issuer.start()
            for test_node in self._test_nodes:
                test_node.add_settings(self._issuer.settings_for(test_node.config()))

    def _trusted_issuer(self) -> "TokenIssuer":
        if not (self._issuer and self._issuer.is_trusted):
            raise KbrokerError(
                "the broker does not trust the test kit's issuer; give it a SASL listener and "
                f"sasl.enabled.mechanisms=OAUTHBEARER, and leave out {JWKS_URL}"
            )
        return self._issuer

    async def oauth_token(self, user: str, ttl_s: float) -> str:
        return self._trusted_issuer().token(user, ttl_s)

    async def oauth_token_url(self) -> str:
        return self._trusted_issuer().token_url

    def _new_disk(self) -> Disk:
        return ScratchDisk() if self._is_scratch else Disk()

    def _addresses(self) -> str:
        return ",".join(str(test_node.advertised) for test_node in self._test_nodes)

    async def forget_time_and_faults(self) -> None:
        self._clock, self._faults = MovableClock(), Faults()

    async def create_topic(self, name: str, partitions: int, configs: dict[str, str]) -> None:
        await topics.create(self._client(), name, partitions, configs=configs)

    async def alter_group(self, name: str, values: dict[str, str | None]) -> None:
        await configs.alter_known(self._client(), ResourceType.GROUP, name, values)
        for node in self._nodes:
            await node.controller.refresh()

    async def url_of(self, setting: str) -> str:
        """Prefers a running node, and among those one that already serves this listener."""
        chosen = max(self._test_nodes, key=lambda each: (bool(each.node), setting in each.urls))
        if setting not in chosen.urls and self._nodes:
            await chosen.serve_http(setting)
        return chosen.urls[setting]

    async def write(self, topic: str, records: list[tuple[int | None, Record]]) -> None:
        now_ms = self._clock.now_ms()
        writer = await TopicProducer.open(self._client(), topic)
        await writer.write(
            (index, each._replace(timestamp=now_ms) if each.timestamp < 0 else each)
            for index, each in records
        )

    async def read(self, topic: str) -> list[Message] | None:
        """Returns the committed records, or None if there is no such topic."""
        if topic not in self._node.image.topics:
            return None
        cluster = self._client()
        keys = await cluster.partitions([topic])
        starts = await offsets.starts(cluster, keys)
        reader = Consumer(cluster, starts, await offsets.ends(cluster, keys, committed=True))
        return sorted([message async for message in reader], key=lambda each: each[:3])

    async def assignment(self, name: str) -> tuple[str, list[tuple[str, list[TopicPartition]]]]:
        """The group's state, and each member's id and partitions."""
        group = await groups.describe(self._client(), name)
        if group is None:
            return "absent", []
        return group.state, [(each.id, each.partitions) for each in group.members]

    async def unread(self, name: str, names: list[str]) -> list[str] | None:
        """The partitions with a record past the group's commit, or None if the group has none."""
        cluster = self._client()
        if not self._node.image.topics.keys() >= set(names):
            return None
        group = await groups.describe(cluster, name)
        found = await lags(cluster, name, group, names)
        is_share = group is not None and group.protocol == groups.SHARE
        if not names and not is_share:  # A test may assign its consumer a part of a topic.
            found = [each for each in found if each.member or each.committed is not None]
        if offline := [each for each in found if each.end is None]:
            return [f"{each.topic}-{each.partition}, which has no leader" for each in offline]
        if found and is_share:
            # Without a start offset, the group has yet to fetch from the partition.
            unsettled = (each for each in found if each.lag or each.committed is None)
            return [f"{each.topic}-{each.partition}" for each in unsettled]
        behind = []
        for each in (each for each in found if each.lag):
            key, end = (each.topic, each.partition), each.end or 0
            stable = await offsets.ends(cluster, [key], committed=True)
            # Consumers do not commit past the markers and aborted records at the end.
            rest = aiter(Consumer(cluster, {key: end - each.lag}, stable))
            if stable[key] < end or await anext(rest, None) is not None:
                behind.append(f"{each.topic}-{each.partition} by {each.lag}")
        return behind if found else None

    async def advance_clock(self, delta_ms: int) -> None:
        """Returns when the work that fell due is done."""
        self._clock.advance(delta_ms)
        loop = asyncio.get_running_loop()
        assert isinstance(loop, BrokerLoop)
        workers = [test_node.disk.threads for test_node in self._test_nodes if test_node.node]
        deadline = loop.time() + _MAX_SETTLING_S
        await asyncio.sleep(_SETTLING_PAUSE_S)
        while (loop.has_work or any(w.is_busy for w in workers)) and loop.time() < deadline:
            await asyncio.sleep(_SETTLING_PAUSE_S)

    async def add_fault(self, fault: Fault) -> None:
        self._faults.waiting.append(fault)

    async def pending_faults(self) -> int:
        return sum(each.times for each in self._faults.waiting)

    async def force_rebalance(self, name: str) -> None:
        group = None
        for node in self._nodes:
            with suppress(ApiError):
                group = node.groups.shard_of(name).groups.get(name)
        if group is None or group.is_empty or not group.force_rebalance("a test asked for it"):
            raise KbrokerError(f"group {name!r} has no members; wait for its assignment first")

    def _client(self) -> ClusterClient:
        node = self._node
        is_secured = any(each.protocol != "PLAINTEXT" for each in node.config.listeners)
        if self._cluster is None and is_secured and len(self._test_nodes) == 1:
            self._cluster = _InProcessClient(node)
        if self._cluster is None:
            security = node.security[node.config.peer_listener].for_peers()
            addresses = ",".join(str(test_node.own_address) for test_node in self._test_nodes)
            self._cluster = ClusterClient(addresses, OWN_CLIENT_ID, security)
            for test_node in self._test_nodes:
                self._cluster.route(test_node.advertised_inside, test_node.own_address)
        return self._cluster
