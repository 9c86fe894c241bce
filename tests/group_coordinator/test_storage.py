"""What a broker keeps of its groups, and when it may tell of it."""

import select
import threading

import pytest

from kbroker.controller.image import OFFSETS_TOPIC
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker.protocol.messages.describe_groups import DescribeGroupsRequest
from kbroker.protocol.messages.leave_group import LeaveGroupRequest
from kbroker.protocol.messages.offset_fetch import OffsetFetchRequest
from kbroker.rpc.coordinator_lookup import partition_for
from kbroker.system.disk import Disk, File
from tests.support.groups import (
    COMMIT_VERSION,
    OFFSET_FETCH_VERSION,
    SESSION_MS,
    commit,
    commit_request,
    committed,
    find_coordinator,
    heartbeat,
    join_alone,
    join_request,
    sync_request,
)
from tests.support.node import RunningNode
from tests.support.requests import create_topic
from tests.support.waiting import wait_until


class GatedDisk(Disk):
    """The syncs of the offsets' log and the journal wait while `gate` is shut, and then
    raise any `failure`."""

    def __init__(self):
        super().__init__()
        self.authenticator, self.is_reached = threading.Event(), threading.Event()
        self.authenticator.set()
        self.failure = None

    def open(self, path, *, create=False):
        file = super().open(path, create=create)

        def sync():
            if not self.authenticator.is_set():
                self.is_reached.set()
                self.authenticator.wait(30)
            if self.failure:
                raise self.failure
            File.sync(file)

        def write_synced(position, data):
            file.write(position, data)
            sync()

        if OFFSETS_TOPIC in path and path.endswith(".log"):
            file.sync = sync
        file.write_synced = write_synced
        return file


@pytest.fixture
def node(tmp_path, clock):
    settings = {"durability": "fsync", "offsets.topic.num.partitions": "2"}
    with RunningNode(tmp_path, settings, clock=clock, disk=GatedDisk()) as node:
        yield node
        node.disk.authenticator.set()


@pytest.fixture
def wire(node):
    wire = node.connect()
    create_topic(wire, "events")
    find_coordinator(wire, "g")
    return wire


def describe(wire):
    return wire.call(DescribeGroupsRequest(["g"])).groups[0]


def first_join(node, wire):
    """On a fake clock, even an initial delay of zero must be made to pass."""
    wire.send(join_request("g", instance_id="ann"))
    onlooker = node.connect()
    wait_until(lambda: describe(onlooker).members)
    node.advance(0)
    return wire.receive()


def settle(node, wire, assignment=b"all"):
    ann = first_join(node, wire)
    assert wire.call(sync_request("g", ann, {ann.member_id: assignment})).error_code == Error.NONE
    return ann


def restart(node):
    node.restart()
    return node.connect()


def has_reply(node, wire):
    """Call once the request is applied. A round trip lets a reply that is due go out first."""
    find_coordinator(node.connect(), "g")
    return bool(select.select([wire.socket], [], [], 0)[0])


@pytest.mark.parametrize("assignment", [b"all", bytes(600_000)], ids=["small", "large"])
def test_stable_group_and_its_offsets_carry_on_after_a_restart(node, wire, assignment):
    ann = settle(node, wire, assignment)
    commit(wire, "g", "events", 6, joined=ann)
    commit(wire, "g", "events", 7, metadata="note", joined=ann)
    before = describe(wire)
    wire = restart(node)
    assert describe(wire) == before
    assert heartbeat(wire, "g", ann, "ann") == Error.NONE
    stored = committed(wire, "g", "events")
    assert (stored.committed_offset, stored.metadata) == (7, "note")
    assert commit(wire, "g", "events", 8, joined=ann) == Error.NONE
    assert join_alone(wire, "g", "ann").generation_id == ann.generation_id


def test_member_that_does_not_return_after_a_restart_is_evicted(node, wire):
    settle(node, wire)
    wire = restart(node)
    node.advance(SESSION_MS)
    assert describe(wire).group_state == "Empty"


def test_generations_go_on_from_an_emptied_group(node, wire):
    wire.call(LeaveGroupRequest("g", settle(node, wire).member_id), 0)
    assert first_join(node, restart(node)).generation_id == 3


def test_commit_and_a_read_of_it_wait_for_the_sync(node, wire):
    node.disk.authenticator.clear()
    wire.send(commit_request("g", "events", 7), COMMIT_VERSION)
    assert node.disk.is_reached.wait(30)
    reader = node.connect()
    reader.send(OffsetFetchRequest("g", None), OFFSET_FETCH_VERSION)
    assert not has_reply(node, wire)
    assert not has_reply(node, reader)
    node.disk.authenticator.set()
    assert wire.receive().topics[0].partitions[0].error_code == Error.NONE
    assert reader.receive().topics[0].partitions[0].committed_offset == 7


def test_assignment_waits_for_the_sync(node, wire):
    ann = first_join(node, wire)
    node.disk.authenticator.clear()
    wire.send(sync_request("g", ann, {ann.member_id: b"all"}))
    assert node.disk.is_reached.wait(30)
    assert not has_reply(node, wire)
    node.disk.authenticator.set()
    assert wire.receive().assignment == b"all"


def test_failed_sync_refuses_the_commit_and_releases_parked_joins(node, wire):
    ann, bob = settle(node, wire), node.connect()
    bob.send(join_request("g", instance_id="bob"))
    wait_until(lambda: heartbeat(wire, "g", ann) == Error.REBALANCE_IN_PROGRESS)
    node.disk.failure = OSError("the disk is gone")
    assert commit(wire, "g", "events", 7, joined=ann) == Error.NOT_COORDINATOR
    assert bob.receive().error_code == Error.NOT_COORDINATOR
    assert find_coordinator(wire, "g").error_code == Error.COORDINATOR_NOT_AVAILABLE


def test_offsets_go_with_their_topic_and_stay_gone(node, wire):
    create_topic(wire, "kept")
    commit(wire, "g", "events", 7)
    commit(wire, "g", "kept", 8)
    wire.call(DeleteTopicsRequest(topic_names=["events"]), 5)
    create_topic(wire, "events")
    for _ in range(2):
        offsets = [committed(wire, "g", name).committed_offset for name in ("events", "kept")]
        assert offsets == [-1, 8]
        wire = restart(node)


def test_deleting_the_offsets_topic_starts_groups_afresh(node, wire):
    ann = settle(node, wire)
    wire.call(DeleteTopicsRequest(topic_names=[OFFSETS_TOPIC]), 5)
    assert heartbeat(wire, "g", ann) == Error.NOT_COORDINATOR
    assert find_coordinator(wire, "g").error_code == Error.NONE
    assert heartbeat(wire, "g", ann) == Error.UNKNOWN_MEMBER_ID


# Where Kafka 4.4 stored each group's commit. The last id's hash is -2**31.
@pytest.mark.parametrize(
    ("group_id", "index"),
    [("orders-reader", 11), ("billing-reader", 7), ("größe-😀", 21), ("polygenelubricants", 0)],
)
def test_group_lives_in_the_partition_that_kafka_chooses(group_id, index):
    assert partition_for(group_id, 50) == index
