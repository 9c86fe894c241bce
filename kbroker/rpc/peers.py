"""Inter-broker connections. Every call raises `ClientError` if it fails."""

import asyncio
from collections import defaultdict
from typing import Any
from weakref import WeakKeyDictionary

from kbroker.config.broker import BrokerConfig
from kbroker.config.listeners import Address
from kbroker.controller.image import MetadataImage
from kbroker.rpc.connection import BrokerConnection
from kbroker.rpc.connection_pool import ConnectionPool
from kbroker.rpc.errors import ConnectionFailedError, DisconnectedError
from kbroker.rpc.router import INTERNAL_TIMEOUT_MS
from kbroker.security.client_security import ClientSecurity

MAX_CALLS_PER_PEER_AND_API = 64
_CALL_TIMEOUT_S = INTERNAL_TIMEOUT_MS / 1000 + 2


class PeerConnections:
    def __init__(
        self, image: MetadataImage, config: BrokerConfig, security: ClientSecurity
    ) -> None:
        self._security = security
        self._image = image
        self._config = config
        # The session of each broker that refused the last connection attempt.
        self.refusing: dict[int, str] = {}
        # Every open connection, with the node id and the epoch of the broker at its other end.
        self._connections: WeakKeyDictionary[BrokerConnection, tuple[int, int]] = (
            WeakKeyDictionary()
        )
        self._pool = ConnectionPool(self.connect)
        # Bounded for each API, because a request of one API may wait for a request of another.
        self._slots: defaultdict[tuple[int, type], asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(MAX_CALLS_PER_PEER_AND_API)
        )

    async def connect(self, node_id: int) -> BrokerConnection:
        broker, listener = self._image.brokers.get(node_id), self._config.peer_listener
        if broker is None or node_id not in self._image.live:
            raise DisconnectedError(f"broker {node_id} is down")
        if listener not in broker.endpoints:
            raise DisconnectedError(f"broker {node_id} has no listener {listener}")
        address = Address(*broker.endpoints[listener])
        try:
            connection = await BrokerConnection.open(
                address, f"kbroker-{self._config.node_id}", self._security
            )
        except ConnectionFailedError:
            self.refusing[node_id] = broker.session
            raise
        self.refusing.pop(node_id, None)
        connection.reset_on_close()
        self._connections[connection] = node_id, broker.epoch
        return connection

    async def call(self, node_id: int, request: object) -> Any:
        async with self._slots[node_id, type(request)]:
            return await self._pool.call(node_id, request, _CALL_TIMEOUT_S)

    async def on_metadata_changed(self, _: object) -> None:
        """Ends the calls to a fenced broker at once, instead of at their timeout."""
        for connection, peer in list(self._connections.items()):
            if not self._image.is_live_at(*peer):
                connection.close()

    async def close(self) -> None:
        for connection in list(self._connections):
            connection.close()
        await asyncio.sleep(0)  # The sockets are closed in the loop's next turn.
