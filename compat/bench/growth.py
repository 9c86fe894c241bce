"""kbroker at a usual size and at ten times that."""

import socket
import time
from contextlib import ExitStack

from compat.bench import load
from compat.bench.connection import encode
from compat.bench.row import expect, scaled
from compat.bench.rows import coordinators, latency, requests
from compat.bench.stream import Stream
from compat.bench.topics import create_topic
from compat.bench.usage import cpu_s, rss_mb
from compat.harness.kbroker_process import KbrokerProcess
from kbroker.protocol.messages.metadata import MetadataRequest, WantedTopic
from kbroker.protocol.records import Record, build_batch
from kbroker.system.descriptors import raise_descriptor_limit
from tests.support import groups
from tests.support.requests import produce
from tests.support.wire import Wire

TITLE = "Partitions, connections and segments; a tenth as many groups"
SETTINGS = {"durability": "os", "group.initial.rebalance.delay.ms": 0}
SIZES = 1000, 10_000
IDLE_S = 60  # The longest period of any chore but retention's and the producers' expiry.


def grow(broker, stack, size):
    now_ms, wire = int(time.time() * 1000), stack.enter_context(Wire(broker.bootstrap_servers))
    wide, long = create_topic(broker, size), create_topic(broker, configs={"segment.ms": 1})
    for number in range(size):
        batch = build_batch([Record(None, b"one", now_ms + 2 * number)])
        expect(produce(wire, wide.name, batch, number).error_code, 0, "Produce")
        expect(produce(wire, long.name, batch).error_code, 0, "Produce")
        peer = stack.enter_context(socket.create_connection(broker.address))
        peer.sendall(encode(MetadataRequest([])))
        expect(bool(peer.recv(4096)), True, "an open connection")
    groups.find_coordinator(wire, "any")
    for number in range(size // 10):
        joined = groups.join_alone(wire, name := f"group-{number}", session_timeout_ms=1_800_000)
        expect(groups.commit(wire, name, wide.name, 1, number, joined=joined), 0, "a commit")
    return long


def _cpu_per_call_us(broker, frames):
    return load.converse(broker, [load.saying(frames, [])]).cpu_s / len(frames) * 1e6


def _costs(broker, long, size, scale):
    stream, count = Stream(long), scaled(5000, scale)
    lookup = encode(MetadataRequest([WantedTopic(name=long.name)]))
    fetches = [stream.fetch_frame(number * 7919 % size) for number in range(count)]
    return {
        "CPU per one-record request (µs)": requests.measure(broker, scale / 2)[1],
        "CPU per offset commit (µs)": coordinators.commits(broker, scale / 4)[1],
        "CPU per Metadata request (µs)": _cpu_per_call_us(broker, [lookup] * count),
        "CPU per fetch from a random segment (µs)": _cpu_per_call_us(broker, fetches),
        "Produce to consume, p50 (µs)": latency.measure(broker, scale / 2)[0],
    }


def measure(scale, rounds):
    raise_descriptor_limit()
    found = {}

    def note(size, figures):
        for title, value in figures.items():
            found.setdefault(title, {}).setdefault(f"{size:,}", []).append(value)

    with ExitStack() as stack:
        grown = {}
        for size in SIZES:
            broker = stack.enter_context(KbrokerProcess(SETTINGS))
            grown[size] = broker, grow(broker, stack, scaled(size, scale)), scaled(size, scale)
        for size in SIZES * rounds:
            note(size, _costs(*grown[size], scale))
        before_s = {size: cpu_s(grown[size][0]) for size in SIZES}
        time.sleep(IDLE_S * scale)
        for size, (broker, *_) in grown.items():
            idle = (cpu_s(broker) - before_s[size]) / (IDLE_S * scale) * 100
            note(size, {"Idle CPU (% of a core)": idle, "RSS (MB)": rss_mb(broker)})
            stream = Stream(create_topic(broker), records_per_batch=250, record_bytes=1000)
            load.write(broker, [stream], scaled(8000, scale))
            note(size, {"RSS after storing 2 GB more (MB)": rss_mb(broker)})
    return found
