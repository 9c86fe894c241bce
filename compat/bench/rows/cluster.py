"""Three nodes, three replicas, `acks=all` and `min.insync.replicas=2`."""

import itertools
import time

from compat.bench import load
from compat.bench.producer_stream import ProducerStream
from compat.bench.row import Figure, Row, Setup, expect, scaled
from compat.bench.stock_client import CheckedProducer, check_topic
from compat.bench.stream import Stream
from compat.bench.topics import create_topic, temporary_topic, temporary_topics
from compat.bench.usage import Meter
from compat.harness.broker_group import NODES

PARTITIONS = 3
PARTITIONS_PER_LEADER = 16
WRITES_AROUND_A_FAULT = 20
NO_SYNC = Setup("Three nodes, neither syncs", kbroker={"durability": "os"}, is_cluster=True)
DEFAULTS = Setup("Three nodes, at defaults", is_cluster=True)
FAILOVER = Setup("Failover, at defaults", is_cluster=True)


def throughput(cluster, scale):
    leader, batches = cluster[NODES[0]], scaled(4_000, scale)
    with temporary_topic(leader, PARTITIONS, list(NODES)) as topic:
        streams = [Stream(topic, index, records_per_batch=148) for index in range(PARTITIONS)]
        with Meter(cluster) as whole:
            elapsed_s = load.write(leader, streams, batches).elapsed_s
        for stream in streams:
            load.read(leader, stream, batches)
    written = PARTITIONS * batches * streams[0].batch_bytes
    return written / 1e6 / elapsed_s, whole.cpu_s / (written / 1e9)


def many_partitions(cluster, scale):
    """Each node leads one topic, and each request has a batch for all of a topic's partitions."""
    leaders, requests = [cluster[node] for node in NODES], scaled(500, scale)
    plan, streams = [range(PARTITIONS_PER_LEADER)] * (1 + requests), []
    with temporary_topics(leaders[0]) as topics:
        for n, leader in enumerate(leaders):
            replicas = [*NODES[n:], *NODES[:n]]
            topics.append(create_topic(leader, PARTITIONS_PER_LEADER, replicas))
            streams.append(ProducerStream(leader, topics[-1], plan, records=(1, 60)))
        # The first reply also waits for the followers to begin fetching.
        load.write(cluster, streams, 1, leaders=leaders)
        meter = load.write(cluster, streams, requests, first=1, leaders=leaders)
        # acks=all would not have waited for a follower that had dropped out.
        states = cluster.partitions().values()
        expect({len(each.isr_nodes) for each in states}, {len(NODES)}, "the in-sync replicas")
        for leader, stream in zip(leaders, streams, strict=True):
            stream.check_stored(leader)
    written = sum(stream.batch_bytes(first=1) for stream in streams)
    return written / 1e6 / meter.elapsed_s, meter.cpu_s / (written / 1e9)


def failover(cluster, scale):
    return [_longest_wait_ms(cluster, fault) for fault in ("kill", "ask_to_stop")]


def _longest_wait_ms(cluster, fault):
    """Of a stock producer that sends one record at a time, while its leader goes."""
    leader, values, times = cluster[NODES[0]], [], []
    with (
        temporary_topic(leader, 1, list(NODES)) as topic,
        CheckedProducer(cluster, topic, {"enable.idempotence": True}) as producer,
    ):

        def write(count):
            for _ in range(count):
                values.append(b"%0100d" % len(values))
                producer.produce(topic.name, values[-1])
                producer.flush()
                times.append(time.perf_counter())

        write(WRITES_AROUND_A_FAULT)
        getattr(leader, fault)()
        while leader.running:
            write(1)
        write(WRITES_AROUND_A_FAULT)
        leader.wait()
        check_topic(cluster, topic, values)
        cluster.start()
        cluster.await_in_sync()
    return max(after - before for before, after in itertools.pairwise(times)) * 1000


def _figures(what):
    return [
        Figure(f"Replicated writes, {what}", "MB per second", more_is_better=True),
        Figure("CPU of all nodes per GB written", "s"),
    ]


MANY_PARTITIONS = Row(
    "replicate-48", _figures("48 partitions"), many_partitions, DEFAULTS, max_rehearsals=8
)
ROWS = [
    Row(
        "failover",
        [Figure(f"Writes pause when a leader {what}", "ms") for what in ("is killed", "stops")],
        failover,
        FAILOVER,
        max_rehearsals=0,
    ),
    Row("replicate", _figures("16 KB batches"), throughput, NO_SYNC),
]
