"""A broker inside the caller's own event loop."""

import asyncio
from collections.abc import Mapping
from typing import Self

from kbroker.config.sources import SettingsSource, merge
from kbroker.errors import KbrokerError
from kbroker.extensions.installed import EXTENSIONS
from kbroker.node import Node
from kbroker.observe.event_bus import EventSubscription
from kbroker.system.clock import Clock
from kbroker.system.disk import Disk


class Broker:
    """Use it as `async with Broker({"log.dirs": "data"}) as broker:`.

    `config` maps Kafka's setting names to values. The environment is not read, and the process's
    signals, logging and garbage collector are left alone. A blocking client must not be called on
    the same loop; for that, use `kbroker.testing.EmbeddedBroker`.
    """

    def __init__(self, config: Mapping[str, object] | None = None) -> None:
        self._config = merge([SettingsSource("the broker's config", config or {})])
        self._node: Node | None = None
        self._changing = asyncio.Lock()  # A stop that comes during the start waits for it.

    @property
    def bootstrap_servers(self) -> str:
        """`HOST:PORT` for clients of the first listener."""
        return str(self._running().endpoint.advertised)

    def events(self, *kinds: str) -> EventSubscription:
        """Subscribes to events of these kinds, or to all: `with broker.events() as events:`, and
        then `async for event in events:`. Each is a dict, as docs/observing.md describes."""
        return self._running().replicas.bus.subscribe(kinds)

    def _running(self) -> Node:
        if self._node is None:
            raise KbrokerError("the broker is not running; start it first")
        return self._node

    async def start(self) -> None:
        """Returns when clients can be served. Raises `StartupError`."""
        async with self._changing:
            if self._node is not None:
                raise KbrokerError("the broker is running already; stop it first")
            node = Node(self._config, Clock(), Disk(), EXTENSIONS)
            await node.start()
            self._node = node

    async def stop(self) -> None:
        """Syncs the data and frees the ports. Raises if an internal error had ended serving."""
        async with self._changing:
            node, self._node = self._node, None
            if node is None:
                return
            await node.stop()
        if isinstance(node.failure, KbrokerError):
            raise node.failure
        if node.failure:
            raise KbrokerError("the broker stopped after an internal error") from node.failure

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()
