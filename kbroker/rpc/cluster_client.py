"""The brokers of a cluster: which one to ask, and asking again when that changes."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

from kbroker.config.listeners import Address, parse_address
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker.protocol.messages.metadata import (
    MetadataRequest,
    MetadataResponse,
    MetadataTopic,
    WantedTopic,
)
from kbroker.rpc.connection import REQUEST_TIMEOUT_S, BrokerConnection
from kbroker.rpc.errors import (
    BrokerError,
    ClientError,
    DisconnectedError,
    HandshakeClosedError,
    check,
)
from kbroker.security.client_security import UNSECURED, ClientSecurity
from kbroker.system.backoff import ExponentialBackoff

T = TypeVar("T")
TopicPartition = tuple[str, int]
Offsets = dict[TopicPartition, int]

_MAX_HANG_UPS = 3
_BACKOFF = ExponentialBackoff(10, 500)


class ClusterClient:
    retry_s: float = 30

    def __init__(
        self,
        bootstrap_servers: str,
        client_id: str = "kbroker",
        security: ClientSecurity = UNSECURED,
    ) -> None:
        entries = (each.strip().rpartition("://")[2] for each in bootstrap_servers.split(","))
        self.brokers: dict[int, Address] = {}
        self._bootstrap = [parse_address(each, "the bootstrap address") for each in entries]
        self._client_id = client_id
        self._security = security
        self._connections: dict[Address, BrokerConnection] = {}
        self._routes: dict[Address, Address] = {}
        self._reached: set[Address] = set()
        self._leaders: dict[TopicPartition, int] = {}
        self._coordinators: dict[str, Address] = {}

    def route(self, advertised: Address, actual: Address) -> None:
        """For a caller that knows a better way to a broker than the one that it advertises."""
        self._routes[advertised] = actual

    async def close(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()
        await asyncio.sleep(0)  # The sockets are closed in the loop's next turn.

    async def retrying(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Rides out a restart or a change of leader."""
        loop, delay_ms, deadline = asyncio.get_running_loop(), 0, None
        hang_ups = 0
        while True:
            try:
                return await attempt()
            except ClientError as error:
                deadline = deadline or loop.time() + self.retry_s
                hang_ups += isinstance(error, HandshakeClosedError)
                if not error.is_passing or hang_ups > _MAX_HANG_UPS or loop.time() > deadline:
                    raise
            self._leaders.clear()
            self._coordinators.clear()
            await asyncio.sleep((delay_ms := _BACKOFF.after(delay_ms)) / 1000)

    async def any_broker(self) -> BrokerConnection:
        causes = []
        for address in dict.fromkeys(
            [*self._connections, *self._bootstrap, *self.brokers.values()]
        ):
            try:
                return await self._connect(address)
            except DisconnectedError as error:
                causes.append(str(error))
        kind = DisconnectedError if self._reached else ClientError
        raise kind(f"{'; '.join(causes)}: start one, or correct the address")

    async def broker(self, node_id: int) -> BrokerConnection:
        if node_id not in self.brokers:
            raise BrokerError(Error.LEADER_NOT_AVAILABLE, f"reach broker {node_id}")
        return await self._connect_to_advertised(self.brokers[node_id])

    async def call(self, request: object) -> Any:
        return await (await self.any_broker()).call(request)

    async def metadata(
        self, names: Iterable[str] | None, *, create: bool = False
    ) -> MetadataResponse:
        wanted = None if names is None else [WantedTopic(name=name) for name in names]
        response: MetadataResponse = await self.call(MetadataRequest(wanted, create))
        self.brokers = {each.node_id: Address(each.host, each.port) for each in response.brokers}
        for topic in response.topics:
            for each in topic.partitions:
                self._leaders[topic.name or "", each.partition_index] = each.leader_id
        return response

    async def topics(
        self, names: Iterable[str] | None = None, *, create: bool = False
    ) -> dict[str, MetadataTopic]:
        """All of them, or those named, which must exist. By name, with partitions in order."""
        wanted = None if names is None else sorted(set(names))

        async def attempt() -> list[MetadataTopic]:
            found = (await self.metadata(wanted, create=create)).topics
            for topic in found:
                check(topic.error_code, f"find topic {topic.name!r}")
                topic.partitions.sort(key=lambda each: each.partition_index)
            return found

        found = {topic.name or "": topic for topic in await self.retrying(attempt)}
        return dict(sorted(found.items()))

    async def partitions(self, names: Iterable[str]) -> list[TopicPartition]:
        topics = await self.topics(names)
        return [(name, n) for name, topic in topics.items() for n in range(len(topic.partitions))]

    def worth_asking(self, partitions: Iterable[TopicPartition]) -> list[TopicPartition]:
        """All, since it waits for a leader. A kind of client that does not may leave some out."""
        return list(partitions)

    def leader_of(self, partition: TopicPartition) -> int:
        """The broker that `ask_leaders` has just asked about it."""
        return self._leaders[partition]

    def has_leader(self, partition: TopicPartition) -> bool:
        """As of the last look at its topic."""
        return self._leaders.get(partition, -1) >= 0

    async def ask_leaders(
        self,
        partitions: Iterable[TopicPartition],
        request_for: Callable[[dict[str, list[int]]], object],
    ) -> list[Any]:
        """Each leader gets a request for its partitions, which are given by topic."""
        shares: dict[int, dict[str, list[int]]] = {}
        partitions = list(partitions)
        if unknown := {key[0] for key in partitions if key not in self._leaders}:
            await self.topics(unknown)
        for topic, index in partitions:
            if (topic, index) not in self._leaders:
                raise ClientError(f"topic {topic!r} has no partition {index}")
            shares.setdefault(self._leaders[topic, index], {}).setdefault(topic, []).append(index)

        async def ask(node_id: int) -> Any:
            return await (await self.broker(node_id)).call(request_for(shares[node_id]))

        replies = await asyncio.gather(*map(ask, shares), return_exceptions=True)
        for reply in replies:
            if isinstance(reply, BaseException):
                raise reply
        return replies

    async def ask_each_broker(self, request: object) -> list[Any]:
        await self.metadata([])
        return [await (await self.broker(node_id)).call(request) for node_id in self.brokers]

    async def coordinator(self, group: str) -> BrokerConnection:
        if group not in self._coordinators:
            found = await self.call(FindCoordinatorRequest(group))
            check(found.error_code, f"find group {group!r}", found.error_message)
            self._coordinators[group] = Address(found.host, found.port)
        return await self._connect_to_advertised(self._coordinators[group])

    async def ask_coordinator(
        self, group: str, request: object, timeout_s: float = REQUEST_TIMEOUT_S
    ) -> Any:
        return await (await self.coordinator(group)).call(request, timeout_s)

    async def _connect_to_advertised(self, address: Address) -> BrokerConnection:
        try:
            return await self._connect(address)
        except DisconnectedError as error:
            if address in self._reached:
                raise
            # Among several brokers one may just be down. The only one has answered already.
            kind = DisconnectedError if len(self.brokers) > 1 else ClientError
            cure = "that is the address that it advertises, so check advertised.listeners"
            raise kind(f"{error}; {cure}") from None

    async def _open(self, address: Address) -> BrokerConnection:
        return await BrokerConnection.open(address, self._client_id, self._security)

    async def _connect(self, address: Address) -> BrokerConnection:
        address = self._routes.get(address, address)
        if (known := self._connections.get(address)) and known.is_closed:
            self._connections.pop(address).close()
        if address not in self._connections:
            opened = await self._open(address)
            if self._connections.setdefault(address, opened) is not opened:
                opened.close()  # Another task was faster.
            self._reached.add(address)
        return self._connections[address]
