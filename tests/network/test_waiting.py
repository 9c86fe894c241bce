"""Requests that wait, and those that are pipelined behind them."""

import threading

from kbroker.protocol.messages.metadata import MetadataRequest
from kbroker.protocol.records import Record, build_batch
from kbroker.system.disk import File
from tests.support.requests import (
    FETCH_VERSION,
    LATEST,
    PRODUCE_VERSION,
    create_topic,
    fetch_request,
    list_offset,
    produce,
    produce_request,
    read_all,
    records_in,
)
from tests.support.waiting import wait_until


def batch_of(value):
    return build_batch([Record(value=value)])


def partition_of(node, topic="t"):
    return node.on_loop(node.node.replicas.leading, topic, 0)


def park(node):
    wire = node.connect()
    wire.send(fetch_request("t", 0, max_wait_ms=60_000, min_bytes=1), FETCH_VERSION)
    wait_until(lambda: partition_of(node).watchers)
    return wire


def values_in(response):
    return [record.value for record in records_in(response.responses[0].partitions[0].records)]


def test_long_poll_wakes_on_append(node):
    reader = park(node)
    produce(node.connect(), "t", batch_of(b"news"))
    assert values_in(reader.receive()) == [b"news"]


def test_long_poll_is_dropped_when_its_client_leaves(node):
    park(node).close()
    wait_until(lambda: not partition_of(node).watchers)


def test_requests_behind_a_parked_fetch_are_applied_and_answered_after_it(node):
    wire = park(node)
    wire.send(produce_request("t", batch_of(b"later")), PRODUCE_VERSION)
    wire.send(MetadataRequest())
    assert list_offset(node.connect(), "t", LATEST).offset == 0
    node.advance(60_000)
    assert values_in(wire.receive()) == []
    assert wire.receive().responses[0].partition_responses[0].base_offset == 0
    assert wire.receive().brokers


def test_writes_behind_one_that_waits_for_a_sync_are_applied_at_once(node, monkeypatch):
    wire, may_sync = node.connect(), threading.Event()
    create_topic(wire, "synced", configs={"durability": "fsync"})
    produce(wire, "synced", batch_of(b"opens the files"))
    for name in "sync", "write_synced":  # The segment's, or the journal's once it is ready.
        monkeypatch.setattr(File, name, lambda *_: may_sync.wait())
    try:
        for topic in ("synced", "t", "synced"):
            wire.send(produce_request(topic, batch_of(b"x")), PRODUCE_VERSION)
        wait_until(lambda: partition_of(node, "synced").log.end_offset == 3)
        assert partition_of(node, "synced").high_watermark == 1
    finally:
        may_sync.set()
    replies = [wire.receive().responses[0] for _ in range(3)]
    offsets = [(reply.name, reply.partition_responses[0].base_offset) for reply in replies]
    assert offsets == [("synced", 1), ("t", 0), ("synced", 2)]


def test_acks_0_gets_no_reply(node):
    wire = node.connect()
    wire.send(produce_request("t", batch_of(b"x"), acks=0), PRODUCE_VERSION, replied=False)
    assert [record.value for record in read_all(wire, "t")] == [b"x"]


def test_acks_0_that_fails_closes_the_connection(node):
    wire = node.connect()
    wire.send(produce_request("absent", batch_of(b"x"), acks=0), PRODUCE_VERSION, replied=False)
    assert wire.is_closed_by_peer()
