"""Writing records to one topic, each once and in order, as an idempotent producer."""

import asyncio
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Self

from kbroker.protocol.batch import HEADER_BYTES
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker.protocol.messages.produce import (
    ACKS_ALL,
    ProducePartition,
    ProduceRequest,
    ProduceTopic,
)
from kbroker.protocol.records import Record, build_batch, most_bytes_of
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import ClientError, check, check_at_leader
from kbroker.rpc.partitioners import murmur2
from kbroker.rpc.timeouts import CLIENT_TIMEOUT_MS
from kbroker.system.scheduler import Pacer

_BATCH_BYTES = 256 * 1024
_CREATION_LOOKS, _CREATION_PAUSE_S = 20, 0.1


class Producer:
    def __init__(
        self,
        cluster: ClusterClient,
        topic: str,
        partition_count: int,
        producer_id: int,
        partitioner: Callable[[bytes], int],
    ) -> None:
        self.written = 0
        self._cluster = cluster
        self._topic = topic
        self._producer_id = producer_id
        self._partitioner = partitioner
        self._sequences = [0] * partition_count

    @classmethod
    async def open(
        cls, cluster: ClusterClient, topic: str, partitioner: Callable[[bytes], int] = murmur2
    ) -> Self:
        """The topic is created if the broker does that for a producer."""

        async def producer_id() -> int:
            reply = await cluster.call(InitProducerIdRequest(None))
            check(reply.error_code, "get a producer id")
            return int(reply.producer_id)

        count = await _auto_create(cluster, topic)
        return cls(cluster, topic, count, await cluster.retrying(producer_id), partitioner)

    def check_partition(self, index: int | None) -> None:
        if index is not None and not 0 <= index < len(self._sequences):
            last = len(self._sequences) - 1
            raise ClientError(f"topic {self._topic!r} has partitions 0 to {last}, not {index}")

    async def write(
        self, records: Iterable[tuple[int | None, Record]], max_batch_records: int = 2**31
    ) -> list[tuple[int, int]]:
        """Each with its partition. Otherwise the key decides, and those without stay together.
        Returns each one's partition and offset."""
        indexes, placed = [], dict[int, Iterator[int]]()
        count, shares = len(self._sequences), dict[int, list[Record]]()
        for_keyless = random.SystemRandom().randrange(count)
        pacer = Pacer()
        for index, record in records:
            self.check_partition(index)
            if index is None:
                index = for_keyless if record.key is None else self._partitioner(record.key) % count
            shares.setdefault(index, []).append(record)
            indexes.append(index)
            await pacer.breathe()
        for index, share in shares.items():
            offsets = []
            for first in range(0, len(share), max_batch_records):
                for batch in in_batches(share[first : first + max_batch_records]):
                    offsets += await self._send(index, batch)
            placed[index] = iter(offsets)
        return [(index, next(placed[index])) for index in indexes]

    async def _send(self, index: int, records: list[Record]) -> list[int]:
        sequence = self._sequences[index]
        batch = build_batch(
            records, producer_id=self._producer_id, producer_epoch=0, base_sequence=sequence
        )
        topic = ProduceTopic(self._topic, partition_data=[ProducePartition(index, batch)])
        request = ProduceRequest(None, ACKS_ALL, CLIENT_TIMEOUT_MS, [topic])

        async def attempt() -> int | None:
            (reply,) = await self._cluster.ask_leaders([(self._topic, index)], lambda _: request)
            (outcome,) = reply.responses[0].partition_responses
            if outcome.error_code == Error.MESSAGE_TOO_LARGE and len(records) > 1:
                return None
            faults = [each.batch_index_error_message for each in outcome.record_errors]
            message = faults[0] if faults else outcome.error_message
            check_at_leader(outcome.error_code, f"write to {self._topic}-{index}", message)
            return int(outcome.base_offset)

        if (first := await self._cluster.retrying(attempt)) is None:
            half = len(records) // 2
            return await self._send(index, records[:half]) + await self._send(index, records[half:])
        self._sequences[index] = (sequence + len(records)) % 2**31
        self.written += len(records)
        return list(range(first, first + len(records)))


async def _auto_create(cluster: ClusterClient, name: str) -> int:
    """Returns the number of partitions. Kafka gives one answer for a topic that it will not create
    and for one that it is creating, so only time tells them apart."""
    for _ in range(_CREATION_LOOKS):
        (topic,) = (await cluster.retrying(lambda: cluster.metadata([name], create=True))).topics
        if topic.error_code != Error.UNKNOWN_TOPIC_OR_PARTITION:
            break
        await asyncio.sleep(_CREATION_PAUSE_S)
    return len((await cluster.topics([name], create=True))[name].partitions)


def in_batches(records: list[Record], max_bytes: int = _BATCH_BYTES) -> Iterator[list[Record]]:
    """Only a batch of one record can be larger."""
    first, size, max_bytes = 0, HEADER_BYTES, min(max_bytes, _BATCH_BYTES)
    for number, record in enumerate(records):
        size += (own := most_bytes_of(record))
        if size > max_bytes and number > first:
            yield records[first:number]
            first, size = number, HEADER_BYTES + own
    if records:
        yield records[first:]
