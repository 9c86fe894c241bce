"""Timeouts, ids that expire, epochs that run out, and topics that go."""

from dataclasses import replace
from unittest.mock import patch

import pytest

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest, TopicToDelete
from kbroker.transactions.metadata import ProducerIdAndEpoch
from kbroker.transactions.transitions import LAST_EPOCH
from tests.support.compacted_topic import CompactedTopic
from tests.support.requests import create_topic
from tests.support.transactional import (
    SETTINGS,
    TIMEOUT_MS,
    Refused,
    Transactor,
    committed_values,
    last_stable_offset,
    stable_commit,
)
from tests.support.waiting import wait_until

EXPIRY_MS = 10_000
EXPIRING = {
    "transactional.id.expiration.ms": str(EXPIRY_MS),
    "transaction.remove.expired.transaction.cleanup.interval.ms": str(EXPIRY_MS),
    "producer.id.expiration.ms": str(EXPIRY_MS),
    "producer.id.expiration.check.interval.ms": str(EXPIRY_MS),
}
both_flows = pytest.mark.parametrize("v2", [False, True])


@pytest.fixture
def topic(tmp_path):
    configs = {"cleanup.policy": "delete"}
    with CompactedTopic(tmp_path, configs, settings=SETTINGS | EXPIRING) as topic:
        yield topic


def delete(topic, name):
    response = topic.wire.call(DeleteTopicsRequest([TopicToDelete(name)]))
    assert response.responses[0].error_code == Error.NONE


def at_last_epoch(topic, v2):
    producer = Transactor(topic, v2=v2)
    shard = topic.node.node.transactions.shard_of(producer.name)
    producer.epoch = LAST_EPOCH
    txn = replace(
        shard.transactions[producer.name], producer=ProducerIdAndEpoch(producer.id, LAST_EPOCH)
    )
    topic.node.on_loop(shard.store, producer.name, txn)
    return producer


@both_flows
def test_a_timeout_counts_from_the_first_write_and_across_a_restart(topic, v2):
    producer = Transactor(topic, v2=v2)
    producer.write(b"late")
    topic.advance(TIMEOUT_MS // 2)
    producer.send_offset(5)
    topic.cut_power()
    topic.advance(TIMEOUT_MS // 2 - 1)
    assert (producer.state(), last_stable_offset(topic.wire)) == ("Ongoing", 0)
    topic.advance(1)
    wait_until(lambda: producer.state() == "CompleteAbort")
    for attempt in (lambda: producer.write(b"later"), producer.commit):
        with pytest.raises(Refused):
            attempt()
    assert last_stable_offset(topic.wire) == 2
    assert (committed_values(topic.wire), stable_commit(topic.wire)) == ([], -1)


def test_an_idle_id_is_forgotten_and_an_open_one_is_not(topic):
    idle, busy = Transactor(topic, "idle"), Transactor(topic, "busy")
    idle.write(b"a")
    idle.commit()
    busy.write(b"b")
    topic.advance(EXPIRY_MS)
    wait_until(lambda: idle.state() is None)
    wait_until(lambda: list(topic.partition.log.producers.by_id) == [busy.id])
    topic.cut_power()
    assert (idle.state(), busy.state(), last_stable_offset(topic.wire)) == (None, "Ongoing", 2)
    with pytest.raises(Refused, match="INVALID_PRODUCER_ID_MAPPING"):
        idle.write(b"c")
    assert Transactor(topic, "idle").id not in (idle.id, busy.id)
    busy.commit()
    assert committed_values(topic.wire) == [b"a", b"b"]


def test_a_first_batch_that_was_sent_again_does_not_block_its_producer_after_a_pause(tmp_path):
    settings = SETTINGS | {key: value for key, value in EXPIRING.items() if "producer" in key}
    with CompactedTopic(tmp_path, {"cleanup.policy": "delete"}, settings=settings) as topic:
        producer = Transactor(topic)
        with patch.object(producer, "add"), pytest.raises(Refused):
            producer.write(b"a")
        producer.write(b"a")
        producer.commit()
        topic.advance(EXPIRY_MS)
        wait_until(lambda: not topic.partition.log.producers.by_id)
        producer.write(b"b")
        producer.commit()
        assert committed_values(topic.wire) == [b"a", b"b"]


def test_the_last_epoch_commits_and_hands_over_to_a_new_id(topic):
    producer = at_last_epoch(topic, v2=True)
    old_id = producer.id
    producer.write(b"last")
    first_answer = topic.wire.call(*producer.end_request(True))
    topic.cut_power()
    producer.commit()  # As if that answer had been lost.
    assert (producer.id, producer.epoch) == (first_answer.producer_id, 0)
    assert producer.id != old_id
    producer.write(b"first")
    producer.commit()
    assert committed_values(topic.wire) == [b"last", b"first"]


@both_flows
@pytest.mark.parametrize("times_out", [False, True])
def test_the_last_epoch_can_still_be_fenced(topic, v2, times_out):
    producer = at_last_epoch(topic, v2)
    producer.write(b"fenced")
    if times_out:
        topic.advance(TIMEOUT_MS)
        wait_until(lambda: last_stable_offset(topic.wire) == 2)
    successor = Transactor(topic, v2=v2)
    assert (successor.id != producer.id, successor.epoch) == (True, 0)
    topic.restart()
    with pytest.raises(Refused):
        producer.write(b"zombie")
    successor.write(b"a")
    successor.commit()
    assert committed_values(topic.wire) == [b"a"]


@both_flows
@pytest.mark.parametrize("is_recreated", [False, True])
def test_a_transaction_ends_though_one_of_its_topics_is_deleted(topic, v2, is_recreated):
    create_topic(topic.wire, "gone")
    producer = Transactor(topic, v2=v2)
    producer.write(b"kept")
    producer.write(b"gone", topic="gone")
    producer.send_offset(5, topic="gone")
    delete(topic, "gone")
    if is_recreated:
        create_topic(topic.wire, "gone")
    producer.commit()
    for restart in (lambda: None, topic.cut_power):
        restart()
        assert (producer.state(), committed_values(topic.wire)) == ("CompleteCommit", [b"kept"])
        assert stable_commit(topic.wire, topic="gone") == -1
        assert not is_recreated or committed_values(topic.wire, "gone") == []


def test_deleting_the_state_aborts_what_is_open(topic):
    Transactor(topic).write(b"open")
    delete(topic, "__transaction_state")
    wait_until(lambda: last_stable_offset(topic.wire) == 2)
    producer = Transactor(topic)
    producer.write(b"a")
    producer.commit()
    assert committed_values(topic.wire) == [b"a"]
