"""What an administrator adds or removes stays so after a restart."""

import pytest

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.create_partitions import (
    CreatePartitionsRequest,
    CreatePartitionsTopic,
)
from kbroker.protocol.messages.delete_groups import DeleteGroupsRequest
from kbroker.protocol.messages.leave_group import LeaveGroupRequest
from kbroker.protocol.messages.list_groups import ListGroupsRequest
from kbroker.protocol.messages.offset_delete import (
    OffsetDeletePartition,
    OffsetDeleteRequest,
    OffsetDeleteTopic,
)
from kbroker.protocol.records import Record, build_batch
from tests.support.groups import commit, committed, find_coordinator, join_alone
from tests.support.node import RunningNode
from tests.support.requests import create_topic, produce, read_all

BATCH = build_batch([Record(value=b"v", timestamp=1000)])


@pytest.fixture
def node(tmp_path):
    with RunningNode(tmp_path) as node:
        create_topic(node.connect(), "events", partitions=2)
        find_coordinator(node.connect(), "g")
        yield node


def test_added_partitions(node, wire):
    produce(wire, "events", BATCH, partition=0)
    wire.call(CreatePartitionsRequest([CreatePartitionsTopic("events", 4, None)]))
    produce(wire, "events", BATCH, partition=3)
    node.restart()
    wire = node.connect()
    assert [len(read_all(wire, "events", index)) for index in range(4)] == [1, 0, 0, 1]
    assert produce(wire, "events", BATCH, 4).error_code == Error.UNKNOWN_TOPIC_OR_PARTITION


def test_deleted_group(node, wire):
    for group_id in ("kept", "deleted"):
        ann = join_alone(wire, group_id)
        commit(wire, group_id, "events", 7, joined=ann)
        wire.call(LeaveGroupRequest(group_id, ann.member_id), 0)
    wire.call(DeleteGroupsRequest(["deleted"]))
    node.restart()
    wire = node.connect()
    assert [each.group_id for each in wire.call(ListGroupsRequest()).groups] == ["kept"]
    offsets = [committed(wire, each, "events").committed_offset for each in ("kept", "deleted")]
    assert offsets == [7, -1]
    assert join_alone(wire, "deleted").generation_id == 1


def test_deleted_offset(node, wire):
    for index in (0, 1):
        commit(wire, "g", "events", 7, index)
    wire.call(OffsetDeleteRequest("g", [OffsetDeleteTopic("events", [OffsetDeletePartition(0)])]))
    node.restart()
    offsets = [committed(node.connect(), "g", "events", i).committed_offset for i in (0, 1)]
    assert offsets == [-1, 7]
