"""The client library's producer for one topic: partitioning, batching and retries."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Self

from kbroker.client import configs
from kbroker.protocol.batch import HEADER_BYTES
from kbroker.protocol.errors import Error
from kbroker.protocol.records import Record
from kbroker.protocol.resources import ResourceType
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import BrokerError, ClientError, check_at_leader
from kbroker.rpc.partitioners import murmur2
from kbroker.rpc.producer import Producer, in_batches
from kbroker.system import seams
from kbroker.system.scheduler import Pacer

_CREATION_LOOKS, _CREATION_PAUSE_S = 20, 0.1
_SIZE_LIMITS = "max.message.bytes", "segment.bytes"


@dataclass(eq=False)
class TopicProducer:
    _cluster: ClusterClient
    _topic: str
    _partition_count: int
    _partitioner: Callable[[bytes], int]

    def __post_init__(self) -> None:
        self.written = 0
        self._producer = Producer(self._cluster)

    @classmethod
    async def open(
        cls,
        cluster: ClusterClient,
        topic: str,
        partitioner: Callable[[bytes], int] = murmur2,
        *,
        create: bool = True,
    ) -> Self:
        """With `create`, it creates the topic if the broker has `auto.create.topics.enable`."""
        if create:
            count = await _auto_create(cluster, topic)
        else:
            count = len(await cluster.partitions([topic]))
        opened = cls(cluster, topic, count, partitioner)
        await cluster.retrying(opened._producer.init_producer_id)
        return opened

    def check_partition(self, index: int | None) -> None:
        if index is not None and not 0 <= index < self._partition_count:
            last = self._partition_count - 1
            raise ClientError(f"topic {self._topic!r} has partitions 0 to {last}, not {index}")

    async def size_limit(self) -> tuple[int, str] | None:
        """The most that `batch_bytes` may be, and the setting that says so. Returns None if the
        broker does not tell, as to a user who may only write."""
        try:
            found = await configs.describe(self._cluster, ResourceType.TOPIC, [self._topic])
        except BrokerError:
            return None
        limits = (each for each in found[self._topic] if each.name in _SIZE_LIMITS)
        return min(((int(each.value), each.name) for each in limits if each.value), default=None)

    async def write(
        self, records: Iterable[tuple[int | None, Record]], max_batch_records: int = 2**31
    ) -> list[tuple[int, int]]:
        """A record without a partition goes where its key hashes, and those without a key go to
        one random partition. Returns each record's partition and offset."""
        indexes, placed = [], dict[int, Iterator[int]]()
        count, by_partition = self._partition_count, dict[int, list[Record]]()
        for_keyless = int.from_bytes(seams.random_bytes(4)) % count
        pacer = Pacer()
        for index, record in records:
            self.check_partition(index)
            if index is None:
                index = for_keyless if record.key is None else self._partitioner(record.key) % count
            by_partition.setdefault(index, []).append(record)
            indexes.append(index)
            await pacer.breathe()
        for index, own in by_partition.items():
            offsets = []
            for first in range(0, len(own), max_batch_records):
                for batch in in_batches(own[first : first + max_batch_records]):
                    offsets += await self._send(index, batch)
            placed[index] = iter(offsets)
        return [(index, next(placed[index])) for index in indexes]

    async def _send(self, index: int, records: list[Record]) -> list[int]:
        async def attempt() -> int | None:
            (outcome,) = await self._producer.send(self._topic, {index: records})
            if outcome.error_code == Error.MESSAGE_TOO_LARGE and len(records) > 1:
                return None
            faults = [each.batch_index_error_message for each in outcome.record_errors]
            message = faults[0] if faults else outcome.error_message
            check_at_leader(outcome.error_code, f"write to {self._topic}-{index}", message)
            return outcome.base_offset

        if (first := await self._cluster.retrying(attempt)) is None:
            half = len(records) // 2
            return await self._send(index, records[:half]) + await self._send(index, records[half:])
        self.written += len(records)
        return list(range(first, first + len(records)))


def batch_bytes(record: Record) -> int:
    """The size of a batch that holds only this record."""
    size = 3 + _field_bytes(record.key) + _field_bytes(record.value)
    size += _varint_bytes(len(record.headers))
    for name, value in record.headers:
        size += _field_bytes(name) + _field_bytes(value)
    return HEADER_BYTES + _varint_bytes(size) + size


def _field_bytes(data: bytes | None) -> int:
    return _varint_bytes(len(data)) + len(data) if data else 1


def _varint_bytes(number: int) -> int:
    return number.bit_length() // 7 + 1


async def _auto_create(cluster: ClusterClient, name: str) -> int:
    """Returns the number of partitions. Kafka gives one answer for a topic that it will not create
    and for one that it is creating, so only time tells them apart."""
    for _ in range(_CREATION_LOOKS):
        (topic,) = (await cluster.retrying(lambda: cluster.metadata([name], create=True))).topics
        if topic.error_code != Error.UNKNOWN_TOPIC_OR_PARTITION:
            break
        await asyncio.sleep(_CREATION_PAUSE_S)
    return len((await cluster.topics([name], create=True))[name].partitions)
