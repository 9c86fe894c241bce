"""Requests that take many steps. With no time in a slice, each step is a turn of the loop."""

import asyncio
import socket

import pytest

from kbroker.api import dispatch
from kbroker.config.security import AUTHORIZER
from kbroker.protocol.apis import Api
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.api_versions import ApiVersionsRequest
from kbroker.protocol.messages.create_acls import CreateAclsRequest, NewAcl
from kbroker.protocol.messages.delete_acls import AclsToDelete, DeleteAclsRequest
from kbroker.protocol.messages.delete_records import (
    DeleteRecordsPartition,
    DeleteRecordsRequest,
    DeleteRecordsTopic,
)
from kbroker.protocol.messages.describe_acls import DescribeAclsRequest
from kbroker.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from kbroker.protocol.messages.metadata import MetadataRequest, WantedTopic
from kbroker.protocol.messages.offset_for_leader_epoch import (
    EpochPartition,
    EpochTopic,
    OffsetForLeaderEpochRequest,
)
from kbroker.protocol.records import Record, build_batch
from kbroker.replication import fetch_pass
from kbroker.security.acls import ANY, Operation, PatternType, Permission, Resource
from kbroker.system import scheduler, steps
from tests.support import requests
from tests.support.node import RunningNode
from tests.support.waiting import wait_until

PARTITIONS = 2 * fetch_pass.PARTITIONS_PER_STEP + 1
# With it, the anonymous user may change ACLs, and no longer counts as a broker.
ADMIN_RULE = PatternType.LITERAL, "User:ANONYMOUS", "*", Operation.ALTER, Permission.ALLOW


@pytest.fixture
def node(tmp_path):
    settings = {"authorizer.class.name": AUTHORIZER, "allow.everyone.if.no.acl.found": "true"}
    with RunningNode(tmp_path, settings) as node:
        node.wire = node.connect()
        requests.create_topic(node.wire, "t", PARTITIONS)
        yield node


@pytest.fixture(autouse=True)
def shortest_slices(monkeypatch):
    monkeypatch.setattr(steps, "FIRST_SLICE_S", 0)
    monkeypatch.setattr(scheduler, "SHORTEST_SLICE_S", 0)
    monkeypatch.setattr(scheduler, "LONGEST_SLICE_S", 0)


class Hold:
    """Keeps one request in its next pause, while the broker serves the others."""

    def __init__(self, node, monkeypatch):
        self.is_holding, self._node, self._task = False, node, None
        self._released, real = asyncio.Event(), scheduler.Pacer.breathe

        async def breathe(pacer):
            if asyncio.current_task() is self._task:
                self.is_holding = True
                await self._released.wait()
            await real(pacer)

        monkeypatch.setattr(scheduler.Pacer, "breathe", breathe)

    def this_request(self):
        self._task = self._task or asyncio.current_task()

    def release(self):
        self._node.on_loop(self._released.set)


@pytest.fixture
def hold_after_partition(node, monkeypatch):
    def arm(index):
        hold, real = Hold(node, monkeypatch), fetch_pass.read_one

        def read_one(replicas, topic, position, *rest):
            if position.partition == index:
                hold.this_request()
            return real(replicas, topic, position, *rest)

        monkeypatch.setattr(fetch_pass, "read_one", read_one)
        return hold

    return arm


def write(node, index, value=b"x"):
    batch = build_batch([Record(None, value, node.clock.now_ms())])
    assert requests.produce(node.wire, "t", batch, index).error_code == Error.NONE


def fetch_all(**options):
    positions = [FetchPartition(index, partition_max_bytes=1 << 20) for index in range(PARTITIONS)]
    return FetchRequest(topics=[FetchTopic("t", partitions=positions)], **options)


def values_in(response):
    return {
        each.partition_index: [record.value for record in requests.records_in(each.records)]
        for topic in response.responses
        for each in topic.partitions
        if each.records
    }


def names(count):
    return MetadataRequest([WantedTopic(name=f"n{n}") for n in range(count)], False)


def test_another_client_is_served_in_the_middle_and_replies_keep_their_order(node, monkeypatch):
    hold, wire = Hold(node, monkeypatch), node.connect()
    metadata = node.node.router.route_for(Api.METADATA.key, 12)
    real = metadata.handle
    monkeypatch.setattr(metadata, "handle", lambda *call: hold.this_request() or real(*call))
    wire.socket.sendall(wire.frame(names(3000), 12) + wire.frame(ApiVersionsRequest(), 0))
    wait_until(lambda: hold.is_holding)
    write(node, 0)
    wire.socket.setblocking(False)
    with pytest.raises(BlockingIOError):
        wire.socket.recv(1, socket.MSG_PEEK)
    wire.socket.settimeout(30)
    hold.release()
    assert [each.name for each in wire.receive().topics] == [f"n{n}" for n in range(3000)]
    assert wire.receive().api_keys


def test_only_two_huge_requests_are_decoded_at_once(node, monkeypatch):
    monkeypatch.setattr(dispatch, "STEPS_WITHOUT_PERMIT", 1)
    metadata, under_way, counts = node.node.router.route_for(Api.METADATA.key, 12), set(), []
    real, wires = metadata.handle, [node.connect() for _ in range(5)]

    def handle(request, call):
        under_way.add(call.peer)
        counts.append(len(under_way))
        response = yield from real(request, call)
        under_way.remove(call.peer)
        return response

    monkeypatch.setattr(metadata, "handle", handle)
    frames = [wire.frame(names(1000), 12) for wire in wires]
    # From the loop, so that all have arrived before the first is read.
    node.on_loop(lambda: [w.socket.sendall(f) for w, f in zip(wires, frames, strict=True)])
    assert [len(wire.receive().topics) for wire in wires] == [1000] * 5
    assert max(counts) == 2


