"""The latency row's p99, alone and then among 5,000 connections, a tenth of which misbehave."""

import subprocess
import sys

from compat.bench import load
from compat.bench.row import Figure, Row, expect, scaled
from compat.bench.rows import latency
from compat.bench.stream import Stream
from compat.bench.topics import temporary_topic


def measure(broker, scale):
    _, quiet_us = latency.measure(broker, 3 * scale)
    with temporary_topic(broker) as bait:
        load.write(broker, [Stream(bait, records_per_batch=250, record_bytes=1000)], 4)
        arguments = broker.bootstrap_servers, bait.name, str(scaled(5_000, scale))
        command = [sys.executable, "-m", "compat.bench.crowd", *arguments]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as crowd:
            expect(crowd.stdout.readline(), b"ready\n", "the crowd's first line")
            _, crowded_us = latency.measure(broker, 3 * scale)
            crowd.stdin.close()
        expect(crowd.returncode, 0, "the crowd's exit status")
    return crowded_us, crowded_us / quiet_us


ROW = Row(
    "crowd",
    [Figure("p99 among 5,000 connections", "µs"), Figure("The same, over the p99 alone", "times")],
    measure,
    max_rehearsals=2,
)
