"""Channels beside a bare aiohttp broadcast, which stores nothing: latency, fan-out and memory."""

import json
import re
import select
import socket
import statistics
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from compat.bench.row import expect, scaled
from compat.bench.usage import Meter, rss_mb
from compat.harness.broker_process import HOST, BrokerProcess
from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.ports import free_ports
from kbroker.protocol.records import Record
from kbroker.system.descriptors import raise_descriptor_limit
from tests.support.channels import produce
from tests.support.wire import Wire

TITLE = "Channels"
CHANNELS, IDLE_SUBSCRIBERS = 100_000, 10_000
CROWD, PUBLISHERS, FEW = 1000, 8, 10
_TIMEOUT_S = 60
_MARK = b"~"  # Once in each publication, and nowhere else.
_BODY = json.dumps({"data": "~" + "x" * 99}).encode()


class Bare(BrokerProcess):
    name = "aiohttp"
    ready_pattern = re.compile(rb"^ready$")

    def _prepare(self):
        return [sys.executable, str(Path(__file__).with_name("broadcast.py")), str(self.port)]


class Load(ExitStack):
    """On raw sockets, since a client library would be the bottleneck."""

    def __init__(self, port):
        super().__init__()
        self._port, self.publisher = port, self._connect(port)

    def _connect(self, port):
        peer = self.enter_context(socket.create_connection((HOST, port), _TIMEOUT_S))
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        peer.settimeout(None)
        return peer

    def subscribe(self, channels, query=""):
        peers = []
        for first in range(0, len(channels), 100):
            for name in channels[first : first + 100]:
                peers.append(self._connect(self._port))
                line = f"GET /v1/channels/{name}/events{query} HTTP/1.1"
                peers[-1].sendall(f"{line}\r\nHost: {HOST}\r\n\r\n".encode())
            for peer in peers[first:]:
                _read_until(peer, b"subscribed")
        return peers

    def send(self, channel):
        head = f"POST /v1/channels/{channel} HTTP/1.1\r\nHost: {HOST}\r\n"
        self.publisher.sendall(f"{head}Content-Length: {len(_BODY)}\r\n\r\n".encode() + _BODY)

    def confirm(self):
        expect(_read_until(self.publisher, b"}")[:12], b"HTTP/1.1 200", "a publication's reply")


def _read_until(peer, part):
    received = b""
    while part not in received:
        received += (more := peer.recv(65536))
        expect(bool(more), True, "an open connection")
    return received


def latency(port, count):
    """One publication at a time, with a pause of 1 ms, to a few subscribers."""
    replies_s, deliveries_s = [], []
    with Load(port) as load:
        peers = load.subscribe(["few"] * FEW, "?presence=false")
        for _ in range(count):
            began_s = time.perf_counter()
            load.send("few")
            load.confirm()
            replies_s.append(time.perf_counter() - began_s)
            for peer in peers:
                _read_until(peer, _MARK)
            deliveries_s.append(time.perf_counter() - began_s)
            time.sleep(0.001)
    return statistics.median(replies_s) * 1e3, statistics.quantiles(deliveries_s, n=100)[98] * 1e3


def fan_out(server, port, subscribers, count):
    """Each publication follows the reply to the one before, on each of the publishers."""
    with Load(port) as load, select.epoll() as poller:
        peers = load.subscribe(["crowd"] * subscribers, "?presence=false")
        by_number, got = {each.fileno(): each for each in peers}, dict.fromkeys(peers, 0)
        publishers = [load.enter_context(Load(port)) for _ in range(min(count, PUBLISHERS))]
        senders = {each.publisher.fileno(): each for each in publishers}
        for each in *by_number, *senders:
            poller.register(each, select.EPOLLIN)
        with Meter(server) as meter:
            for each in publishers:
                each.send("crowd")
            unsent, missing = count - len(publishers), subscribers * count
            while missing:
                expect(bool(ready := poller.poll(_TIMEOUT_S, 32)), True, "more publications")
                for number, _ in ready:
                    if peer := by_number.get(number):
                        got[peer] += (arrived := peer.recv(65536).count(_MARK))
                        missing -= arrived
                    else:
                        senders[number].confirm()
                        if unsent:
                            senders[number].send("crowd")
                            unsent -= 1
    expect(set(got.values()), {count}, "publications for each subscriber")
    return subscribers * count / meter.elapsed_s, meter.cpu_s / subscribers / count * 1e6


def measure_one(server, port, scale):
    figures, channels = {}, scaled(CHANNELS, scale)
    latency(port, scaled(200, scale))
    if isinstance(server, KbrokerProcess):
        before_mb = rss_mb(server)
        with Wire(server.bootstrap_servers) as wire, Load(port) as load:
            for first in range(0, channels, 1000):
                names = range(first, min(channels, first + 1000))
                produce(wire, *(Record(b"c%d" % each, _BODY) for each in names))
                load.send("sync")
                load.confirm()
        figures["Memory per channel (KB)"] = (rss_mb(server) - before_mb) * 1e3 / channels
    with Load(port) as load:
        before_mb, idle = rss_mb(server), scaled(IDLE_SUBSCRIBERS, scale)
        load.subscribe([f"c{each}" for each in range(idle)])
        figures["Memory per idle subscriber (KB)"] = (rss_mb(server) - before_mb) * 1e3 / idle
        figures["RSS with all of them (MB)"] = rss_mb(server)
        p50, p99 = latency(port, scaled(3000, scale))
        rate, cpu_us = fan_out(server, port, scaled(CROWD, scale), scaled(1000, scale))
    return figures | {
        "Publish, p50 (ms)": p50,
        "Publish to the last subscriber, p99 (ms)": p99,
        "Fan-out (deliveries per second)": rate,
        "CPU per delivery (µs)": cpu_us,
    }


def measure(scale, rounds):
    """Each figure's values, by title and server. Each round has new processes."""
    raise_descriptor_limit()
    found = {}
    for turn in range(2 * rounds):
        (port,) = free_ports(1)
        server = KbrokerProcess({"durability": "os", "http.listener": f"{HOST}:{port}"})
        if turn % 4 in (1, 2):
            server.close()
            (server := Bare()).port = port
        with server:
            for title, value in measure_one(server, port, scale).items():
                found.setdefault(title, {}).setdefault(server.name, []).append(value)
    return found
