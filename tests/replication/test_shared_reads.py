"""Fetches share their reads, and each still gets the answer that it would get alone."""

import pytest

from kbroker.log.segment import MIN_SENDFILE_BYTES, Segment
from kbroker.protocol.apis import Api
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.delete_records import (
    DeleteRecordsPartition,
    DeleteRecordsRequest,
    DeleteRecordsTopic,
)
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from kbroker.protocol.records import Record, build_batch
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.replication.shared_reads import MAX_SHARED_READS
from tests.support import requests
from tests.support.clock import FakeClock
from tests.support.node import RunningNode
from tests.support.waiting import wait_until

PARTITIONS = 4


@pytest.fixture
def node(tmp_path):
    with RunningNode(tmp_path, {"durability": "os"}, clock=FakeClock()) as node:
        node.wire = node.connect()
        requests.create_topic(node.wire, "t", PARTITIONS)
        yield node


@pytest.fixture
def disk_reads(monkeypatch):
    calls, real = [], Segment.read
    monkeypatch.setattr(Segment, "read", lambda *call: calls.append(call[1]) or real(*call))
    return calls


def write(node, value, index=0):
    batch = build_batch([Record(None, value, node.clock.now_ms())])
    assert requests.produce(node.wire, "t", batch, index).error_code == Error.NONE


def delete_before(node, offset):
    wanted = DeleteRecordsTopic("t", [DeleteRecordsPartition(0, offset)])
    node.wire.call(DeleteRecordsRequest([wanted]))


def values(entry):
    return [record.value for record in requests.records_in(entry.records)]


def park(node, count, offset=0):
    positions = [FetchPartition(n, partition_max_bytes=1 << 20) for n in range(PARTITIONS)]
    positions[0].fetch_offset = offset
    topics, wires = [FetchTopic("t", partitions=positions)], [node.connect() for _ in range(count)]
    for wire in wires:
        wire.send(FetchRequest(max_wait_ms=500, min_bytes=1, topics=topics), requests.FETCH_VERSION)
    wait_until(lambda: len(node.node.replicas.leading("t", PARTITIONS - 1).watchers) == count)
    return wires


def test_waiting_readers_share_one_read_and_look_only_at_what_changed(
    node, disk_reads, monkeypatch
):
    wires, looked_up, real = park(node, 5), [], ReplicaManager.leading
    monkeypatch.setattr(
        ReplicaManager, "leading", lambda *call: looked_up.append(call[2]) or real(*call)
    )
    write(node, b"a", 2)
    for wire in wires:
        assert list(map(values, wire.receive().responses[0].partitions)) == [[], [], [b"a"], []]
    assert (disk_reads, set(looked_up)) == ([0], {2})


def test_each_waiting_reader_gets_all_of_a_batch_that_is_sent_from_its_file(node):
    wires, value = park(node, 3), bytes(MIN_SENDFILE_BYTES)
    write(node, value)
    assert [values(wire.receive().responses[0].partitions[0]) for wire in wires] == [[value]] * 3


def test_a_waiting_reader_is_told_what_changed_in_a_partition_without_records(node):
    write(node, b"a")
    (wire,) = park(node, 1, offset=1)
    delete_before(node, 1)
    write(node, b"b", 1)
    assert wire.receive().responses[0].partitions[0].log_start_offset == 1


def test_each_reader_keeps_its_own_limit_and_isolation_level(node):
    write(node, b"a"), write(node, b"b")
    for _ in range(2):
        assert values(requests.fetch(node.wire, "t", 0, partition_max_bytes=1)) == [b"a"]
        assert values(requests.fetch(node.wire, "t", 0)) == [b"a", b"b"]
        for offset in 0, 2:
            assert requests.fetch(node.wire, "t", offset).aborted_transactions is None
            committed = requests.fetch(node.wire, "t", offset, isolation_level=1)
            assert committed.aborted_transactions == []


def test_readers_of_every_version_are_told_of_the_same_idle_partition(node):
    write(node, b"a")
    request = requests.fetch_request("t", 1)
    request.topics[0].topic_id = node.node.image.topics["t"].id
    for version in [*Api.FETCH.versions] * 2:
        (entry,) = node.wire.call(request, version).responses[0].partitions
        assert (entry.error_code, entry.high_watermark, values(entry)) == (Error.NONE, 1, [])


def test_a_read_is_not_repeated_after_a_write_or_a_deletion(node):
    def read():
        entry = requests.fetch(node.wire, "t", 1)
        return entry.log_start_offset, values(entry)

    write(node, b"a"), write(node, b"b")
    assert read() == (0, [b"b"])
    write(node, b"c")
    assert read() == (0, [b"b", b"c"])
    delete_before(node, 1)
    assert read() == (1, [b"b", b"c"])


def test_a_new_topic_of_the_same_name_has_its_own_records(node):
    for value in b"old", b"new":
        write(node, value)
        assert values(requests.fetch(node.wire, "t", 0)) == [value]
        node.wire.call(DeleteTopicsRequest(topic_names=["t"]), 5)
        requests.create_topic(node.wire, "t", PARTITIONS)


def test_only_recent_reads_are_kept(node, disk_reads):
    write(node, b"first", 1)
    requests.fetch(node.wire, "t", 0, 1)
    for offset in range(MAX_SHARED_READS):
        write(node, b"x")
        requests.fetch(node.wire, "t", offset)
    disk_reads.clear()
    assert values(requests.fetch(node.wire, "t", 0, 1)) == [b"first"]
    assert disk_reads == [0]


def test_readers_of_an_idle_partition_share_what_the_first_found(node, monkeypatch):
    requests.fetch(node.wire, "t", 0)
    monkeypatch.setattr(ReplicaManager, "leading", None)
    assert requests.fetch(node.connect(), "t", 0).error_code == Error.NONE


def test_an_idle_partition_is_read_anew_after_a_change_that_nobody_waited_for(node):
    def read(offset):
        entry = requests.fetch(node.wire, "t", offset)
        return entry.error_code, entry.log_start_offset, values(entry)

    assert read(0) == (Error.NONE, 0, [])
    write(node, b"a")
    assert [read(0), read(1)] == [(Error.NONE, 0, [b"a"]), (Error.NONE, 0, [])]
    delete_before(node, 1)
    assert read(1) == (Error.NONE, 1, [])
    node.wire.call(DeleteTopicsRequest(topic_names=["t"]), 5)
    assert read(1)[0] == Error.UNKNOWN_TOPIC_OR_PARTITION


@pytest.mark.parametrize(
    ("field", "error"),
    [
        ("current_leader_epoch", Error.UNKNOWN_LEADER_EPOCH),
        ("last_fetched_epoch", Error.OFFSET_OUT_OF_RANGE),
        ("fetch_offset", Error.OFFSET_OUT_OF_RANGE),
    ],
)
def test_each_reader_of_an_idle_partition_has_its_own_position_checked(node, field, error):
    request = requests.fetch_request("t", 0)
    assert node.wire.call(request, 12).responses[0].partitions[0].error_code == Error.NONE
    setattr(request.topics[0].partitions[0], field, 7)
    assert node.wire.call(request, 12).responses[0].partitions[0].error_code == error


def test_readers_of_every_version_get_the_same_records(node):
    write(node, b"a")
    request = requests.fetch_request("t", 0)
    request.topics[0].topic_id = node.node.image.topics["t"].id
    for version in [*Api.FETCH.versions] * 2:
        (entry,) = node.wire.call(request, version).responses[0].partitions
        assert (entry.error_code, entry.high_watermark, values(entry)) == (Error.NONE, 1, [b"a"])
