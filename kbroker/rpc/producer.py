"""The one producer. It sends with `acks=all`, and is idempotent (KIP-98) once it has an id."""

from collections.abc import Iterator, Mapping

from kbroker.protocol.batch import HEADER_BYTES, TRANSACTIONAL
from kbroker.protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker.protocol.messages.produce import (
    ACKS_ALL,
    ProducedPartition,
    ProducePartition,
    ProduceRequest,
    ProduceTopic,
)
from kbroker.protocol.records import Record, build_batch, max_size_of
from kbroker.rpc.errors import check
from kbroker.rpc.router import IndexesByTopic, LeaderRouter, TopicPartition

NO_PRODUCER_ID = -1
_BATCH_BYTES = 256 * 1024


class Producer:
    """Keeps the producer id, the epoch and the sequences. Its caller decides what to retry."""

    transactional_id: str | None = None

    def __init__(self, router: LeaderRouter) -> None:
        self._router = router
        self.set_id(NO_PRODUCER_ID, -1)

    def set_id(self, producer_id: int, epoch: int) -> None:
        """Sequences start again with each id and each epoch."""
        self.id, self.epoch = producer_id, epoch
        self._sequences: dict[TopicPartition, int] = {}

    async def init_producer_id(self) -> None:
        reply = await self._router.call(InitProducerIdRequest(None))
        check(reply.error_code, "get a producer id")
        self.set_id(reply.producer_id, reply.producer_epoch)

    def next_sequence(self, topic: str, index: int) -> int:
        return -1 if self.id == NO_PRODUCER_ID else self._sequences.get((topic, index), 0)

    async def send(
        self, topic: str, records: Mapping[int, list[Record]]
    ) -> list[ProducedPartition]:
        """Sends one batch to each of the partitions, once. The sequences advance only if all are
        stored, so the same call can be repeated, and the leaders then drop the duplicates."""
        batches = {
            index: build_batch(
                batch,
                attributes=TRANSACTIONAL if self.transactional_id else 0,
                producer_id=self.id,
                producer_epoch=self.epoch,
                base_sequence=self.next_sequence(topic, index),
            )
            for index, batch in records.items()
        }
        outcomes = await self._produce(topic, batches)
        if self.id != NO_PRODUCER_ID and not any(each.error_code for each in outcomes):
            for index, batch in records.items():
                following = self.next_sequence(topic, index) + len(batch)
                self._sequences[topic, index] = following % 2**31
        return outcomes

    async def _produce(self, topic: str, batches: dict[int, memoryview]) -> list[ProducedPartition]:
        def request(led: IndexesByTopic) -> ProduceRequest:
            data = [ProducePartition(index, batches[index]) for index in led[topic]]
            topics = [ProduceTopic(topic, partition_data=data)]
            return ProduceRequest(self.transactional_id, ACKS_ALL, self._router.timeout_ms, topics)

        replies = await self._router.ask_leaders([(topic, index) for index in batches], request)
        return [each for reply in replies for each in reply.responses[0].partition_responses]


def in_batches(records: list[Record], max_bytes: int = _BATCH_BYTES) -> Iterator[list[Record]]:
    """Splits the records into batches of `max_bytes`. Only a single record can exceed that."""
    first, size, max_bytes = 0, HEADER_BYTES, min(max_bytes, _BATCH_BYTES)
    for number, record in enumerate(records):
        size += (own := max_size_of(record))
        if size > max_bytes and number > first:
            yield records[first:number]
            first, size = number, HEADER_BYTES + own
    if records:
        yield records[first:]
