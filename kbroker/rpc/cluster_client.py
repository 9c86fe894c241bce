"""A client's view of a cluster: bootstrap, cached leaders and coordinators, and retries."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from functools import wraps
from typing import Any, Concatenate, ParamSpec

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
from kbroker.rpc.connection_pool import ConnectionPool
from kbroker.rpc.errors import (
    BrokerError,
    ClientError,
    DisconnectedError,
    HandshakeClosedError,
    check,
)
from kbroker.rpc.retry import T, gather_all, retry
from kbroker.rpc.router import CLIENT_TIMEOUT_MS, IndexesByTopic, TopicPartition, group_by_leader
from kbroker.security.client_security import UNSECURED, ClientSecurity
from kbroker.system.backoff import ExponentialBackoff

P = ParamSpec("P")

_MAX_HANG_UPS = 3
_BACKOFF = ExponentialBackoff(10, 500)


class ClusterClient:
    retry_s: float = 30
    timeout_ms = CLIENT_TIMEOUT_MS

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
        self._pool = ConnectionPool(self._open)
        self._routes: dict[Address, Address] = {}
        self._reached: set[Address] = set()
        self._leaders: dict[TopicPartition, int] = {}
        self._coordinators: dict[str, Address] = {}

    def route(self, advertised: Address, actual: Address) -> None:
        """Connects to `actual` whenever a broker advertises `advertised`."""
        self._routes[advertised] = actual

    async def close(self) -> None:
        self._pool.close()
        await asyncio.sleep(0)  # The sockets are closed in the loop's next turn.

    async def retrying(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Retries with fresh metadata for `retry_s`, which outlasts a restart or an election."""
        loop, deadline, hang_ups = asyncio.get_running_loop(), 0.0, 0

        def should_retry(error: ClientError) -> bool:
            nonlocal deadline, hang_ups
            deadline = deadline or loop.time() + self.retry_s
            hang_ups += isinstance(error, HandshakeClosedError)
            if not error.is_retriable or hang_ups > _MAX_HANG_UPS or loop.time() > deadline:
                return False
            self._leaders.clear()
            self._coordinators.clear()
            return True

        return await retry(attempt, _BACKOFF.delays_ms(), should_retry)

    async def any_broker(self) -> BrokerConnection:
        causes = []
        known = [*self._pool.connections, *self._bootstrap, *self.brokers.values()]
        for address in dict.fromkeys(known):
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
        """The named topics, which must exist, or else all. Topics and partitions are sorted."""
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

    def queryable(self, partitions: Iterable[TopicPartition]) -> list[TopicPartition]:
        """All of them, as this client waits for a leader. A subclass may omit leaderless ones."""
        return list(partitions)

    def leader_of(self, partition: TopicPartition) -> int:
        """The cached leader, which is the broker that `ask_leaders` has just asked."""
        return self._leaders[partition]

    def has_leader(self, partition: TopicPartition) -> bool:
        """According to the last Metadata response for the partition's topic."""
        return self._leaders.get(partition, -1) >= 0

    async def ask_leaders(
        self, partitions: Iterable[TopicPartition], request_for: Callable[[IndexesByTopic], object]
    ) -> list[Any]:
        partitions = list(partitions)
        if unknown := {key[0] for key in partitions if key not in self._leaders}:
            await self.topics(unknown)
        if absent := next((key for key in partitions if key not in self._leaders), None):
            raise ClientError(f"topic {absent[0]!r} has no partition {absent[1]}")
        by_leader = group_by_leader(partitions, self.leader_of)

        async def ask(node_id: int) -> Any:
            if node_id < 0:
                topic, (index, *_) = next(iter(by_leader[node_id].items()))
                doing = f"reach partition {index} of {topic!r}"
                raise BrokerError(Error.LEADER_NOT_AVAILABLE, doing, "it has no leader")
            return await (await self.broker(node_id)).call(request_for(by_leader[node_id]))

        return await gather_all(map(ask, by_leader))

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
            # One of several brokers may be down. A sole broker has answered the bootstrap.
            kind = DisconnectedError if len(self.brokers) > 1 else ClientError
            hint = "that is the address that it advertises, so check advertised.listeners"
            raise kind(f"{error}; {hint}") from None

    async def _open(self, address: Address) -> BrokerConnection:
        return await BrokerConnection.open(address, self._client_id, self._security)

    async def _connect(self, address: Address) -> BrokerConnection:
        address = self._routes.get(address, address)
        connection = await self._pool.shared(address)
        self._reached.add(address)
        return connection


def retried(
    call: Callable[Concatenate[ClusterClient, P], Awaitable[T]],
) -> Callable[Concatenate[ClusterClient, P], Coroutine[Any, Any, T]]:
    """Runs a whole function under `ClusterClient.retrying`."""

    @wraps(call)
    async def wrapper(cluster: ClusterClient, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await cluster.retrying(lambda: call(cluster, *args, **kwargs))

    return wrapper
