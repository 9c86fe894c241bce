"""HoldCompaction, kbroker's own API: a lease that pauses compaction while topics are read."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Self

from kbroker.protocol.messages.hold_compaction import HoldCompactionRequest, HoldCompactionResponse
from kbroker.protocol.schema import NO_UUID
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import ClientError
from kbroker.rpc.router import TopicPartition

LEASE_MS = 60_000
_RENEWAL_INTERVAL_S = 10
_TIMEOUT_S = 5


class CompactionHold:
    """A broker may deny or lose its lease, so a reader must check each gap with `held_below`."""

    def __init__(self, cluster: ClusterClient) -> None:
        self.unsupported_by: set[int] = set()  # Brokers that a retry would not help with.
        self._cluster = cluster
        self._ids: dict[int, bytes] = {}
        self._renewals: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.release()

    async def take(self, topics: Iterable[str]) -> None:
        """Call it before reading the end offsets. It covers followers, which may become leaders."""
        if names := list(topics):
            await asyncio.gather(*(self._take_at(node, names) for node in self._cluster.brokers))

    async def held_below(self, node_id: int, key: TopicPartition, end: int | None = None) -> int:
        """In that broker's replica, every gap below the returned offset is older than the hold, and
        no record past `end` made it. An `end` from a deposed leader can be older than the hold."""
        if node_id in self._ids:
            request = HoldCompactionRequest(self._ids[node_id], LEASE_MS, [], *key)
            with suppress(ClientError):
                reply = await self._ask(node_id, request)
                if end is None or reply.compacted_below <= end:
                    return reply.held_below
        return 0

    async def release(self) -> None:
        """A broker that cannot be reached resumes compaction when the lease expires."""
        renewals, self._renewals = self._renewals, []
        for task in renewals:
            task.cancel()
        await asyncio.gather(*renewals, return_exceptions=True)
        await asyncio.gather(*(self._renew(node, 0) for node in self._ids))
        self._ids.clear()

    async def _take_at(self, node_id: int, topics: list[str]) -> None:
        try:
            reply = await self._ask(node_id, HoldCompactionRequest(NO_UUID, LEASE_MS, topics))
        except ClientError as error:
            if not error.is_retriable:  # It is Kafka, or a kbroker without this API.
                self.unsupported_by.add(node_id)
            return
        if reply.error_code:
            self.unsupported_by.add(node_id)
        elif reply.hold_id != NO_UUID:
            self._ids[node_id] = reply.hold_id
            self._renewals.append(asyncio.create_task(self._keep_renewing(node_id)))

    async def _keep_renewing(self, node_id: int) -> None:
        while True:
            await asyncio.sleep(_RENEWAL_INTERVAL_S)
            await self._renew(node_id, LEASE_MS)

    async def _renew(self, node_id: int, lease_ms: int) -> None:
        with suppress(ClientError):
            await self._ask(node_id, HoldCompactionRequest(self._ids[node_id], lease_ms))

    async def _ask(self, node_id: int, request: HoldCompactionRequest) -> HoldCompactionResponse:
        connection = await self._cluster.broker(node_id)
        reply: HoldCompactionResponse = await connection.call(request, _TIMEOUT_S)
        return reply
