"""Error codes that one healthy Kafka node cannot show. See compat/mutation/exemptions.py."""

import errno
import select

import pytest

from kbroker.controller import config_rules, topic_rules
from kbroker.group_coordinator.shard import GroupCoordinatorShard
from kbroker.protocol.compression import Codec, compress, decompress
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.alter_configs import (
    AlterConfigsRequest,
    ConfigValue,
    ResourceConfigs,
)
from kbroker.protocol.messages.create_topics import CreateTopicsRequest, NewTopic
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker.protocol.messages.describe_groups import DescribeGroupsRequest
from kbroker.protocol.messages.describe_log_dirs import DescribeLogDirsRequest
from kbroker.protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker.protocol.messages.heartbeat import HeartbeatRequest
from kbroker.protocol.messages.list_groups import ListGroupsRequest
from kbroker.protocol.messages.metadata import MetadataRequest
from kbroker.replication.partition import Partition
from tests.support import requests
from tests.support.groups import commit, find_coordinator, join_alone, join_request, sync_request
from tests.support.stored_topic import StoredTopic
from tests.support.waiting import wait_until

_BROKER = 4


@pytest.fixture(autouse=True)
def nothing_is_logged_as_a_bug():
    """Replaces the folder's check, since a disk's failure is logged as an error."""


@pytest.fixture
def stored(tmp_path):
    with StoredTopic(tmp_path) as topic:
        yield topic


def failing(number):
    def fail(*_, **__):
        raise OSError(number, "as the test asked")

    return fail


def heartbeat(wire):
    return wire.call(HeartbeatRequest("g", 1, "nobody")).error_code


def create(wire, name):
    return wire.call(CreateTopicsRequest([NewTopic(name, 1, 1)])).topics[0].error_code


def test_a_partition_whose_disk_failed_has_no_leader(stored):
    stored.disk.fail_at("write", ".log")
    refused = stored.attempt(b"a")
    assert (refused.error_code, refused.log_start_offset) == (Error.KAFKA_STORAGE_ERROR, -1)
    assert requests.fetch(stored.wire, "t", 0).error_code == Error.KAFKA_STORAGE_ERROR
    (partition,) = stored.wire.call(MetadataRequest(None)).topics[0].partitions
    assert (partition.error_code, partition.leader_id) == (Error.LEADER_NOT_AVAILABLE, -1)


def test_a_read_without_descriptors_can_be_retried(stored, monkeypatch):
    stored.write(b"a")
    with monkeypatch.context() as patch:
        patch.setattr(type(stored.partition.log), "read", failing(errno.EMFILE))
        assert requests.fetch(stored.wire, "t", 0).error_code == Error.KAFKA_STORAGE_ERROR
    assert [record.value for record in requests.read_all(stored.wire, "t")] == [b"a"]


def test_an_unreadable_data_folder_is_described_as_failed(stored, monkeypatch):
    monkeypatch.setattr(stored.disk, "space", failing(errno.EIO))
    (folder,) = stored.wire.call(DescribeLogDirsRequest(None)).results
    assert (folder.error_code, folder.topics) == (Error.KAFKA_STORAGE_ERROR, [])


def test_a_topic_that_cannot_be_stored_is_refused(stored):
    stored.disk.fail_at("write")
    assert create(stored.wire, "new") == Error.KAFKA_STORAGE_ERROR


def test_a_partition_is_not_served_before_it_is_led(stored, monkeypatch):
    monkeypatch.setattr(Partition, "lead", lambda *_: None)
    requests.create_topic(stored.wire, "new")
    assert requests.fetch(stored.wire, "new", 0).error_code == Error.NOT_LEADER_OR_FOLLOWER


def test_a_fetch_with_an_old_epoch_is_told_the_leader(stored):
    stored.restart()  # Which begins epoch 1.
    request = requests.fetch_request("t", 0)
    request.topics[0].topic_id = stored.id
    request.topics[0].partitions[0].current_leader_epoch = 0
    (entry,) = stored.wire.call(request).responses[0].partitions
    assert entry.error_code == Error.FENCED_LEADER_EPOCH
    assert entry.current_leader.leader_id == stored.node.node.config.node_id


def test_a_write_that_waits_for_its_sync_hears_that_its_topic_is_gone(stored, monkeypatch):
    monkeypatch.setattr(Partition, "advance_high_watermark", lambda _: None)
    stored.send(b"a")
    wait_until(lambda: stored.partition.log.end_offset)
    stored.node.connect().call(DeleteTopicsRequest(topic_names=["t"]), 5)
    assert stored.receive().error_code == Error.UNKNOWN_TOPIC_OR_PARTITION


