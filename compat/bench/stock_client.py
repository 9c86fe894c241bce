"""confluent-kafka with its default settings, for rows about what an application feels."""

import contextlib
import random
from functools import cache

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from compat.bench.connection import TIMEOUT_S
from compat.bench.row import WrongAnswer, expect

# A check is not measured, so it need not rest a second whenever its queue is full.
_CHECKING = {"fetch.queue.backoff.ms": 10, "check.crcs": True}


def numbered_values(count):
    """Values of 100 bytes that sort in the order in which they are listed."""
    return [b"%0100d" % number for number in range(count)]


@cache
def keyed_records(count):
    """Random keys of 4 to 24 bytes, with values of 20 to 180 that sort in the list's order."""
    noise = random.Random(0)

    def text(least, most):
        return noise.randbytes(most // 2).hex()[: noise.randint(least, most)].encode()

    return [(text(4, 24), b"%010d%b" % (number, text(10, 170))) for number in range(count)]


class CheckedProducer:
    """A producer that is connected already, and whose flush raises if a record was refused."""

    def __init__(self, broker, topic, settings=None):
        self._errors = []
        self._producer = Producer(
            {
                "bootstrap.servers": broker.bootstrap_servers,
                "on_delivery": lambda error, _: self._errors.append(error),
                # A Python call for each success would make the client the bottleneck.
                "delivery.report.only.error": True,
                "log_level": 0,
                **(settings or {}),
            }
        )
        self._producer.list_topics(topic.name, TIMEOUT_S)
        self.produce = self._producer.produce

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        self._producer.purge()
        self._producer.close()

    def flush(self):
        expect(self._producer.flush(TIMEOUT_S), 0, "records left after a flush")
        expect(self._errors[:1], [], "delivery errors")


def open_consumer(broker, topic, more_settings=None):
    settings = {
        "bootstrap.servers": broker.bootstrap_servers,
        "group.id": topic.name,
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
    }
    return contextlib.closing(Consumer(settings | (more_settings or {})))


def next_message(consumer):
    message = consumer.poll(TIMEOUT_S)
    if message is None:
        raise WrongAnswer(f"no record in {TIMEOUT_S} s")
    expect(message.error(), None, "the consumer's error")
    return message


def read_partition(broker, topic, last_offset):
    """The offset, key and value of each record in the first partition, up to `last_offset`."""
    found = []
    with open_consumer(broker, topic, _CHECKING) as consumer:
        consumer.assign([TopicPartition(topic.name, 0, OFFSET_BEGINNING)])
        while not found or found[-1][0] < last_offset:
            message = next_message(consumer)
            found.append((message.offset(), message.key(), message.value()))
    return found


def check_topic(broker, topic, values, keys=None):
    """The topic holds these numbered values, each once, and each partition's are in order."""
    partitions = [TopicPartition(topic.name, n, OFFSET_BEGINNING) for n in range(topic.partitions)]
    found, key_by_value = [[] for _ in partitions], {}
    with open_consumer(broker, topic, _CHECKING) as consumer:
        consumer.assign(partitions)
        for _ in values:
            message = next_message(consumer)
            found[message.partition()].append(value := message.value())
            key_by_value[value] = message.key()
    if sorted(value for part in found for value in part) != values:
        raise WrongAnswer("the records read are not those written")
    if keys and [key_by_value[value] for value in values] != keys:
        raise WrongAnswer("the keys read are not those written")
    if any(part != sorted(part) for part in found):
        raise WrongAnswer("a partition's records are out of order")
