"""Three nodes, three replicas, `acks=all` and `min.insync.replicas=2`."""

import itertools
import time
from functools import partial

from compat.bench import load
from compat.bench.row import Figure, Row, Setup, scaled
from compat.bench.stock_client import CheckedProducer, check_topic
from compat.bench.stream import Stream
from compat.bench.topics import temporary_topic
from compat.bench.usage import Meter
from compat.harness.broker_group import NODES

PARTITIONS = 3
WRITES_AROUND_A_FAULT = 20
NO_SYNC = Setup("Three nodes, neither syncs", kbroker={"durability": "os"}, is_cluster=True)
DEFAULTS = Setup("Three nodes, at defaults", is_cluster=True)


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


_throughput = partial(
    Row,
    figures=[
        Figure("Replicated writes, 16 KB batches", "MB per second", more_is_better=True),
        Figure("CPU of all nodes per GB written", "s"),
    ],
    measure=throughput,
)
ROWS = [
    _throughput("replicate", setup=NO_SYNC),
    _throughput("replicate-synced", setup=DEFAULTS),
    Row(
        "failover",
        [Figure(f"Writes pause when a leader {what}", "ms") for what in ("is killed", "stops")],
        failover,
        DEFAULTS,
        max_rehearsals=0,
    ),
]