def test_no_coordinator_before_the_offsets_topic_or_after_its_disk_fails(stored):
    assert heartbeat(stored.wire) == Error.NOT_COORDINATOR
    assert find_coordinator(stored.wire, "g").error_code == Error.NONE
    stored.disk.fail_at("write", ".log")
    assert commit(stored.wire, "g", "t", 7) == Error.NOT_COORDINATOR
    assert heartbeat(stored.wire) == Error.NOT_COORDINATOR
    assert find_coordinator(stored.wire, "g").error_code == Error.COORDINATOR_NOT_AVAILABLE


def test_no_coordinator_if_the_offsets_topic_cannot_be_made(stored):
    stored.disk.fail_at("write")
    assert find_coordinator(stored.wire, "g").error_code == Error.COORDINATOR_NOT_AVAILABLE


def test_groups_wait_until_their_shard_is_loaded(stored, monkeypatch):
    monkeypatch.setattr(GroupCoordinatorShard, "end_loading", lambda _: None)
    find_coordinator(stored.wire, "g")
    assert stored.wire.call(ListGroupsRequest()).error_code == Error.COORDINATOR_LOAD_IN_PROGRESS
    assert heartbeat(stored.wire) == Error.COORDINATOR_LOAD_IN_PROGRESS


def test_two_first_searches_for_a_coordinator_both_find_it(stored):
    """Both ask for the offsets topic, and the second is told that it exists."""
    wires = [stored.node.connect(), stored.node.connect()]
    with stored.disk.holding_syncs():
        for wire in wires:
            wire.call(MetadataRequest([]))  # The broker has accepted the connection.
            wire.send(FindCoordinatorRequest(coordinator_keys=["g"]))
        stored.wire.call(MetadataRequest([]))  # It has read both searches.
    assert [wire.receive().coordinators[0].error_code for wire in wires] == [Error.NONE] * 2


def test_a_members_second_join_sends_its_first_away(node, wire, group_id):
    join_alone(wire, group_id)
    first, second = node.connect(), node.connect()
    member_id = first.call(join_request(group_id)).member_id
    first.send(join_request(group_id, member_id))
    wait_until(lambda: len(wire.call(DescribeGroupsRequest([group_id])).groups[0].members) == 2)
    second.send(join_request(group_id, member_id))
    assert first.receive().error_code == Error.REBALANCE_IN_PROGRESS


def test_a_members_second_sync_sends_its_first_away(node, wire, group_id):
    leader = join_alone(wire, group_id)
    wires = [node.connect(), node.connect()]
    wires[0].send(join_request(group_id, instance_id="follower"))
    wait_until(lambda: len(wire.call(DescribeGroupsRequest([group_id])).groups[0].members) == 2)
    wire.call(join_request(group_id, leader.member_id))
    follower = wires[0].receive()
    for each in wires:
        each.send(sync_request(group_id, follower, instance_id="follower"))
    (answered,), _, _ = select.select([each.socket for each in wires], [], [], 30)
    earlier = next(each for each in wires if each.socket is answered)
    assert earlier.receive().error_code == Error.REBALANCE_IN_PROGRESS


def test_the_clusters_partitions_are_bounded(stored, monkeypatch):
    monkeypatch.setattr(topic_rules, "MAX_PARTITIONS", 2)
    assert [create(stored.wire, name) for name in "ab"] == [Error.NONE, Error.POLICY_VIOLATION]


def test_a_resources_settings_are_bounded(wire):
    count = config_rules.MAX_SETTINGS_PER_RESOURCE + 1
    values = [ConfigValue(f"key.{number}", "1") for number in range(count)]
    response = wire.call(AlterConfigsRequest([ResourceConfigs(_BROKER, "", values)], True))
    assert response.responses[0].error_code == Error.POLICY_VIOLATION


@pytest.mark.parametrize("codec", list(Codec)[1:])
def test_a_batch_that_decompresses_past_the_limit_is_invalid(codec):
    with pytest.raises(ApiError, match="more than 99 bytes") as refusal:
        decompress(codec, compress(codec, bytes(100)), 99)
    assert refusal.value.code == Error.INVALID_RECORD


def test_an_unknown_codec_is_invalid():
    with pytest.raises(ApiError, match="codec 5") as refusal:
        decompress(5, b"")
    assert refusal.value.code == Error.INVALID_RECORD
