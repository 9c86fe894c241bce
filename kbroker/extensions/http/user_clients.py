"""The Kafka clients that serve HTTP requests, each acting for its user. So any node answers for
the whole cluster, and ACLs, quotas and the audit log apply as they do to Kafka requests."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from kbroker.client.producer import TopicProducer
from kbroker.config.broker import BrokerConfig
from kbroker.config.listeners import Address
from kbroker.network.server import SocketServer
from kbroker.protocol.messages.act_for import ActForRequest
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.connection import BrokerConnection
from kbroker.rpc.errors import check
from kbroker.rpc.router import TopicPartition
from kbroker.security.client_security import ClientSecurity
from kbroker.security.listeners import ListenerSecurity

CLIENT_ID = "kbroker-http"
_MAX_IDLE_CLIENTS = 16


class UserClient(ClusterClient):
    retry_s = 8  # Enough for a failover, and someone is waiting.

    def __init__(self, pool: "UserClientPool", user: str, host: str) -> None:
        super().__init__(str(pool.own_address))
        self.identity = user, host
        self.writers: dict[object, TopicProducer] = {}
        self._owner = pool

    def queryable(self, partitions: Iterable[TopicPartition]) -> list[TopicPartition]:
        """Omits leaderless partitions, since an overview matters most during an outage."""
        return [key for key in partitions if self.has_leader(key)]

    async def _open(self, address: Address) -> BrokerConnection:
        connection = await self._owner.connect(address)
        try:
            reply = await connection.call(ActForRequest(*self.identity))
            check(reply.error_code, f"ask {address}; make the brokers' own user a super user")
        except BaseException:
            connection.close()
            raise
        return connection


class UserClientPool:
    def __init__(
        self, config: BrokerConfig, server: SocketServer, listener: ListenerSecurity
    ) -> None:
        self.own_address = server.endpoints[config.peer_listener].advertised
        self._server = server
        self._listener = listener
        self._security: ClientSecurity | None = None
        self._idle: list[UserClient] = []

    async def connect(self, address: Address) -> BrokerConnection:
        if address == self.own_address:
            return await BrokerConnection.open(address, CLIENT_ID, link=self._server.connect_own())
        self._security = self._security or self._listener.for_peers()
        return await BrokerConnection.open(address, CLIENT_ID, self._security)

    @asynccontextmanager
    async def lend(self, user: str, host: str) -> AsyncIterator[UserClient]:
        known = next((s for s in reversed(self._idle) if s.identity == (user, host)), None)
        if known:
            self._idle.remove(known)
        client = known or UserClient(self, user, host)
        try:
            yield client
        except BaseException:
            await client.close()  # A producer's sequences may no longer match the broker's.
            raise
        self._idle.append(client)
        if len(self._idle) > _MAX_IDLE_CLIENTS:
            await self._idle.pop(0).close()

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().close()
