"""Keeping every broker from compacting some topics, for as long as they are being read."""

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
    """A broker may fail to grant its part or lose it, so a reader must check with `held_below`."""

    def __init__(self, cluster: ClusterClient) -> None:
        self.refusers: set[int] = set()  # Asking these brokers again would not help.
        self._cluster = cluster
        self._ids: dict[int, bytes] = {}
        self._renewals: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.release()

    async def take(self, topics: Iterable[str]) -> None:
        """Call it before the ends are read. Followers are held too, as they may come to lead."""
        if names := list(topics):
            await asyncio.gather(*(self._take_at(node, names) for node in self._cluster.brokers))

    async def held_below(self, node_id: int, key: TopicPartition) -> int:
        """What that broker's replica has lacked below this offset, it lacked before the hold."""
        if node_id in self._ids:
            request = HoldCompactionRequest(self._ids[node_id], LEASE_MS, [], *key)
            with suppress(ClientError):
                return (await self._ask(node_id, request)).held_below
        return 0

    async def release(self) -> None:
        """A broker that does not hear of it waits for the lease's end."""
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
                self.refusers.add(node_id)
            return
        if reply.error_code:
            self.refusers.add(node_id)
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
