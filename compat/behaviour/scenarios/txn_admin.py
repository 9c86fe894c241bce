"""DescribeTransactions, ListTransactions and WriteTxnMarkers."""

from dataclasses import astuple

from compat.behaviour.data import HOUR_MS, Topic
from compat.behaviour.scenario import scenario
from compat.behaviour.txn_requests import (
    ABORT,
    COMMIT,
    STATES,
    Producer,
    list_transactions,
    read_committed,
)
from kbroker.protocol.apis import Api
from kbroker.protocol.messages.common import TopicIndexes
from kbroker.protocol.messages.describe_transactions import DescribeTransactionsRequest
from kbroker.protocol.messages.write_txn_markers import MarkerToWrite, WriteTxnMarkersRequest


def one_in_each_state(client):
    topic = Topic.create(client)
    return [Producer.started(client).reach(state, topic) for state in STATES]


def marker(producer, outcome, *wanted, coordinator_epoch=0, transaction_version=0):
    topics = [TopicIndexes(topic.name, indexes) for topic, *indexes in wanted]
    fields = outcome, topics, coordinator_epoch, transaction_version
    return MarkerToWrite(producer.id, producer.epoch, *fields)


def write_markers(client, version, *markers):
    def in_order(response):
        """Kafka's order is that of a hash map."""
        for each in response.markers:
            for topic in each.topics:
                topic.partitions.sort(key=lambda partition: partition.partition_index)
        return response

    client.call(WriteTxnMarkersRequest(list(markers)), version, view=in_order)


@scenario
def describe(client):
    def plain_filler(response):
        """The 0 in a refusal is no id, though a new broker's first producer has the same."""
        states = response.transaction_states
        return [astuple(s) if s.error_code else s for s in states]

    names = [each.name for each in one_in_each_state(client)]
    for wanted in names, [], ["", Producer(client).name, names[0], names[0]]:
        client.call(DescribeTransactionsRequest(wanted), view=plain_filler)


@scenario(version=Api.LIST_TRANSACTIONS.versions)
def list_by_state_and_producer(client, version):
    empty, ongoing, *_ = one_in_each_state(client)
    for states in (
        [],
        ["Ongoing"],
        ["Empty", "CompleteCommit", "CompleteAbort"],
        ["PrepareCommit", "PrepareAbort", "PrepareEpochFence", "Dead"],
        ["ongoing", "", "ongoing"],
        ["Ongoing", "Nonsense"],
    ):
        list_transactions(client, version, state_filters=states)
    for ids in [empty.id, ongoing.id], [-1]:
        list_transactions(client, version, producer_id_filters=ids)
        list_transactions(client, version, producer_id_filters=ids, state_filters=["Empty"])


@scenario
def list_by_duration_and_pattern(client):
    name = one_in_each_state(client)[0].name
    for duration_ms in -2, HOUR_MS, 2**63 - 1:
        list_transactions(client, duration_filter=duration_ms)
    for pattern in "", ".*", name, name[:-1], ".*-[12]-txn", "(", r"(a)\1", "(?=a)":
        list_transactions(client, transactional_id_pattern=pattern)
    list_transactions(client, transactional_id_pattern="(", state_filters=["Nonsense"])


@scenario(version=Api.WRITE_TXN_MARKERS.versions, outcome=[COMMIT, ABORT])
def markers_by_hand(client, version, outcome):
    topic, producer = Topic.create(client, 2), Producer.started(client)
    producer.init()
    producer.send(topic)
    for each, coordinator_epoch in (producer.but(epoch=0), 0), (producer, 3), (producer, 2):
        wanted = marker(each, outcome, (topic, 0), coordinator_epoch=coordinator_epoch)
        write_markers(client, version, wanted)
        topic.producers()
    elsewhere = (topic, 1, 2), (Topic.unknown(client), 0)
    write_markers(client, version, marker(producer, outcome, *elsewhere, coordinator_epoch=-1))
    for partition in 0, 1:
        read_committed(topic, partition=partition)
    producer.describe()


@scenario(transaction_version=[0, 1, 2])
def a_marker_of_each_transaction_version(client, transaction_version):
    topic, producer = Topic.create(client), Producer.started(client, "v2")
    producer.send(topic)
    for epoch in 0, 1, 1, 0:
        each = producer.but(epoch=epoch)
        wanted = marker(each, ABORT, (topic, 0), transaction_version=transaction_version)
        write_markers(client, None, wanted)
        topic.producers()
    read_committed(topic)


@scenario
def several_markers(client):
    topic = Topic.create(client, 2)
    ann, bob = (Producer.started(client).reach("ongoing", topic) for _ in range(2))
    write_markers(client, None)
    write_markers(client, None, marker(ann, ABORT, (topic, 0)), marker(bob, COMMIT, (topic, 0, 1)))
    write_markers(client, None, marker(ann, ABORT, (topic, 0)), marker(ann, ABORT, (topic, 1)))
    for partition in 0, 1:
        read_committed(topic, partition=partition)
