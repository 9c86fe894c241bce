"""Loads from stock clients at full speed: librdkafka, and Kafka's own perf tools."""

import csv
import re
import subprocess
from functools import partial

from compat.bench.row import CHECKED, Figure, Row, expect, scaled
from compat.bench.stock_client import CheckedProducer, check_topic, numbered_values
from compat.bench.topics import temporary_topic
from compat.bench.usage import Meter
from compat.harness.kafka_jars import java_command


def librdkafka(broker, scale, codec):
    values = numbered_values(scaled(400_000, scale))
    settings = {"compression.type": codec, "enable.idempotence": True}
    settings["queue.buffering.max.messages"] = len(values)
    with temporary_topic(broker) as topic, CheckedProducer(broker, topic, settings) as producer:
        producer.produce(topic.name, values[0])
        producer.flush()  # It has its producer id now.
        with Meter(broker) as meter:
            for value in values[1:]:
                producer.produce(topic.name, value)
            producer.flush()
        check_topic(broker, topic, values)
    return [meter.cpu_s / len(values) * 1e9]


def perf_tools(broker, scale):
    count = scaled(3_000_000, scale)
    with temporary_topic(broker) as topic:
        load = "--topic", topic.name, "--num-records", count
        sent = _run(broker, "ProducerPerformance", *load, "--record-size", 100, "--throughput", -1)
        total, rate = re.match(r"(\d+) records sent, ([\d.]+)", sent.splitlines()[-1]).groups()
        report = _run(broker, "ConsumerPerformance", *load, "--group", topic.name)
        (read,) = csv.DictReader(report.splitlines(), skipinitialspace=True)
    expect([int(total), int(read["data.consumed.in.nMsg"])], [count, count], "the tools' counts")
    return float(rate), float(read["fetch.nMsg.sec"])


def _run(broker, tool, *arguments):
    """With the heap that Kafka's scripts give it."""
    arguments = "--bootstrap-server", broker.bootstrap_servers, *arguments
    command = java_command(f"org.apache.kafka.tools.{tool}", *arguments, jvm_flags=["-Xmx512M"])
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout


LIBRDKAFKA = [
    Row(
        name,
        [Figure(f"CPU per record, librdkafka, {codec}", "ns")],
        partial(librdkafka, codec=codec),
        CHECKED,
        max_rehearsals=5,
        interpreted_scale=0.25,
    )
    for name, codec in [("librdkafka", "lz4"), ("librdkafka-zstd", "zstd")]
]
PERF_TOOLS = Row(
    "perf-tools",
    [
        Figure(f"Kafka's {kind} perf tool", "records per second", more_is_better=True)
        for kind in ("producer", "consumer")
    ],
    perf_tools,
    max_rehearsals=1,
)
