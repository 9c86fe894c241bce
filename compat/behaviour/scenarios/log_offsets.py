"""ListOffsets, OffsetForLeaderEpoch and DeleteRecords."""

from compat.behaviour.data import Topic, batch, batch_at
from compat.behaviour.differences import LIVE_TIMESTAMPS
from compat.behaviour.scenario import scenario
from kbroker.protocol.apis import Api
from kbroker.protocol.compression import Codec
from kbroker.protocol.messages.delete_records import (
    DeleteRecordsPartition,
    DeleteRecordsRequest,
    DeleteRecordsTopic,
)
from kbroker.protocol.messages.list_offsets import (
    ListOffsetsPartition,
    ListOffsetsRequest,
    ListOffsetsTopic,
)
from kbroker.protocol.messages.offset_for_leader_epoch import (
    EpochTopic,
    OffsetForLeaderEpochRequest,
)
from tests.support.groups import find_coordinator

LARGEST_TIMESTAMP = -3
SENTINELS = range(-1, -8, -1)


def unordered_times(client, codec=Codec.NONE):
    topic = Topic.create(client)
    for deltas in (10, 30, 20), (5, 50, 50), (40,):
        topic.produce(batch_at(*(client.time_ms + each for each in deltas), attributes=codec))
    return topic


@scenario(version=Api.LIST_OFFSETS.versions)
def ends_and_times(client, version):
    for topic in Topic.create(client), unordered_times(client):
        for target in *SENTINELS, 0, client.time_ms + 25, client.time_ms + 51:
            topic.list_offset(target, version)
        topic.list_offset(-1, version, isolation=1)


@scenario(codec=Codec)
def times_inside_batches(client, codec):
    topic = unordered_times(client, codec)
    for start in 0, 2, 5, 6, 7:
        topic.delete_before(start)
        for delta in 0, 10, 11, 30, 31, 50, 51:
            topic.list_offset(client.time_ms + delta)
        for target in SENTINELS:
            if target != LARGEST_TIMESTAMP or start < 5:
                topic.list_offset(target)


@scenario
def the_largest_timestamp_is_deleted(client):
    topic = unordered_times(client, Codec.NONE)
    topic.delete_before(5)
    with client.differs(LIVE_TIMESTAMPS):
        topic.list_offset(LARGEST_TIMESTAMP)


@scenario
def records_without_a_time(client):
    topic = Topic.create(client)
    for timestamp in -1, client.time_ms:
        topic.produce(batch_at(timestamp))
        topic.list_offset(0)
        topic.list_offset(-3)


@scenario(version=Api.LIST_OFFSETS.versions)
def list_errors(client, version):
    topic = Topic.create(client, 2)

    def ask(*topics, replica_id=-1):
        wanted = [
            ListOffsetsTopic(topic.name, [ListOffsetsPartition(i, timestamp=-1) for i in indexes])
            for indexes in topics
        ]
        client.call(ListOffsetsRequest(replica_id, 0, wanted, 30_000), version)

    ask([0, 1, 0, 2, -1])
    ask([0], [0, 1])
    ask([])
    ask()
    ask([0], replica_id=4321)
    ask([0], replica_id=-2)
    for epoch in 0, 1, -2:
        topic.list_offset(-1, version, epoch=epoch)
    for name in None, "a b":
        Topic.unknown(client, name).list_offset(-1, version)
    Topic.unknown(client).list_offset(-7, version)


@scenario(version=Api.OFFSET_FOR_LEADER_EPOCH.versions)
def ends_of_epochs(client, version):
    topic = Topic.create(client)
    for change in (
        lambda: None,
        lambda: topic.produce(batch(client, 3)),
        lambda: topic.delete_before(2),
    ):
        change()
        for epoch in -2, -1, 0, 1:
            topic.end_of_epoch(epoch, version)
    for current in 0, 1, -2:
        topic.end_of_epoch(0, version, current=current)
    topic.end_of_epoch(0, version, partition=1)
    Topic.unknown(client).end_of_epoch(0, version)
    client.call(OffsetForLeaderEpochRequest(-1, []), version)
    client.call(OffsetForLeaderEpochRequest(-1, [EpochTopic(topic.name, [])]), version)


@scenario(version=Api.DELETE_RECORDS.versions)
def deleting_records(client, version):
    topic = Topic.create(client)
    topic.delete_before(0, version)
    topic.produce(batch(client, 3))
    topic.produce(batch(client, 3))
    for offset in 7, -2, 1, 0, 4, -1, 6:
        topic.delete_before(offset, version)
        topic.list_offset(-2)
        topic.fetch(0)
        topic.fetch(4)
    topic.produce(batch(client))
    topic.fetch(6)


@scenario(version=Api.DELETE_RECORDS.versions)
def deleting_in_several_partitions(client, version):
    topic = Topic.create(client, 2)
    for index in 0, 1:
        topic.produce(batch(client, 5), partition=index)

    def cuts(*pairs, name=topic.name):
        return DeleteRecordsTopic(name, [DeleteRecordsPartition(*pair) for pair in pairs])

    for topics in (
        [cuts((1, 1), (0, 9), (2, 0)), cuts((0, 0), name=client.name())],
        [cuts((0, 3), (0, 2))],
        [cuts((0, 4)), cuts((1, 4))],
        [cuts()],
        [],
    ):
        client.call(DeleteRecordsRequest(topics, 30_000), version)


@scenario(policy=["compact", "compact,delete", ""])
def deleting_under_other_policies(client, policy):
    topic = Topic.create(client, configs={"cleanup.policy": policy})
    topic.produce(batch(client, 3))
    topic.delete_before(1)
    topic.delete_before(9)


@scenario
def deleting_in_an_internal_topic(client):
    client.until(lambda: not find_coordinator(client, "any").error_code)
    client.await_topic("__consumer_offsets")
    Topic.unknown(client, "__consumer_offsets").delete_before(0)
