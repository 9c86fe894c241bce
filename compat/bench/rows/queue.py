"""Members of a share group that work off one partition, and accept each record."""

import statistics
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from confluent_kafka import ShareConsumer

from compat.bench.row import NO_SYNC, Figure, Row, Setup, expect, scaled
from compat.bench.rows import requests
from compat.bench.stock_client import TIMEOUT_S, CheckedProducer
from compat.bench.topics import temporary_topic
from compat.bench.usage import Meter
from kbroker.protocol.records import Record, build_batch
from kbroker.protocol.resources import ResourceType
from tests.support.groups import find_coordinator
from tests.support.requests import produce
from tests.support.sharing import FROM_THE_START, WireShareConsumer, configure
from tests.support.waiting import wait_until
from tests.support.wire import Wire

WORKERS = 4
RECORDS_PER_BATCH = 100


def measure(broker, scale):
    count = scaled(3000, scale) * RECORDS_PER_BATCH
    with (
        temporary_topic(broker) as topic,
        CheckedProducer(broker, topic, {"batch.num.messages": RECORDS_PER_BATCH}) as producer,
        ThreadPoolExecutor(WORKERS) as pool,
    ):
        crew = _Crew(broker, topic.name)
        running = [pool.submit(crew.work) for _ in range(WORKERS)]
        try:
            for joined in range(1, WORKERS + 1):
                producer.produce(topic.name, b"Each worker stops at its first record.")
                producer.flush()
                wait_until(lambda joined=joined: len(crew.offsets) == joined, TIMEOUT_S)
            for number in range(count):
                producer.produce(topic.name, b"%0100d" % number)
                if number % 50_000 == 0:
                    producer.flush()
            producer.flush()
            with Meter(broker) as meter:
                crew.go.set()
                wait_until(lambda: len(crew.offsets) >= WORKERS + count, 10 * TIMEOUT_S, 0.01)
        finally:
            crew.stop()
        for each in running:
            each.result()
    expect(sorted(crew.offsets) == list(range(WORKERS + count)), True, "each record, once")
    return count / meter.elapsed_s, meter.cpu_s / count * 1e6


def measure_bystander(broker, scale):
    """One-record requests to an ordinary topic, in turns without and beside queues at rest."""
    alone_us, beside_us = [], []
    for _ in range(3):
        alone_us.append(requests.measure(broker, scale / 3)[1])
        with temporary_topic(broker) as jobs, Wire(broker.bootstrap_servers) as wire:
            wait_until(lambda jobs=jobs: not find_coordinator(wire, jobs.name).error_code)
            if broker.name == "kbroker":
                configure(wire, jobs.name, {"delay.target.topic": "unused"}, ResourceType.TOPIC)
            waiting = Record(headers=[(b"deliver-after-ms", b"86400000")])
            expect(produce(wire, jobs.name, build_batch([waiting] * 1000)).error_code, 0, "Produce")
            worker = WireShareConsumer(wire, jobs.name, "idle", jobs.name, jobs.id).enter()
            wait_until(lambda worker=worker: worker.beat() and worker.assigned, pause_s=0.05)
            wire.send(worker.fetch_request(max_wait_ms=60_000))
            beside_us.append(requests.measure(broker, scale / 3)[1])
    return [statistics.median(beside_us) / statistics.median(alone_us)]


class _Crew:
    def __init__(self, broker, name):
        self.offsets, self.go = [], Event()
        self._is_over = False
        self._address, self._name = broker.bootstrap_servers, name
        settings = FROM_THE_START | {"share.heartbeat.interval.ms": 100}
        with Wire(self._address) as wire:
            wait_until(lambda: not find_coordinator(wire, name).error_code)
            expect(configure(wire, name, settings).error_code, 0, "the group's settings")

    def work(self):
        consumer = ShareConsumer(
            {"bootstrap.servers": self._address, "group.id": self._name, "log_level": 0}
        )
        consumer.subscribe([self._name])
        while not self._is_over:
            if offsets := [each.offset() for each in consumer.poll(0.1)]:
                if not self.go.is_set():
                    consumer.commit_sync()
                self.offsets += offsets
                self.go.wait()
        consumer.close()

    def stop(self):
        self._is_over = True
        self.go.set()


_FIGURES = [
    Figure("Share group, 4 workers", "records per second", more_is_better=True),
    Figure("CPU per shared record", "µs"),
]
SYNCED = Row("queue-sync", _FIGURES, measure, Setup("Queues, at defaults"), max_rehearsals=1)
ROWS = [
    Row("queue", _FIGURES, measure, NO_SYNC, max_rehearsals=4),
    Row(
        "bystander",
        [Figure("CPU of an ordinary topic beside queues", "times that without")],
        measure_bystander,
        max_rehearsals=1,
    ),
]
