"""Four stock producers at their own defaults.

Each is a context manager over a list of keys and values. It gives `send(start, stop)`, which
sends that part of the list and returns once all of it is acknowledged.
"""

import asyncio
import atexit
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from aiokafka import AIOKafkaProducer
from kafka import KafkaProducer

from compat.bench.connection import TIMEOUT_S
from compat.bench.row import expect
from compat.bench.stock_client import CheckedProducer
from compat.bench.topics import temporary_topic
from compat.bench.usage import WARM_COMPILER_SHARE, Meter, await_quiet
from compat.harness.kafka_jars import java_command

# librdkafka raises when more messages than this are queued.
FLUSH_EVERY = 100_000
MAX_JAVA_REHEARSALS = 8

_jvms = {}  # By the number of records that each has loaded.


@contextmanager
def librdkafka(broker, topic, records):
    def send(start, stop):
        for first in range(start, stop, FLUSH_EVERY):
            for key, value in records[first : min(stop, first + FLUSH_EVERY)]:
                producer.produce(topic.name, value, key)
            producer.flush()

    with CheckedProducer(broker, topic) as producer:
        yield send


@contextmanager
def kafka_python(broker, topic, records):
    def send(start, stop):
        futures = [producer.send(topic.name, value, key) for key, value in records[start:stop]]
        producer.flush(TIMEOUT_S)
        expect([each.exception for each in futures if each.failed()][:1], [], "delivery errors")

    with closing(KafkaProducer(bootstrap_servers=broker.bootstrap_servers)) as producer:
        yield send


@contextmanager
def aiokafka(broker, topic, records):
    async def connect():
        producer = AIOKafkaProducer(bootstrap_servers=broker.bootstrap_servers)
        await producer.start()
        return producer

    async def send(start, stop):
        for future in [await producer.send(topic.name, v, k) for k, v in records[start:stop]]:
            await future

    with asyncio.Runner() as runner:
        producer = runner.run(connect())
        try:
            yield lambda start, stop: runner.run(send(start, stop))
        finally:
            runner.run(producer.stop())


def java(broker, topic, records):
    if len(records) not in _jvms:
        jvm = _jvms[len(records)] = _Jvm(records)
        jvm.warm_up(broker, topic.partitions, len(records))
    return _jvms[len(records)].producer(broker, topic)


class _Jvm:
    """KeyedProducer.java, which lasts as long as this process."""

    def __init__(self, records):
        source = Path(__file__).with_name("KeyedProducer.java")
        command = java_command(source, jvm_flags=["-Xms512M", "-Xmx512M"], log_level="OFF")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(command, text=True, **pipes)
        self.processes = [self._process]
        atexit.register(self._process.kill)
        with tempfile.NamedTemporaryFile() as file:
            file.writelines(b"%b %b\n" % each for each in records)
            file.flush()
            self._tell("load", file.name)

    def warm_up(self, broker, partitions, count):
        # So few records would not warm it, however often they were sent.
        for _ in range(MAX_JAVA_REHEARSALS if count >= FLUSH_EVERY else 0):
            with (
                temporary_topic(broker, partitions) as topic,
                self.producer(broker, topic) as send,
                Meter(self) as meter,
            ):
                send(0, count)
            if meter.compiler_share < WARM_COMPILER_SHARE:
                return

    @contextmanager
    def producer(self, broker, topic):
        self._tell("open", broker.bootstrap_servers, topic.name)
        await_quiet(self)
        yield lambda start, stop: self._tell("send", start, stop)
        self._tell("close")

    def _tell(self, *words):
        print(*words, sep="\t", file=self._process.stdin, flush=True)
        expect(self._process.stdout.readline(), "ok\n", f"the Java client's answer to {words[0]}")