@pytest.mark.parametrize("count", [500, 20_000], ids=["copied", "in the shared buffer"])
def test_requests_that_are_decoded_side_by_side_keep_their_own_bytes(node, count):
    wires = {letter: node.connect() for letter in "abc"}
    frames = {}
    for letter, wire in wires.items():
        topics = [EpochTopic(letter, [EpochPartition(ord(letter) + n) for n in range(count)])]
        frames[letter] = wire.frame(OffsetForLeaderEpochRequest(-1, topics * 2))
    for letter, wire in wires.items():
        wire.socket.sendall(frames[letter])
    for letter, wire in wires.items():
        topics = wire.receive().topics
        assert [(t.topic, [p.partition - ord(letter) for p in t.partitions]) for t in topics] == [
            (letter, list(range(count)))
        ] * 2


def test_writes_of_a_client_that_leaves_at_once_are_stored_in_order(node):
    wire, values = node.connect(), [b"%d" % n * 2000 for n in range(5)]
    for value in values:
        batch = build_batch([Record(None, value, node.clock.now_ms())])
        request = requests.produce_request("t", batch, acks=0)
        request.topic_data += requests.produce_request("t", batch, 1).topic_data
        wire.send(request, requests.PRODUCE_VERSION, replied=False)
    wire.close()
    wait_until(lambda: [r.value for r in requests.read_all(node.wire, "t", 1)] == values)


@pytest.mark.parametrize("session_epoch", [-1, 0], ids=["without a session", "with one"])
def test_append_in_a_pause_to_a_partition_that_was_read_ends_the_wait(
    node, hold_after_partition, session_epoch
):
    hold, wire = hold_after_partition(fetch_pass.PARTITIONS_PER_STEP), node.connect()
    wire.send(fetch_all(min_bytes=1, max_wait_ms=600_000, session_epoch=session_epoch), 12)
    wait_until(lambda: hold.is_holding)
    write(node, 0)
    hold.release()
    assert values_in(wire.receive()) == {0: [b"x"]}


def test_session_reports_next_time_what_was_appended_in_a_pause(node, hold_after_partition):
    hold, wire = hold_after_partition(fetch_pass.PARTITIONS_PER_STEP), node.connect()
    wire.send(fetch_all(session_epoch=0), 12)
    wait_until(lambda: hold.is_holding)
    write(node, 0)
    hold.release()
    first = wire.receive()
    assert values_in(first) == {}
    second = wire.call(FetchRequest(session_id=first.session_id, session_epoch=1), 12)
    assert values_in(second) == {0: [b"x"]}


def test_records_that_were_found_before_a_pause_are_looked_up_again(node, hold_after_partition):
    write(node, 0), write(node, 1, b"kept"), write(node, PARTITIONS - 1, bytes(1000))
    hold, wire = hold_after_partition(fetch_pass.PARTITIONS_PER_STEP), node.connect()
    wire.send(fetch_all(min_bytes=1000, max_wait_ms=600_000), 12)
    wait_until(lambda: hold.is_holding)
    node.wire.call(DeleteRecordsRequest([DeleteRecordsTopic("t", [DeleteRecordsPartition(0, 1)])]))
    hold.release()
    response = wire.receive()
    assert response.responses[0].partitions[0].error_code == Error.OFFSET_OUT_OF_RANGE
    assert values_in(response) == {1: [b"kept"], PARTITIONS - 1: [bytes(1000)]}


def test_client_that_leaves_during_a_long_fetch_leaves_no_watcher(node, hold_after_partition):
    def watchers():
        partitions = node.node.replicas.of_topic("t")
        return node.on_loop(lambda: sum(len(each.watchers) for each in partitions))

    hold, wire = hold_after_partition(fetch_pass.PARTITIONS_PER_STEP), node.connect()
    wire.send(fetch_all(min_bytes=1, max_wait_ms=600_000), 12)
    wait_until(lambda: hold.is_holding)
    wire.close()
    assert watchers()
    hold.release()
    wait_until(lambda: not watchers())


def test_many_acls_are_created_listed_enforced_and_deleted(node):
    def acl(name):
        rule = PatternType.LITERAL, "User:other", "*", Operation.READ, Permission.ALLOW
        return NewAcl(Resource.TOPIC, name, *rule)

    every = ANY, None, ANY, None, None, ANY, ANY
    topics = [f"n{n}" for n in range(250)]
    results = node.wire.call(CreateAclsRequest([*map(acl, topics), acl("")])).results
    assert [each.error_code for each in results] == [Error.NONE] * 250 + [Error.INVALID_REQUEST]
    listed = node.wire.call(DescribeAclsRequest(*every)).resources
    assert [each.resource_name for each in listed] == topics
    asked = [EpochTopic(name, [EpochPartition(0)]) for name in [*topics, "t"]]
    node.wire.call(CreateAclsRequest([NewAcl(Resource.CLUSTER, "kafka-cluster", *ADMIN_RULE)]))
    answered = node.wire.call(OffsetForLeaderEpochRequest(-1, asked)).topics
    assert {t.topic: t.partitions[0].error_code for t in answered} == {
        "t": Error.NONE
    } | dict.fromkeys(topics, Error.TOPIC_AUTHORIZATION_FAILED)
    (deleted,) = node.wire.call(DeleteAclsRequest([AclsToDelete(*every)])).filter_results
    assert [each.resource_name for each in deleted.matching_acls] == [*topics, "kafka-cluster"]
    assert node.wire.call(DescribeAclsRequest(*every)).resources == []
