"""The registry's topic on one broker: its making, its fitness, restarts and compaction."""

import asyncio
import json

import pytest
from confluent_kafka import Producer

from kbroker.extensions.registry import receipts, store
from kbroker.extensions.registry.errors import RegistryError
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.change_schemas import ChangeSchemasRequest
from kbroker.protocol.messages.create_partitions import (
    CreatePartitionsRequest,
    CreatePartitionsTopic,
)
from kbroker.protocol.messages.create_topics import CreateTopicsRequest, NewTopic, NewTopicConfig
from kbroker.protocol.messages.read_schema_log import ReadSchemaLogRequest
from kbroker.protocol.records import Record, build_batch
from kbroker.security.acls import CLUSTER_NAME, Operation, Resource
from kbroker.testing import EmbeddedBroker
from tests.support import requests
from tests.support.schema_store import Stores, deletion, record_schema, registration
from tests.support.secured import SecuredNode, allowing
from tests.support.waiting import wait_until
from tests.support.wire import Wire

OFTEN_COMPACTED = {
    "cleanup.policy": "compact",
    "message.timestamp.type": "LogAppendTime",
    "segment.ms": "1000",
    "min.cleanable.dirty.ratio": "0",
    "delete.retention.ms": "0",
}


@pytest.fixture
def broker(tmp_path):
    with EmbeddedBroker(data_dir=tmp_path) as running:
        yield running


@pytest.fixture
def stores(broker):
    return Stores(broker)


def foreign_schema(subject, version, schema_id, field_type="int"):
    key = {"keytype": "SCHEMA", "subject": subject, "version": version, "magic": 1}
    value = {"subject": subject, "version": version, "id": schema_id, "deleted": False}
    value["schema"] = record_schema(f"foreign {schema_id}", field_type)
    return Record(json.dumps(key, separators=(",", ":")).encode(), json.dumps(value).encode(), 1)


def write(broker, *records):
    with Wire(broker.bootstrap_servers) as wire:
        assert not requests.produce(wire, "_schemas", build_batch(records)).error_code


def stored_records(broker):
    with Wire(broker.bootstrap_servers) as wire:
        return requests.read_all(wire, "_schemas")


def test_only_a_change_that_writes_makes_the_topic(stores):
    topics = stores.node().image.topics
    assert stores.versions() == {}
    assert stores.submit(deletion("s")).code == 40401
    assert "_schemas" not in topics
    assert stores.register("s", "a") == 1
    assert len(topics["_schemas"].partitions) == 1
    assert topics["_schemas"].configs["cleanup.policy"] == "compact"


def test_a_lone_broker_writes_nothing_for_a_repeat_or_a_refusal(broker, stores):
    assert stores.register("s", "a") == stores.register("s", "a")
    assert stores.submit(registration("s", "b", "string")).code == 409
    assert len(stored_records(broker)) == 1


@pytest.mark.parametrize(
    ("partitions", "policy", "cause"),
    [
        (2, "compact", "it has 2 partitions"),
        (1, "delete", "set cleanup.policy=compact"),
        (1, "compact,delete", "set cleanup.policy=compact"),
    ],
)
def test_an_unfit_topic_is_refused_with_its_fault(broker, stores, partitions, policy, cause):
    broker.create_topic("_schemas", partitions, {"cleanup.policy": policy})
    refusal = stores.submit(registration("s", "a"))
    assert (refusal.code, cause in str(refusal)) == (50001, True), refusal
    with pytest.raises(RegistryError, match=cause):
        stores.versions()
    assert stored_records(broker) == []


def test_the_topic_is_an_ordinary_one_to_a_broker_without_the_registry(broker, stores):
    broker.create_topic("_schemas", 2)
    with Wire(broker.bootstrap_servers) as wire:
        grown = wire.call(CreatePartitionsRequest([CreatePartitionsTopic("_schemas", 3, None)]))
    assert not grown.results[0].error_code
    assert stores.node().image.topics["_schemas"].configs == {}


def test_a_client_of_a_broker_with_the_registry_cannot_create_an_unfit_topic():
    settings = {"schema.registry.listener": "127.0.0.1:0", "num.partitions": 3}
    with EmbeddedBroker(settings) as broker, Wire(broker.bootstrap_servers) as wire:
        (made,) = wire.call(CreateTopicsRequest([NewTopic("_schemas", 2, 1)])).topics
        assert made.error_code == Error.INVALID_PARTITIONS
        expiring = NewTopic("_schemas", 1, 1, configs=[NewTopicConfig("cleanup.policy", "delete")])
        (made,) = wire.call(CreateTopicsRequest([expiring])).topics
        assert made.error_message == "_schemas must have cleanup.policy=compact."
        Producer({"bootstrap.servers": broker.bootstrap_servers}).list_topics("_schemas", 30)
        stores = Stores(broker)
        wait_until(lambda: "_schemas" in stores.node().image.topics)
        grown = wire.call(CreatePartitionsRequest([CreatePartitionsTopic("_schemas", 3, None)]))
        assert "one partition" in grown.results[0].error_message
        assert stores.register("s", "a") == 1


