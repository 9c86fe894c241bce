"""Transaction markers: appended locally, or sent to other leaders with WriteTxnMarkers."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from kbroker.controller.image import MetadataImage
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.markers import EndTransactionMarker
from kbroker.protocol.messages.common import TopicIndexes, by_topic
from kbroker.protocol.messages.write_txn_markers import MarkerToWrite, WriteTxnMarkersRequest
from kbroker.replication.partition import Partition
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.rpc.errors import ClientError
from kbroker.system.bulk import chunks
from kbroker.system.scheduler import Pacer, resolve
from kbroker.transactions.metadata import TopicPartition

# Sends a request to the broker with the given node id. Raises `ClientError`.
AskPeer = Callable[[int, object], Awaitable[Any]]

_MARKERS_WITHOUT_PAUSE = 8  # A usual transaction's markers share one round of syncs.


async def write_markers(
    replicas: ReplicaManager,
    marker: EndTransactionMarker,
    partitions: Iterable[TopicPartition],
    now_ms: int,
    check: Callable[[Partition], None] | None = None,
) -> dict[TopicPartition, Error]:
    """Appends all markers before it waits for any, and returns once each is committed or has
    failed. `check` may raise `ApiError` for a partition just before its append."""
    pacer = Pacer()
    outcomes: dict[TopicPartition, asyncio.Future[Error]] = {}
    for key in partitions:
        if len(outcomes) >= _MARKERS_WITHOUT_PAUSE:
            await pacer.breathe()
        outcome = outcomes[key] = asyncio.get_running_loop().create_future()
        try:
            partition = replicas.leading(*key)
            if check:
                check(partition)
            partition.append_marker(marker, now_ms)
        except ApiError as error:
            outcome.set_result(error.code)
        else:
            partition.when_committed(partition.log.end_offset, partial(resolve, outcome))
    return {key: await outcome for key, outcome in outcomes.items()}


class MarkerSender:
    def __init__(
        self, image: MetadataImage, replicas: ReplicaManager, node_id: int, ask_peer: AskPeer
    ) -> None:
        self._image = image
        self._replicas = replicas
        self._node_id = node_id
        self._ask_peer = ask_peer

    async def send(
        self, marker: EndTransactionMarker, partitions: Iterable[TopicPartition], now_ms: int
    ) -> dict[TopicPartition, Error]:
        """Returns the partitions that still lack the marker, each with its error."""
        by_leader: defaultdict[int, list[TopicPartition]] = defaultdict(list)
        pacer = Pacer()
        for number, chunk in enumerate(chunks(list(partitions))):
            if number:
                await pacer.breathe()
            for key in chunk:
                if state := self._image.state_of(*key):
                    by_leader[state.leader].append(key)
        own = write_markers(self._replicas, marker, by_leader.pop(self._node_id, []), now_ms)
        others = [self._send_to(leader, keys, marker) for leader, keys in by_leader.items()]
        outcomes = await asyncio.gather(own, *others) if others else [await own]
        # A later epoch of the producer has ended the transaction there.
        done = Error.NONE, Error.INVALID_PRODUCER_EPOCH
        errors = {key: code for each in outcomes for key, code in each.items() if code not in done}
        return {key: code for key, code in errors.items() if self._image.has_partition(*key)}

    async def _send_to(
        self, leader: int, keys: list[TopicPartition], marker: EndTransactionMarker
    ) -> dict[TopicPartition, Error]:
        topics = [TopicIndexes(each.topic, each.partitions) for each in by_topic(keys)]
        asked = MarkerToWrite(*marker[:3], topics, marker.coordinator_epoch)
        errors = dict.fromkeys(keys, Error.LEADER_NOT_AVAILABLE)
        with suppress(ClientError):
            response = await self._ask_peer(leader, WriteTxnMarkersRequest([asked]))
            for topic in (topic for each in response.markers for topic in each.topics):
                for each in topic.partitions:
                    errors[topic.name, each.partition_index] = Error(each.error_code)
        return errors
