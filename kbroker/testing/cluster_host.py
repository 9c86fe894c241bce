"""A `BrokerHost` of several nodes, which share a metadata store in the same process."""

import os

from kbroker.config.broker import ALIASES
from kbroker.controller.administration import ClusterAdministration
from kbroker.controller.local_store import LocalStore
from kbroker.controller.metadata_version import new_cluster
from kbroker.controller.records import NO_NODE, PartitionRecord
from kbroker.controller.shared_local_store import SharedLocalStore
from kbroker.controller.topic_rules import TopicSpec
from kbroker.errors import KbrokerError, StartupError
from kbroker.log.data_directory import DataDirectory
from kbroker.protocol.errors import ApiError
from kbroker.protocol.records import Record
from kbroker.system.ids import id_text, new_id
from kbroker.testing.host import BrokerHost
from kbroker.testing.node import TestNode


class ClusterHost(BrokerHost):
    def __init__(
        self,
        settings: dict[str, str],
        specs: list[TopicSpec],
        is_scratch: bool,
        racks: list[str],
    ) -> None:
        """`racks` has one name per node. An empty name means no rack."""
        super().__init__(settings, specs, is_scratch)
        settings = {ALIASES.get(name, name): value for name, value in settings.items()}
        self._folder = settings["log.dirs"]
        self._cluster_id = settings.get("cluster.id") or id_text(new_id())
        self._shared_store: SharedLocalStore | None = None
        self._test_nodes = [
            TestNode(
                settings
                | {"node.id": str(number), "log.dirs": os.path.join(self._folder, f"node{number}")}
                | ({"broker.rack": rack} if rack else {})
            )
            for number, rack in enumerate(racks, start=1)
        ]

    async def start(self) -> str:
        try:
            await self._start_issuer()
            await self._open_shared_store()
            for number in range(1, len(self._test_nodes) + 1):
                await self.start_node(number)
            await self._node.topics.ensure(self._specs)
            await self._refresh_metadata()
        except BaseException as error:
            await self.stop()
            if isinstance(error, ApiError):
                raise StartupError(error.message or str(error)) from None
            raise
        return self._addresses()

    async def stop(self, hold_ports: bool = False) -> None:
        try:
            await super().stop(hold_ports)
        finally:
            if self._shared_store:
                self._shared_store = None
                await self._disk.threads.close()
                self._directory.close()

    async def start_node(self, node_id: int) -> None:
        test_node = self._test_node(node_id)
        if test_node.node or not self._shared_store:
            raise KbrokerError(f"node {node_id} is running already, or the cluster is stopped")
        await test_node.start(
            self._clock, self._new_disk(), self._faults, shared_store=self._shared_store
        )
        await self._refresh_metadata()

    async def stop_node(self, node_id: int, is_crash: bool) -> None:
        test_node = self._test_node(node_id)
        if not test_node.node:
            raise KbrokerError(f"node {node_id} is not running")
        await test_node.stop(hold_ports=True, is_crash=is_crash)

    async def address_of(self, node_id: int) -> str:
        return str(self._test_node(node_id).advertised)

    async def is_seen_as_up(self, node_id: int) -> bool:
        return any(s.node and node_id in s.node.image.live for s in self._test_nodes)

    async def create_topic(self, name: str, partitions: int, configs: dict[str, str]) -> None:
        await super().create_topic(name, partitions, configs)
        await self._refresh_metadata()

    async def write(self, topic: str, records: list[tuple[int | None, Record]]) -> None:
        await super().write(topic, records)
        await self._refresh_metadata()

    async def state(self, topic: str, index: int) -> PartitionRecord:
        await self._refresh_metadata()
        if state := self._node.image.state_of(topic, index):
            return state
        raise KbrokerError(f"there is no partition {index} of topic {topic!r}; check the name")

    async def out_of_sync(self) -> list[str]:
        await self._refresh_metadata()
        image = self._node.image
        return [
            f"{topic.name}-{state.index}"
            for topic in image.topics.values()
            for state in topic.partitions
            if state.adding_replicas or image.live.intersection(state.replicas) - set(state.isr)
        ]

    async def step_toward_leader(self, topic: str, index: int, node_id: int) -> bool:
        """Reassigns or elects as needed. Returns whether every node sees `node_id` as leader."""
        if not self._test_node(node_id).node:
            raise KbrokerError(f"node {node_id} is not running")
        state, key = await self.state(topic, index), (topic, index)
        administration = ClusterAdministration(self._node.controller, self._node.config)
        if state.replicas[0] != node_id:
            staying = [node for node in state.replicas if node not in state.removing_replicas]
            replaced = state.leader if state.leader in staying else staying[0]
            others = [n for n in staying if n != (node_id if node_id in staying else replaced)]
            await administration.reassign([(key, [node_id, *others])], keeps_factor=True)
        elif state.leader not in (node_id, NO_NODE):
            await administration.elect([key], unclean=False)
        return state.leader == state.replicas[0] == node_id

    async def _open_shared_store(self) -> None:
        self._disk = self._new_disk()
        self._directory = DataDirectory(self._disk, self._folder)
        self._shared_store = shared_store = SharedLocalStore(
            LocalStore(self._disk, self._directory.metadata_folder)
        )
        self._directory.open(None)
        if not self._directory.is_new:
            raise StartupError(f"{self._folder} holds a single broker's data; choose another")
        await shared_store.open()
        await shared_store.append(0, new_cluster(self._cluster_id))  # Only if there is none yet.

    async def _refresh_metadata(self) -> None:
        for node in self._nodes:
            await node.controller.refresh()

    def _test_node(self, node_id: int) -> TestNode:
        if not 1 <= node_id <= len(self._test_nodes):
            raise ValueError(f"the nodes are 1 to {len(self._test_nodes)}, not {node_id}")
        return self._test_nodes[node_id - 1]
