"""`kbroker.to_arrow` beside the loop that a user of confluent-kafka would write."""

import gc
import json
import random
import time

import pyarrow.compute as pc
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

import kbroker
from compat.bench.connection import TIMEOUT_S
from compat.bench.row import WrongAnswer, expect, scaled
from compat.bench.stock_client import CheckedProducer
from compat.bench.topics import temporary_topic
from compat.harness.kbroker_process import KbrokerProcess

TITLE = "Reading JSON records"
_OURS, _LOOP = "`to_arrow`", "confluent-kafka and `json.loads`"
_PARTITIONS = 4
_FLUSH_EVERY = 100_000  # What the client's queue holds.
_PER_CALL = 10_000


def measure(scale, rounds):
    count = scaled(1_000_000, scale)
    wall, cpu = {_OURS: [], _LOOP: []}, {_OURS: [], _LOOP: []}
    with KbrokerProcess() as broker, temporary_topic(broker, _PARTITIONS) as topic:
        total = _write(broker, topic, count)
        for number in range(rounds + 1):
            for name, read, column_sum in (_OURS, _to_arrow, _table_sum), (_LOOP, _loop, _list_sum):
                started_s, started_cpu_s = time.perf_counter(), time.process_time()
                rows = read(broker.bootstrap_servers, topic.name, count)
                if number:  # The first round imports the libraries.
                    wall[name].append((time.perf_counter() - started_s) * 1e6 / count)
                    cpu[name].append((time.process_time() - started_cpu_s) * 1e6 / count)
                expect((len(rows), column_sum(rows)), (count, total), f"what {name} read")
                del rows
    for times in wall, cpu:
        times["Loop / `to_arrow`"] = [
            b / a for a, b in zip(times[_OURS], times[_LOOP], strict=True)
        ]
    return {"Time per million records (s)": wall, "The reader's CPU per million records (s)": cpu}


def _write(broker, topic, count):
    """Returns the sum of the quantities."""
    noise, total = random.Random(0), 0
    with CheckedProducer(broker, topic) as producer:
        for number in range(count):
            order = {
                "id": number,
                "customer": f"customer-{noise.randrange(100_000)}",
                "item": noise.choice(["tea", "coffee", "cocoa"]),
                "quantity": noise.randrange(1, 10),
                "price": noise.randrange(100, 10_000) / 100,
                "paid": noise.random() < 0.9,
            }
            total += order["quantity"]
            producer.produce(topic.name, json.dumps(order), order["customer"])
            if (number + 1) % _FLUSH_EVERY == 0 or number + 1 == count:
                producer.flush()
    return total


def _to_arrow(address, topic, _):
    return kbroker.to_arrow(topic, address, schema_registry=False)


def _loop(address, topic, count):
    """It is spared a group, the garbage collector, and a second's rest when its queue is full."""
    settings = {"group.id": "unused", "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
    consumer, rows = Consumer({"bootstrap.servers": address, **settings}), []
    gc.disable()
    try:
        consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in range(_PARTITIONS)])
        while len(rows) < count:
            if not (messages := consumer.consume(min(_PER_CALL, count - len(rows)), TIMEOUT_S)):
                raise WrongAnswer("the consumer got no records")
            rows += [json.loads(each.value()) for each in messages]
    finally:
        gc.enable()
        consumer.close()
    return rows


def _table_sum(table):
    return pc.sum(table["quantity"]).as_py()


def _list_sum(rows):
    return sum(each["quantity"] for each in rows)
