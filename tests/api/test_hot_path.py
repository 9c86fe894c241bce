"""The system calls that one request takes. A rise here is a fall in `make bench`."""

import sys
from collections import Counter

import pytest

from kbroker.protocol.codec import encode_request
from kbroker.protocol.records import Record, build_batch
from tests.support import groups, requests
from tests.support.node import RunningNode

ROUNDS = 20


def produce(records):
    return requests.produce_request("t", build_batch([Record(None, bytes(100), 1)] * records)), 12


@pytest.mark.parametrize(
    ("asked", "pipelined", "system_calls"),
    [
        (produce(1), 1, {"pwrite": 1}),
        (produce(100), 1, {"pwrite": 1}),
        (produce(1), 5, {"pwrite": 1}),
        ((groups.commit_request("g", "t", 1), 9), 1, {"pwrite": 1}),
        ((requests.fetch_request("t", 0, 0, 1), 12), 1, {"pread": 2}),
    ],
    ids=["a record", "a batch", "five requests", "a commit", "a fetch"],
)
def test_a_request_takes_few_system_calls(tmp_path, asked, pipelined, system_calls):
    calls = Counter()

    def count(frame, event, function):
        if event == "c_call" and (
            getattr(function, "__module__", None) == "posix"
            or function.__name__ in ("recv_into", "send")
        ):
            calls[function.__name__] += 1

    def ask(times):
        for _ in range(times):
            wire.socket.sendall(encode_request(*asked, 0) * pipelined)
            for _ in range(pipelined):
                wire.receive_frame()

    with RunningNode(tmp_path) as node:
        requests.create_topic(wire := node.connect(), "t")
        groups.find_coordinator(wire, "g")
        wire.call(*produce(1))
        ask(5)
        node.on_loop(sys.setprofile, count)
        ask(ROUNDS)
        node.on_loop(sys.setprofile, None)
    each = {name: total // ROUNDS for name, total in calls.items() if total >= ROUNDS}
    assert each == {"recv_into": 1, "send": 1, **system_calls}
