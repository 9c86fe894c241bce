"""How records leave: from the file when there are many, and at the reader's pace."""

import os
import random

import pytest

from kbroker.protocol.records import Record, build_batch
from kbroker.system import seams
from tests.support.requests import FETCH_VERSION, fetch, fetch_request, produce, records_in
from tests.support.waiting import wait_until

LARGE = random.Random(1).randbytes(1 << 20)


@pytest.fixture
def sent_from_files(monkeypatch):
    sizes, real = [], os.sendfile

    def sendfile(*arguments):
        sizes.append(real(*arguments))
        return sizes[-1]

    monkeypatch.setattr(seams, "sendfile", sendfile)
    return sizes


@pytest.mark.parametrize(
    ("value", "by_sendfile"), [(b"small", False), (LARGE, True)], ids=["s", "l"]
)
def test_only_large_reads_go_by_sendfile(node, sent_from_files, value, by_sendfile):
    wire = node.connect()
    produce(wire, "t", build_batch([Record(value=value)]))
    data = fetch(wire, "t", 0).records
    assert records_in(data)[0].value == value
    assert node.on_loop(sum, sent_from_files) == (len(data) if by_sendfile else 0)


def test_reader_that_stalls_delays_nobody_and_loses_nothing(node, sent_from_files):
    stalled, other = node.connect(), node.connect()
    produce(other, "t", build_batch([Record(value=LARGE)]))
    for _ in range(40):
        stalled.send(fetch_request("t", 0, partition_max_bytes=1), FETCH_VERSION)
    wait_until(lambda: sent_from_files)
    for offset in range(1, 50):
        assert produce(other, "t", build_batch([Record(value=b"x")])).base_offset == offset
    assert sum(sent_from_files) < 40 * len(LARGE)
    for _ in range(40):
        assert records_in(stalled.receive().responses[0].partitions[0].records)[0].value == LARGE


def test_file_that_ends_early_closes_the_connection(node, monkeypatch):
    wire = node.connect()
    produce(wire, "t", build_batch([Record(value=LARGE)]))
    monkeypatch.setattr(seams, "sendfile", lambda *_: 0)
    with pytest.raises(ConnectionResetError):
        fetch(wire, "t", 0)
