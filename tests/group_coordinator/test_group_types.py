"""A group id names one group, and the APIs of the other types do not disturb it."""

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.consumer_group_describe import ConsumerGroupDescribeRequest
from kbroker.protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from kbroker.protocol.messages.delete_groups import DeleteGroupsRequest
from kbroker.protocol.messages.describe_groups import DescribeGroupsRequest
from kbroker.protocol.messages.heartbeat import HeartbeatRequest
from kbroker.protocol.messages.leave_group import LeaveGroupRequest, LeavingMember
from kbroker.protocol.messages.list_groups import ListGroupsRequest
from kbroker.protocol.messages.offset_delete import OffsetDeleteRequest
from kbroker.protocol.messages.share_group_heartbeat import ShareGroupHeartbeatRequest
from kbroker.protocol.messages.sync_group import SyncGroupRequest
from tests.support import groups
from tests.support.clock import FakeClock
from tests.support.node import RunningNode
from tests.support.requests import create_topic

NOT_FOUND, UNKNOWN = Error.GROUP_ID_NOT_FOUND, Error.UNKNOWN_MEMBER_ID


def listed(wire):
    return [(each.group_id, each.group_type) for each in wire.call(ListGroupsRequest()).groups]


def test_a_share_group_refuses_the_other_types_requests_until_it_is_deleted(tmp_path):
    with RunningNode(tmp_path, clock=FakeClock()) as node:
        create_topic(wire := node.connect(), "t")
        groups.find_coordinator(wire, "g")
        joining = ShareGroupHeartbeatRequest("g", "ann", 0, subscribed_topic_names=["t"])
        assert not wire.call(joining).error_code

        joined = wire.call(groups.join_request("g", "ann"))
        assert (joined.error_code, joined.member_id) == (Error.INCONSISTENT_GROUP_PROTOCOL, "")
        assert wire.call(HeartbeatRequest("g", 1, "ann")).error_code == UNKNOWN
        assert wire.call(SyncGroupRequest("g", 1, "ann"), 3).error_code == UNKNOWN
        (left,) = wire.call(LeaveGroupRequest("g", members=[LeavingMember("ann")])).members
        assert left.error_code == UNKNOWN
        assert {groups.commit(wire, "g", "t", 1, version=n) for n in (8, 9)} == {NOT_FOUND}
        joined.generation_id = 1
        assert groups.commit(wire, "g", "t", 1, joined=joined, version=9) == NOT_FOUND
        assert groups.commit(wire, "g", "t", 1, joined=joined, version=8) == (
            Error.ILLEGAL_GENERATION
        )
        assert wire.call(OffsetDeleteRequest("g")).error_code == NOT_FOUND
        assert wire.call(DescribeGroupsRequest(["g"])).groups[0].error_code == NOT_FOUND
        (described,) = wire.call(ConsumerGroupDescribeRequest(["g"])).groups
        assert described.error_message == "There is no such group."
        consumer = ConsumerGroupHeartbeatRequest("g", "bob", 0, rebalance_timeout_ms=1000)
        consumer.subscribed_topic_names, consumer.topic_partitions = ["t"], []
        assert wire.call(consumer).error_message == "This is a share group."
        assert wire.call(DeleteGroupsRequest(["g"])).results[0].error_code == Error.NON_EMPTY_GROUP
        assert listed(wire) == [("g", "share")]

        assert not wire.call(ShareGroupHeartbeatRequest("g", "ann", -1)).error_code
        assert not wire.call(DeleteGroupsRequest(["g"])).results[0].error_code
        assert not wire.call(consumer).error_code
        assert wire.call(joining).error_message == "This is not a share group."
    with RunningNode(tmp_path, clock=FakeClock()) as node:
        assert listed(node.connect()) == [("g", "consumer")]
