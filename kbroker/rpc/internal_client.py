"""A broker's own requests, routed by its metadata image to any broker, itself included."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import starmap
from socket import socket
from typing import Any

from kbroker.config.listeners import Address
from kbroker.controller.image import MetadataImage
from kbroker.controller.topic_manager import TopicManager
from kbroker.protocol.errors import ApiError, Error
from kbroker.rpc.connection import BrokerConnection
from kbroker.rpc.connection_pool import ConnectionPool
from kbroker.rpc.coordinator_lookup import coordinator_of
from kbroker.rpc.errors import BrokerError, ClientError, DisconnectedError
from kbroker.rpc.list_offsets import LATEST, list_offsets_request
from kbroker.rpc.retry import gather_all
from kbroker.rpc.router import INTERNAL_TIMEOUT_MS, IndexesByTopic, TopicPartition, group_by_leader

PartitionId = tuple[bytes, int]  # A topic id and an index.

_MAX_OWN_CALLS = 16


@dataclass(eq=False)
class InternalClient:
    """Every call raises `ClientError` if it fails. Without `ask_peer`, this broker is alone."""

    timeout_ms = INTERNAL_TIMEOUT_MS

    _node_id: int
    _image: MetadataImage
    _topics: TopicManager
    _connect_own: Callable[[], socket]
    _ask_peer: Callable[[int, object], Awaitable[Any]] | None

    def __post_init__(self) -> None:
        self._pool = ConnectionPool(self._connect)
        self._slots = asyncio.Semaphore(_MAX_OWN_CALLS)
        self._is_closed = False

    async def ask(self, node_id: int, request: object) -> Any:
        if node_id != self._node_id:
            if self._ask_peer is None or node_id < 0:
                raise BrokerError(Error.LEADER_NOT_AVAILABLE, "reach a partition's leader")
            return await self._ask_peer(node_id, request)
        async with self._slots:
            response = await self._pool.call(node_id, request)
            if self._is_closed:
                self._pool.close()
            return response

    async def call(self, request: object) -> Any:
        return await self.ask(self._node_id, request)

    async def ask_leaders(
        self, partitions: Iterable[TopicPartition], request_for: Callable[[IndexesByTopic], object]
    ) -> list[Any]:
        by_leader = group_by_leader(partitions, self._leader_of)
        return await gather_all(self.ask(node, request_for(led)) for node, led in by_leader.items())

    async def ask_coordinator(self, topic: str, key: str, request: object) -> Any:
        topics = self._topics
        if topic not in self._image.topics:
            try:
                await topics.ensure([topics.default_spec(topic)])
            except ApiError as error:
                raise BrokerError(error.code, f"create {topic}", error.message) from None
        state = coordinator_of(self._image, topic, key)
        return await self.ask(state.leader if state else -1, request)

    async def high_watermarks(self, partitions: Iterable[PartitionId]) -> dict[PartitionId, int]:
        """Omits the partitions whose leader does not answer."""
        image, found = self._image, dict[PartitionId, int]()
        ids = {(image.topics_by_id[k[0]].name, k[1]): k for k in partitions if image.state_of(*k)}

        async def ask(leader: int, led: IndexesByTopic) -> None:
            with suppress(ClientError):
                request = list_offsets_request(led, LATEST, False, self.timeout_ms)
                for topic in (await self.ask(leader, request)).topics:
                    answered = (each for each in topic.partitions if not each.error_code)
                    found.update((ids[topic.name, p.partition_index], p.offset) for p in answered)

        await asyncio.gather(*starmap(ask, group_by_leader(ids, self._leader_of).items()))
        return found

    def close(self) -> None:
        self._is_closed = True
        self._pool.close()

    def _leader_of(self, partition: TopicPartition) -> int:
        return state.leader if (state := self._image.state_of(*partition)) else -1

    async def _connect(self, node_id: int) -> BrokerConnection:
        try:
            if self._is_closed:
                raise ConnectionAbortedError("it is stopping")
            link = self._connect_own()
        except OSError as error:
            raise DisconnectedError(f"the broker cannot reach itself: {error}") from None
        return await BrokerConnection.open(
            Address("this broker", 0), f"kbroker-{node_id}", link=link
        )
