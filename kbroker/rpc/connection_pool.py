"""The one pool of open connections to brokers."""

from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

from kbroker.rpc.connection import REQUEST_TIMEOUT_S, BrokerConnection

K = TypeVar("K")  # What names a broker: its node id or its address.


class ConnectionPool(Generic[K]):
    """Opens connections on demand, and drops those that have closed."""

    def __init__(self, connect: Callable[[K], Awaitable[BrokerConnection]]) -> None:
        self.connections: dict[K, list[BrokerConnection]] = {}  # Except those that `call` holds.
        self._connect = connect

    async def call(self, broker: K, request: object, timeout_s: float = REQUEST_TIMEOUT_S) -> Any:
        """Uses a connection alone, so the request waits behind no other. The caller bounds how
        many calls run at once, and with that the number of connections."""
        pooled = self._open_to(broker)
        connection = pooled.pop() if pooled else await self._connect(broker)
        response = await connection.call(request, timeout_s)
        self.connections.setdefault(broker, []).append(connection)
        return response

    async def shared(self, broker: K) -> BrokerConnection:
        """The one connection on which all callers' requests to this broker take turns."""
        if not self._open_to(broker):
            opened = await self._connect(broker)
            if self._open_to(broker):
                opened.close()  # Another task was faster.
            else:
                self.connections[broker] = [opened]
        return self.connections[broker][-1]

    def close(self) -> None:
        while self.connections:
            for connection in self.connections.popitem()[1]:
                connection.close()

    def _open_to(self, broker: K) -> list[BrokerConnection]:
        pooled = self.connections.get(broker, [])
        while pooled and pooled[-1].is_closed:
            pooled.pop().close()
        if not pooled:
            self.connections.pop(broker, None)
        return pooled
