"""What one partition is sent, built before the clock starts, and the checks on what comes back."""

import random
import time

from compat.bench.connection import decode, encode
from compat.bench.row import WrongAnswer, expect
from kbroker.protocol.apis import Api
from kbroker.protocol.batch import MAGIC_POSITION, read_header, split_batches
from kbroker.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from kbroker.protocol.messages.produce import ProducePartition, ProduceRequest, ProduceTopic
from kbroker.protocol.records import Record, build_batch

# Enough different batches to notice one that is dropped, repeated or out of order.
DISTINCT_BATCHES = 13
ACKS_ALL = -1
# The Java clients' defaults.
REQUEST_TIMEOUT_MS = 30_000
FETCH_WAIT_MS = 500
FETCH_PARTITION_BYTES = 1 << 20


class Stream:
    """An endless cycle of batches of random records, for a partition that starts empty."""

    def __init__(self, topic, partition=0, *, batches=None, **shape):
        """`batches` are DISTINCT_BATCHES of one size, to use in place of random ones."""
        self._topic = topic
        self._partition = partition
        batches = batches or _random_batches(random.Random(partition), **shape)
        self._records_per_batch = read_header(batches[0]).record_count
        self.batch_bytes = len(batches[0])
        self._frames = [
            encode(produce_request(topic, {partition: b}), n) for n, b in enumerate(batches)
        ]
        # The broker assigns the fields before the magic byte.
        self._contents = [batch[MAGIC_POSITION:] for batch in batches]

    def produce_frames(self, first, count):
        """The requests that write batch number `first` and those after it."""
        frames = self._frames
        return b"".join([frames[n % DISTINCT_BATCHES] for n in range(first, first + count)])

    def fetch_frame(self, first):
        """A request that reads from batch number `first` on, and waits for it if need be."""
        partition = FetchPartition(
            self._partition,
            fetch_offset=first * self._records_per_batch,
            partition_max_bytes=FETCH_PARTITION_BYTES,
        )
        topic = FetchTopic(topic_id=self._topic.id, partitions=[partition])
        return encode(FetchRequest(max_wait_ms=FETCH_WAIT_MS, min_bytes=1, topics=[topic]))

    def check_produced(self, number, reply):
        correlation_id, response = decode(Api.PRODUCE, reply)
        (answer,) = response.responses[0].partition_responses
        expect(
            (correlation_id, answer.index, answer.error_code, answer.base_offset),
            (number % DISTINCT_BATCHES, self._partition, 0, number * self._records_per_batch),
            "Produce's correlation id, partition, error and offset",
        )

    def check_fetched(self, first, reply):
        """Compare a reply, byte for byte, with the batches from `first` on. Returns how many."""
        _, response = decode(Api.FETCH, reply)
        expect(response.error_code, 0, "Fetch's error")
        (answer,) = response.responses[0].partitions
        expect(answer.error_code, 0, "the fetched partition's error")
        number = first
        for header, batch in split_batches(answer.records or b""):
            expect(header.base_offset, number * self._records_per_batch, "a batch's offset")
            expect(len(batch), self.batch_bytes, "a batch's size")
            # This is a memcmp, where == on a view goes byte by byte.
            if not self._contents[number % DISTINCT_BATCHES].startswith(batch[MAGIC_POSITION:]):
                raise WrongAnswer(f"the batch at {header.base_offset} is not what was written")
            number += 1
        if number == first:
            raise WrongAnswer(f"batch {first} was written, but Fetch did not return it")
        return number - first


def produce_request(topic, batch_by_partition):
    partitions = [ProducePartition(*each) for each in batch_by_partition.items()]
    data = ProduceTopic(topic_id=topic.id, partition_data=partitions)
    return ProduceRequest(acks=ACKS_ALL, timeout_ms=REQUEST_TIMEOUT_MS, topic_data=[data])


def _random_batches(noise, records_per_batch=1, record_bytes=100, key_bytes=0):
    now_ms = time.time_ns() // 1_000_000

    def record():
        return Record(noise.randbytes(key_bytes) or None, noise.randbytes(record_bytes), now_ms)

    return [
        bytes(build_batch([record() for _ in range(records_per_batch)]))
        for _ in range(DISTINCT_BATCHES)
    ]
