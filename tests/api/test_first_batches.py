"""Where a producer may start in a partition that does not know it."""

import pytest

from kbroker.controller import deleted_topics
from kbroker.protocol.errors import Error
from kbroker.protocol.records import Record, build_batch
from kbroker.replication import refused_batches
from kbroker.testing import EmbeddedBroker
from tests.api.test_changing_settings import force_snapshot
from tests.support.clock import FakeClock
from tests.support.cluster import Replicated
from tests.support.node import RunningNode
from tests.support.requests import create_topic, delete_topic, produce_request, read_all
from tests.support.wire import Wire

DAY_MS = 86_400_000
STORED, RETRY = Error.NONE, Error.NOT_LEADER_OR_FOLLOWER
OUT_OF_ORDER = Error.OUT_OF_ORDER_SEQUENCE_NUMBER


def write(wire, topic, *sequences, producer_id=7):
    """Pipelines a batch for each sequence. The topic is a name or an id."""
    for sequence in sequences:
        producer = {"producer_id": producer_id, "producer_epoch": 0, "base_sequence": sequence}
        request = produce_request(topic, build_batch([Record(None, b"%d" % sequence)], **producer))
        if isinstance(topic, bytes):
            request.topic_data[0].name, request.topic_data[0].topic_id = "", topic
        wire.send(request, 13 if isinstance(topic, bytes) else 12)
    return [wire.receive().responses[0].partition_responses[0].error_code for _ in sequences]


def test_a_producer_goes_on_in_a_topic_that_was_created_again(wire, topic):
    write(wire, topic, 0)
    delete_topic(wire, topic)
    create_topic(wire, topic)
    assert write(wire, topic, 1, 2, 4) == [STORED, STORED, OUT_OF_ORDER]


def test_a_deletion_is_remembered_for_as_long_as_a_producer_is(tmp_path):
    with RunningNode(tmp_path, clock=FakeClock()) as node:
        wire = node.connect()
        for name in "a", "b":
            create_topic(wire, name)
            delete_topic(wire, name)
        force_snapshot(node, wire)
        node.restart()
        node.advance(DAY_MS - 1)
        wire = node.connect()
        for name in "a", "b":
            create_topic(wire, name)
        assert write(wire, "a", 5) == [STORED]
        node.advance(1)
        assert write(wire, "b", 5) == [OUT_OF_ORDER]
        delete_topic(wire, "a")
        assert deleted_topics.last_deletion(node.node.image, "b") is None


def test_only_the_latest_deleted_names_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(deleted_topics, "MAX_DELETED_NAMES", 2)
    with RunningNode(tmp_path, clock=FakeClock()) as node:
        wire = node.connect()
        for name in "abac":
            create_topic(wire, name)
            delete_topic(wire, name)
            node.advance(1)
        image = node.node.image
        assert [name for name in "abc" if deleted_topics.last_deletion(image, name)] == ["a", "c"]


@pytest.mark.parametrize("by_id", [False, True])
def test_a_batch_that_met_the_deleted_topic_is_not_lost(wire, topic, topic_id, by_id):
    old = topic_id if by_id else topic
    write(wire, old, 0)
    delete_topic(wire, topic)
    assert STORED not in write(wire, old, 1, 2)
    new_id = create_topic(wire, topic)
    new = new_id if by_id else topic
    assert write(wire, new, 2, 3, 4) == [RETRY] * 3
    assert write(wire, new, 1, 2, 3, 4) == [STORED] * 4
    assert [each.value for each in read_all(wire, topic)] == [b"1", b"2", b"3", b"4"]


def test_a_first_batch_is_not_lost_when_another_producer_writes_meanwhile(wire, name):
    assert write(wire, name, 0) == [Error.UNKNOWN_TOPIC_OR_PARTITION]
    create_topic(wire, name)
    assert write(wire, name, 1) == [OUT_OF_ORDER]
    write(wire, name, 0, producer_id=8)
    assert write(wire, name, 1, 2) == [RETRY, RETRY]
    assert write(wire, name, 0, 1, 2) == [STORED] * 3


def test_no_batch_overtakes_one_that_is_to_be_retried():
    errors = [
        *(Error.KAFKA_STORAGE_ERROR, Error.LEADER_NOT_AVAILABLE, Error.NOT_ENOUGH_REPLICAS),
        *(Error.NOT_LEADER_OR_FOLLOWER, OUT_OF_ORDER, Error.REQUEST_TIMED_OUT),
        *(Error.UNKNOWN_TOPIC_ID, Error.UNKNOWN_TOPIC_OR_PARTITION),
    ]
    last = 2**31 - 1
    with EmbeddedBroker() as broker, Wire(broker.bootstrap_servers) as wire:
        broker.produce("t", "of another producer")
        for number, error in enumerate(errors, 5000):
            broker.fail_next("Produce", error)
            assert write(wire, "t", last, 0, producer_id=number) == [error, RETRY]
            assert write(wire, "t", last, 0, producer_id=number) == [STORED, STORED]


def test_a_refusal_is_out_of_date_once_another_leader_has_stored_the_batch(tmp_path):
    with (
        Replicated(tmp_path, 2, {"min.insync.replicas": 1}) as cluster,
        cluster.connect(1) as first,
        cluster.connect(2) as second,
    ):
        cluster.create(replicas=[2])
        assert write(first, "t", 0) + write(second, "t", 0) == [RETRY, STORED]
        delete_topic(first, "t")
        cluster.create(replicas=[1])
        assert write(first, "t", 1, 2) == [RETRY, RETRY]
        assert write(first, "t", 1, 2) == [STORED, STORED]


def test_only_the_latest_refusals_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(refused_batches, "MAX_REFUSED_BATCHES", 2)
    with RunningNode(tmp_path) as node:
        wire = node.connect()
        for producer_id in 1, 2, 3:
            write(wire, "t", 0, producer_id=producer_id)
        create_topic(wire, "t")
        write(wire, "t", 0)
        outcomes = [write(wire, "t", 1, producer_id=each) for each in (1, 2, 3)]
    assert outcomes == [[STORED], [RETRY], [RETRY]]
