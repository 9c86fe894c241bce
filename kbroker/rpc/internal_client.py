"""Requests of the broker's own, to whichever broker serves them, this one included."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from socket import socket
from typing import Any

from kbroker.config.listeners import Address
from kbroker.controller.image import MetadataImage
from kbroker.controller.topic_manager import TopicManager
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.list_offsets import (
    ListOffsetsPartition,
    ListOffsetsRequest,
    ListOffsetsTopic,
)
from kbroker.rpc.connection import BrokerConnection
from kbroker.rpc.coordinator_lookup import coordinator_of
from kbroker.rpc.errors import BrokerError, ClientError, DisconnectedError
from kbroker.rpc.timeouts import INTERNAL_TIMEOUT_MS

PartitionId = tuple[bytes, int]

_MAX_OWN_CALLS = 16
_CONSUMER, _LATEST = -1, -1


class InternalClient:
    """Its calls raise `ClientError`."""

    def __init__(
        self,
        node_id: int,
        image: MetadataImage,
        topics: TopicManager,
        connect_own: Callable[[], socket],
        ask_peer: Callable[[int, object], Awaitable[Any]] | None,
    ) -> None:
        self._node_id = node_id
        self._image = image
        self._topics = topics
        self._connect_own = connect_own
        self._ask_peer = ask_peer
        self._idle: list[BrokerConnection] = []
        self._turns = asyncio.Semaphore(_MAX_OWN_CALLS)
        self._is_closed = False

    async def ask(self, node_id: int, request: object) -> Any:
        if node_id != self._node_id:
            if self._ask_peer is None or node_id < 0:
                raise BrokerError(Error.LEADER_NOT_AVAILABLE, "reach a partition's leader")
            return await self._ask_peer(node_id, request)
        async with self._turns:
            while self._idle and self._idle[-1].is_closed:
                self._idle.pop().close()
            connection = self._idle.pop() if self._idle else await self._connect()
            response = await connection.call(request)
            self._idle.append(connection)
            if self._is_closed:
                self.close()
            return response

    async def ask_coordinator(self, topic: str, key: str, request: object) -> Any:
        topics = self._topics
        if topic not in self._image.topics:
            try:
                await topics.ensure([topics.default_spec(topic)])
            except ApiError as refusal:
                raise BrokerError(refusal.code, f"create {topic}", refusal.message) from None
        state = coordinator_of(self._image, topic, key)
        return await self.ask(state.leader if state else -1, request)

    async def high_watermarks(self, partitions: Iterable[PartitionId]) -> dict[PartitionId, int]:
        """It leaves out those whose leader does not answer."""
        by_leader, found = defaultdict[int, list[PartitionId]](list), dict[PartitionId, int]()
        for key in partitions:
            if state := self._image.state_of(*key):
                by_leader[state.leader].append(key)
        names = {
            key[0]: self._image.topics_by_id[key[0]].name for k in by_leader.values() for key in k
        }

        async def ask(leader: int) -> None:
            shares = defaultdict[bytes, list[int]](list)
            for topic_id, index in by_leader[leader]:
                shares[topic_id].append(index)
            topics = [
                ListOffsetsTopic(names[i], [ListOffsetsPartition(n, -1, _LATEST) for n in indexes])
                for i, indexes in shares.items()
            ]
            with suppress(ClientError):
                reply = await self.ask(
                    leader, ListOffsetsRequest(_CONSUMER, 0, topics, INTERNAL_TIMEOUT_MS)
                )
                ids = {names[topic_id]: topic_id for topic_id in shares}
                for topic in reply.topics:
                    answered = (each for each in topic.partitions if not each.error_code)
                    found.update(((ids[topic.name], p.partition_index), p.offset) for p in answered)

        await asyncio.gather(*map(ask, by_leader))
        return found

    def close(self) -> None:
        self._is_closed = True
        while self._idle:
            self._idle.pop().close()

    async def _connect(self) -> BrokerConnection:
        try:
            if self._is_closed:
                raise ConnectionAbortedError("it is stopping")
            link = self._connect_own()
        except OSError as error:
            raise DisconnectedError(f"the broker cannot reach itself: {error}") from None
        name = f"kbroker-{self._node_id}"
        return await BrokerConnection.open(Address("this broker", 0), name, link=link)
