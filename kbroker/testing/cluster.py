"""Several brokers for a test, in one process and without etcd."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from kbroker.controller.records import NO_NODE
from kbroker.errors import ConfigError
from kbroker.testing.cluster_host import ClusterHost
from kbroker.testing.embedded import TIMEOUT_S, EmbeddedBroker, wait_for
from kbroker.testing.host import BrokerHost

_MAX_NODES = 32
_USUAL_REPLICAS = 3


class EmbeddedCluster(EmbeddedBroker):
    """Use it as `with EmbeddedCluster(3) as cluster:`. The nodes' ids are 1, 2, 3 and so on.

    It does all that an `EmbeddedBroker` does, and `bootstrap_servers` lists every node. By
    default a topic has three replicas, or one on each node if there are fewer.

    Args:
        racks: each node's `broker.rack`.
    """

    def __init__(
        self,
        nodes: int = 3,
        config: Mapping[str, object] | None = None,
        *,
        data_dir: str | os.PathLike[str] | None = None,
        topics: Mapping[str, int] | Iterable[str] = (),
        racks: Sequence[str] = (),
        subprocess: bool = False,
    ) -> None:
        if not 1 <= nodes <= _MAX_NODES or len(racks) not in (0, nodes):
            raise ValueError(f"give 1 to {_MAX_NODES} nodes, and no racks or one for each")
        if own := {"node.id", "broker.id", "etcd.endpoints"} & set(config or ()):
            raise ConfigError(f"a test cluster sets {own.pop()} itself; leave it out")
        factor = {"default.replication.factor": min(nodes, _USUAL_REPLICAS)}
        settings = {**factor, **(config or {})}
        super().__init__(settings, data_dir=data_dir, topics=topics, subprocess=subprocess)
        self._racks = list(racks) or [""] * nodes

    def address_of(self, node: int) -> str:
        return str(self._running().call("address_of", node))

    def stop_node(self, node: int) -> None:
        """Stops a node with a controlled shutdown. Returns once the other nodes see it as down."""
        self._take_down(node, is_crash=False)

    def kill_node(self, node: int) -> None:
        """Stops a node as in a crash. The other nodes notice at once, before this returns."""
        self._take_down(node, is_crash=True)

    def start_node(self, node: int) -> None:
        """Starts a stopped node on its old port, with its data."""
        self._running().call("start_node", node)

    def leader(self, topic: str, partition: int = 0) -> int | None:
        leader: int = self._running().call("state", topic, partition).leader
        return None if leader == NO_NODE else leader

    def replicas(self, topic: str, partition: int = 0) -> list[int]:
        return list(self._running().call("state", topic, partition).replicas)

    def in_sync(self, topic: str, partition: int = 0) -> list[int]:
        return sorted(self._running().call("state", topic, partition).isr)

    def move_leader(
        self, topic: str, partition: int, node: int, *, timeout: float = TIMEOUT_S
    ) -> None:
        """Makes the node the leader. If it holds no replica, it replaces the leader's."""

        def moved() -> str | None:
            is_done = self._running().call("step_toward_leader", topic, partition, node)
            return None if is_done else f"node {node} is not in sync for {topic}-{partition}"

        wait_for(moved, timeout)

    def wait_for_in_sync(self, *, timeout: float = TIMEOUT_S) -> None:
        """Waits until every replica on a running node is in sync."""

        def caught_up() -> str | None:
            behind = self._running().call("out_of_sync")
            return f"{len(behind)} partitions lag, such as {behind[0]}" if behind else None

        wait_for(caught_up, timeout)

    def _take_down(self, node: int, *, is_crash: bool) -> None:
        call = self._running().call
        call("stop_node", node, is_crash)
        wait_for(
            lambda: f"node {node} seems up" if call("is_seen_as_up", node) else None, TIMEOUT_S
        )

    def _host_maker(self, settings: dict[str, Any], is_scratch: bool) -> Callable[[], BrokerHost]:
        return partial(ClusterHost, settings, self._specs, is_scratch, self._racks)
