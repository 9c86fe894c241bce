"""What an idempotent producer sends, built before the clock starts, and the checks on it."""

import random
import time
from functools import cache

from compat.bench.batches import record
from compat.bench.connection import Connection, decode, encode
from compat.bench.row import WrongAnswer, expect
from compat.bench.stream import FETCH_PARTITION_BYTES, produce_request
from kbroker.protocol.apis import Api
from kbroker.protocol.batch import MAGIC_POSITION, BatchHeader, seal, split_batches
from kbroker.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from kbroker.protocol.messages.init_producer_id import InitProducerIdRequest
from tests.support.waiting import wait_until

KEY_BYTES = 4, 24
VALUE_BYTES = 20, 180
DISTINCT_BODIES = 499


class ProducerStream:
    """Produce requests for a topic that starts empty. `load.write` takes it as it does a Stream.

    `plan` lists each request's partitions, and `records` is the least and the most in a batch.
    """

    def __init__(self, broker, topic, plan, records):
        self._topic = topic
        self._frames = []
        self.sent = []  # For each request, each partition's base offset and batch.
        self.end_offsets = [0] * topic.partitions
        noise, bodies, producer = random.Random(0), _bodies(*records), _new_producer(broker)
        for number, partitions in enumerate(plan):
            now_ms, batches = time.time_ns() // 1_000_000, {}
            for partition in partitions:
                (count, body), offset = noise.choice(bodies), self.end_offsets[partition]
                header = BatchHeader(
                    last_offset_delta=count - 1,
                    base_timestamp=now_ms,
                    max_timestamp=now_ms,
                    producer_id=producer.producer_id,
                    producer_epoch=producer.producer_epoch,
                    base_sequence=offset,
                    record_count=count,
                )
                batches[partition] = offset, bytes(seal(header, body))
                self.end_offsets[partition] += count
            self.sent.append(batches)
            request = produce_request(topic, {n: batch for n, (_, batch) in batches.items()})
            self._frames.append(encode(request, number))

    def batch_bytes(self, first):
        """The size of the batches in request number `first` and those after it."""
        return sum(len(batch) for each in self.sent[first:] for _, batch in each.values())

    def produce_frames(self, first, count):
        return b"".join(self._frames[first : first + count])

    def check_produced(self, number, reply):
        correlation_id, response = decode(Api.PRODUCE, reply)
        answers = response.responses[0].partition_responses
        expect(
            (correlation_id, {each.index: (each.error_code, each.base_offset) for each in answers}),
            (number, {index: (0, offset) for index, (offset, _) in self.sent[number].items()}),
            "Produce's correlation id, and each partition's error and offset",
        )

    def check_fetched(self, number, reply):
        """The reply holds the batches of request `number`, and no others."""
        found = {index: batches for index, batches in _fetched(reply).items() if batches}
        if found != {index: [_content(*each)] for index, each in self.sent[number].items()}:
            raise WrongAnswer(f"what was fetched is not what request {number} wrote")

    def check_stored(self, broker):
        """Read every partition from its start, and compare it byte for byte."""
        with Connection(broker) as connection:
            for index in range(self._topic.partitions):
                wanted, done = [_content(*each[index]) for each in self.sent if index in each], 0
                while done < len(wanted):
                    connection.send(encode(fetch_request(self._topic, {index: wanted[done][0]})))
                    found = _fetched(connection.receive())[index]
                    if not found or found != wanted[done : done + len(found)]:
                        raise WrongAnswer(f"partition {index} does not hold what was written")
                    done += len(found)


def fetch_request(topic, offset_by_partition, **fields):
    partitions = [
        FetchPartition(index, fetch_offset=offset, partition_max_bytes=FETCH_PARTITION_BYTES)
        for index, offset in offset_by_partition.items()
    ]
    topics = [FetchTopic(topic_id=topic.id, partitions=partitions)] if partitions else []
    return FetchRequest(min_bytes=1, topics=topics, **fields)


def _new_producer(broker):
    def attempt():
        granted = connection.call(InitProducerIdRequest(None, 60_000))
        return not granted.error_code and granted

    with Connection(broker) as connection:
        return wait_until(attempt, pause_s=0.05)


@cache
def _bodies(least, most):
    """Record counts, each with that many encoded records."""
    noise = random.Random(0)

    def body(count):
        sizes = [(noise.randint(*KEY_BYTES), noise.randint(*VALUE_BYTES)) for _ in range(count)]
        return b"".join(record(n, *map(noise.randbytes, pair)) for n, pair in enumerate(sizes))

    counts = [noise.randint(least, most) for _ in range(DISTINCT_BODIES)]
    return [(count, body(count)) for count in counts]


def _fetched(reply):
    _, response = decode(Api.FETCH, reply)
    answers = [each for topic in response.responses for each in topic.partitions]
    expect({response.error_code, *(each.error_code for each in answers)}, {0}, "Fetch's errors")
    return {
        each.partition_index: [
            _content(header.base_offset, batch)
            for header, batch in split_batches(each.records or b"")
        ]
        for each in answers
    }


def _content(base_offset, batch):
    # The broker assigns the fields before the magic byte.
    return base_offset, bytes(batch[MAGIC_POSITION:])