def test_an_erasure_that_is_larger_than_a_batch_is_split(broker, stores):
    broker.create_topic("_schemas", 1, {"cleanup.policy": "compact", "max.message.bytes": "60000"})
    versions = list(range(1, 1201))
    for start in range(0, len(versions), 100):
        write(broker, *(foreign_schema("s", n, n) for n in versions[start : start + 100]))
    assert stores.submit(deletion("s")) == versions
    assert stores.submit(deletion("s", permanent=True)) == versions
    assert stores.of().state.subjects() == []
    assert stores.register("s", "a") == 1201


def test_a_deleted_topic_takes_the_state_with_it(broker, stores):
    stores.register("s", "a")
    stores.register("s", "b")
    with Wire(broker.bootstrap_servers) as wire:
        requests.delete_topic(wire, "_schemas")
    assert stores.of().state.subjects() == []
    broker.create_topic("_schemas", 1, {"cleanup.policy": "compact"})
    write(broker, *(foreign_schema("t", n, 10 + n) for n in (1, 2, 3)))
    assert stores.versions() == {("t", 1): 11, ("t", 2): 12, ("t", 3): 13}


def test_a_decision_is_made_again_if_another_writer_came_first(broker, stores, monkeypatch):
    stores.register("first", "a")
    writer, intruded = stores.of().writer, []
    decide = writer.decide

    async def decide_beside_intruder(*arguments):
        decision = await decide(*arguments)
        if not intruded:
            intruded.append(foreign_schema("s", 1, 2, "string"))
            await asyncio.to_thread(write, broker, *intruded)
        return decision

    monkeypatch.setattr(writer, "decide", decide_beside_intruder)
    assert stores.submit(registration("s", "b")).code == 409
    assert stores.versions() == {("first", 1): 1, ("s", 1): 2}


def test_a_schema_that_does_not_fit_in_a_batch_is_too_large(broker, stores):
    broker.create_topic("_schemas", 1, {"cleanup.policy": "compact", "max.message.bytes": 1000})
    assert stores.submit(registration("s", "x" * 1000)).code == 42209
    assert stores.register("s", "a") == 1


def test_commands_beyond_the_bound_are_refused_at_once(stores, monkeypatch):
    monkeypatch.setattr(store, "MAX_COMMANDS", 2)
    *taken, refusal = stores.at_once(*((1, registration("s", name)) for name in "abc"))
    assert sorted(each["id"] for each in taken) == [1, 2]
    assert (refusal.code, str(refusal)) == (50002, "Too many changes are waiting; try again")


def test_ids_outlive_a_restart_and_the_compaction_of_their_schemas(broker, stores):
    broker.create_topic("_schemas", 1, OFTEN_COMPACTED)
    assert [stores.register(subject, subject) for subject in ("kept", "gone")] == [1, 2]
    assert stores.submit(deletion("gone")) == stores.submit(deletion("gone", True)) == [1]

    def is_compacted():
        write(broker, Record(b'{"keytype":"NOOP","magic":0}', None))
        broker.advance_clock(60)
        return not any(b'"gone","version"' in each.key for each in stored_records(broker))

    wait_until(is_compacted)
    broker.restart()
    assert stores.versions() == {("kept", 1): 1}
    assert stores.register("new", "new") == 3


def test_a_node_that_missed_a_tombstone_loads_anew(broker, stores, monkeypatch):
    monkeypatch.setattr(store, "_FOLLOW_S", 3600)
    broker.create_topic("_schemas", 1, OFTEN_COMPACTED)
    write(broker, foreign_schema("kept", 1, 1), gone := foreign_schema("gone", 1, 2))
    assert len(stores.versions()) == 2
    write(broker, gone._replace(value=None))

    def is_compacted():
        write(broker, Record(b'{"keytype":"NOOP","magic":0}', None))
        broker.advance_clock(60)
        return all(each.key != gone.key for each in stored_records(broker))

    wait_until(is_compacted)
    assert stores.versions() == {("kept", 1): 1}


def test_a_retry_whose_receipt_may_be_forgotten_is_not_carried_out(stores, monkeypatch):
    monkeypatch.setattr(receipts, "_MAX_RECEIPTS", 1)
    stores.register("s", "a")
    topic = stores.node().image.topics["_schemas"]

    def attempt(number, doubt_from):
        command, epoch = json.dumps(deletion("s")).encode(), topic.partitions[0].leader_epoch
        request = ChangeSchemasRequest(
            topic.id, epoch, b"i" * 16, number, doubt_from, 5000, command
        )
        response = stores.run(stores.of().writer.change(request))
        return response.error_code or response.registry_code or json.loads(response.reply)

    assert attempt(0, -1) == attempt(2, 1) == [1]
    assert attempt(1, 1) == Error.REQUEST_TIMED_OUT  # It was overtaken.
    stores.register("s", "b")
    assert attempt(3, 1) == 50002
    assert stores.versions() == {("s", 2): 2}


@pytest.mark.parametrize("request_", [ReadSchemaLogRequest(), ChangeSchemasRequest()])
def test_only_a_broker_may_use_the_stores_apis(tmp_path, request_):
    with SecuredNode(tmp_path) as node:
        ann = node.new_user("ann", allowing("ann", Operation.ALL, Resource.TOPIC, "*"))
        assert ann.call(request_).error_code == Error.CLUSTER_AUTHORIZATION_FAILED
        action = allowing("peer", Operation.CLUSTER_ACTION, Resource.CLUSTER, CLUSTER_NAME)
        assert node.new_user("peer", action).call(request_).error_code == Error.UNKNOWN_TOPIC_ID
