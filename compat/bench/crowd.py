"""`python -m compat.bench.crowd HOST:PORT TOPIC COUNT`: that many connections to a benchmark's
broker, a tenth of them misbehaving. It ends when its standard input closes."""

import itertools
import select
import socket
import sys
import time
from contextlib import suppress

from kbroker.protocol.codec import encode_request
from kbroker.protocol.messages.metadata import MetadataRequest
from kbroker.system.descriptors import raise_descriptor_limit
from tests.support.requests import FETCH_VERSION, fetch_request

TICK_S = 0.001
POLITE_EVERY_S, RUDE_EVERY_S = 10, 1
GREETING = encode_request(MetadataRequest([]), 12, 0)


def connect(address):
    peer = socket.create_connection(address, 30)
    peer.sendall(GREETING)
    if not peer.recv(1 << 16):
        sys.exit("the broker refuses connections; raise ulimit -n")
    peer.setblocking(False)
    return peer


def polite(address, topic):
    peer = connect(address)
    while True:
        yield
        with suppress(BlockingIOError):
            if not peer.recv(1 << 16):
                sys.exit("a connection that behaved was closed")
        peer.send(GREETING)


def never_reads(address, topic):
    peer, fetch = connect(address), encode_request(fetch_request(topic, 0), FETCH_VERSION, 0)
    peer.send(fetch * 50)
    while True:
        yield
        with suppress(OSError):
            peer.send(fetch)


def trickles(address, topic):
    peer = connect(address)
    peer.send((1 << 20).to_bytes(4))
    while True:
        yield
        with suppress(OSError):
            peer.send(b"\0")


def declares_much(address, topic):
    peer = connect(address)
    peer.send((1 << 20).to_bytes(4) + bytes(1000))
    while True:
        yield


def sends_rubbish(address, topic):
    while True:
        with socket.create_connection(address, 30) as peer:
            peer.send(b"\xff" * 100)
            yield


def main(bootstrap, topic, count):
    raise_descriptor_limit()
    host, port = bootstrap.split(":")
    kinds = itertools.cycle([never_reads, trickles, declares_much, sends_rubbish])
    rude = [next(kinds)((host, int(port)), topic) for _ in range(max(4, int(count) // 10))]
    others = [polite((host, int(port)), topic) for _ in range(max(1, int(count) - len(rude)))]
    for each in rude + others:
        next(each)
    print("ready", flush=True)
    turns = [
        (itertools.cycle(group), len(group) / every_s)
        for group, every_s in [(rude, RUDE_EVERY_S), (others, POLITE_EVERY_S)]
    ]
    began, done = time.monotonic(), [0, 0]
    while not select.select([sys.stdin], [], [], TICK_S)[0]:
        for number, (cycle, rate) in enumerate(turns):
            while done[number] < (time.monotonic() - began) * rate:
                next(next(cycle))
                done[number] += 1


if __name__ == "__main__":
    main(*sys.argv[1:])
