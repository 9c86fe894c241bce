import asyncio
import json
import logging
from uuid import UUID

import pytest
from confluent_kafka import KafkaError, Producer

from kbroker.extensions.registry import settings
from kbroker.extensions.registry.errors import RegistryError
from kbroker.extensions.registry.settings import RECORD_NAME, TOPIC_RECORD_NAME
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.describe_queues import DescribeQueuesRequest
from kbroker.protocol.records import Record, build_batch
from kbroker.protocol.resources import ResourceType
from kbroker.replication import pending_append
from kbroker.schemas.framing import frame
from tests.queues.queue_broker import TAKES_LETTERS
from tests.registry.validating_broker import ValidatingBroker, value
from tests.support import requests
from tests.support.sharing import REJECT, configure
from tests.support.transactional import Refused, Transactor
from tests.support.waiting import wait_until

KEYS = {"confluent.key.schema.validation": "true"}
VALUES = {"confluent.value.schema.validation": "true"}
RECORDS = {"schema.validation.records": "true"}
STRATEGY = "confluent.value.subject.name.strategy"
ORDER = {"type": "record", "name": "shop.Order", "fields": [{"name": "n", "type": "int"}]}
# A schema, a payload that fits it and one that does not.
FORMATS = {
    "AVRO": (json.dumps(ORDER), b"\2", b"\x80"),
    "JSON": ('{"title": "shop.Order", "required": ["n"]}', b'{"n": 1}', b"{}"),
    "PROTOBUF": (
        'syntax = "proto3"; package shop; message Order { int32 n = 1; }',
        b"\0\x08\1",
        b"\0\x08",
    ),
}


@pytest.fixture
def broker(tmp_path, caplog):
    with ValidatingBroker(tmp_path) as broker:
        yield broker
    assert not [each for each in caplog.get_records("call") if each.levelno >= logging.ERROR]


@pytest.mark.parametrize("codec", [0, 1])
@pytest.mark.parametrize("validation", ["standard", "headers"])
def test_each_refused_record_is_named_with_its_cause(broker, codec, validation):
    broker.set(VALUES | {"produce.validation": validation})
    own, other = broker.register("t-value"), broker.register("other-value", '"long"')
    for _ in range(3):  # From the second on, the fast path knows the request.
        broker.write(value(own, key=b"plain"), Record(b"tombstone"), attributes=codec)
    bad = [Record(value=b"plain"), Record(value=b""), value(other), value(-7)]
    faults = broker.faults(value(own), *bad, attributes=codec)
    assert list(faults) == [1, 2, 3, 4]
    assert faults[1].startswith("The value of record 1 does not begin with a schema id.")
    assert faults[3] == (
        f"The value of record 3 has schema id {other}, "
        "which is not registered under subject 't-value'."
    )
    for each in bad:
        assert list(broker.faults(value(own), each, attributes=codec)) == [1]


def test_keys_guids_and_id_headers(broker):
    broker.set(KEYS | VALUES | RECORDS)
    key_id, value_id = broker.register("t-key", '"string"'), broker.register("t-value")
    guid = b"\1" + UUID(broker.store.state.latest("t-value").guid).bytes

    def named(key_header, value_header, value=b"\2"):
        headers = [(b"__key_schema_id", key_header), (b"__value_schema_id", value_header)]
        return Record(b"\2a", value, headers=headers)

    key = frame(key_id, b"")
    broker.write(Record(key + b"\0", guid + b"\2"), value(value_id), named(key, guid))
    faults = broker.faults(
        value(value_id, key=frame(value_id, b"\2")),
        Record(value=b"\1" * 18),
        named(key, b"junk", frame(value_id, b"\2")),
    )
    assert "The key of record 0" in faults[0]
    assert "01010101-0101" in faults[1]
    assert "no schema id in its header __value_schema_id" in faults[2]


def test_ordinary_batches_stay_in_runs_until_their_subject_is_deleted(broker, monkeypatch):
    broker.set(VALUES)
    broker.write(record := value(broker.register("t-value")))
    with monkeypatch.context() as patch:
        patch.delattr(pending_append, "validate")
        broker.write(record, record)
    for is_permanent in False, True:
        broker.write(record)
        broker.submit(operation="delete_subject", subject="t-value", permanent=is_permanent)
    assert list(broker.faults(record)) == [0]


@pytest.mark.parametrize("schema_type", FORMATS)
def test_records_must_decode_only_where_the_topic_says_so(broker, schema_type):
    schema, good, bad = FORMATS[schema_type]
    schema_id = broker.register("t-value", schema, schema_type)
    records = [value(schema_id, bad if n in (1, 1100) else good) for n in range(1200)]
    broker.set(VALUES)
    broker.write(*records[:2])
    broker.set(dict.fromkeys(VALUES) | RECORDS)
    faults = broker.faults(*records)
    assert list(faults) == [1, 1100]
    assert faults[1].startswith(f"The value of record 1 does not decode by schema {schema_id}: ")
    broker.write(records[0], Record(b"tombstone"))


def test_a_refusal_escapes_the_text_of_the_record(broker):
    broker.set(RECORDS)
    schema_id = broker.register("t-value", '{"additionalProperties": {"type": "null"}}', "JSON")
    fault = broker.faults(value(schema_id, rb'{"a\n\u001b": 1}'))[0]
    assert r"a\n\x1b" in fault and fault.isprintable()


@pytest.mark.parametrize("schema_type", FORMATS)
def test_record_name_strategies(broker, schema_type):
    schema = FORMATS[schema_type][0]
    record = value(broker.register("t-value", schema, schema_type), FORMATS[schema_type][1])
    for strategy, subject in (RECORD_NAME, "shop.Order"), (TOPIC_RECORD_NAME, "t-shop.Order"):
        broker.set(VALUES | {STRATEGY: strategy})
        assert repr(subject) in broker.faults(record)[0]
        broker.register(subject, schema, schema_type)
        broker.write(record)


def test_a_protobuf_record_is_named_by_its_own_message(broker):
    schema = 'syntax = "proto3"; package p; message A { message Inner {} } message B {}'
    broker.set(VALUES | {STRATEGY: RECORD_NAME})
    schema_id = broker.register("p.B", schema, "PROTOBUF")
    a, b, inner, absent, cut_off = (
        value(schema_id, indexes) for indexes in (b"\0", b"\2\2", b"\4\0\0", b"\2\4", b"\4")
    )
    in_header = Record(value=b"", headers=[(b"__value_schema_id", b.value)])
    for _ in range(3):  # From the second on, the fast path knows the request.
        broker.write(b, in_header)
    faults = broker.faults(b, a, inner, absent, cut_off)
    assert list(faults) == [1, 2, 3, 4]
    assert "subject 'p.A'" in faults[1] and "subject 'p.A.Inner'" in faults[2]
    assert "has no message" in faults[3] and "has no message" in faults[4]
    broker.register("p.A", schema, "PROTOBUF")
    broker.write(a, b)


def test_a_context_has_its_own_subjects(broker):
    broker.set(VALUES | {"confluent.schema.validation.context.name": ".dev"})
    assert "':.dev:t-value'" in broker.faults(value(broker.register("t-value")))[0]
    broker.write(value(broker.register(":.dev:t-value")))


def test_settings_that_cannot_hold_are_refused(broker, monkeypatch):
    def refusal(values, topic="t"):
        outcome = configure(broker.wire, topic, values, ResourceType.TOPIC)
        assert outcome.error_code == Error.INVALID_CONFIG
        return outcome.error_message

    broker.register("t-value")
    assert "cannot be validated" in refusal(VALUES, "_schemas")
    assert "TopicNameStrategy" in refusal({STRATEGY: "com.example.Own"})
    monkeypatch.setattr(settings, "find_spec", lambda name: None)
    assert "kbroker[registry]" in refusal(RECORDS)
    broker.set(VALUES)


def test_a_flood_of_unknown_ids_takes_one_catch_up_and_has_a_bounded_answer(broker, monkeypatch):
    broker.set(VALUES)
    store, calls = broker.store, []
    catch_up = store.catch_up
    monkeypatch.setattr(store, "catch_up", lambda: calls.append(1) or catch_up())
    assert list(broker.faults(*map(value, range(5000)))) == list(range(1000))
    assert len(calls) == 1


def sequenced(broker, record, sequence):
    stamped = record._replace(timestamp=broker.now_ms)
    batch = build_batch([stamped], producer_id=7, producer_epoch=0, base_sequence=sequence)
    return requests.produce_request("t", batch)


def error_of(response):
    return Error(response.responses[0].partition_responses[0].error_code)


@pytest.mark.parametrize("fails", [False, True])
def test_no_batch_overtakes_one_that_waits_for_the_registry(broker, monkeypatch, fails):
    broker.set(VALUES)
    broker.write(known := value(broker.register("t-value")))
    store, wire, gate = broker.store, broker.node.connect(), asyncio.Event()

    async def lagging():
        await gate.wait()
        if fails:
            raise RegistryError(50004, "it has no leader")

    late = value(2)
    pipelined = [sequenced(broker, late, 0), sequenced(broker, known, 1)]
    with monkeypatch.context() as patch:
        catch_up, waits = store.catch_up, []

        def catch_up_unless_producing():
            is_producing = asyncio.current_task().get_coro().__name__ == "_resume"
            return waits.append(1) or lagging() if is_producing else catch_up()

        patch.setattr(store, "catch_up", catch_up_unless_producing)
        for request in pipelined:
            wire.send(request, requests.PRODUCE_VERSION)
        wait_until(lambda: waits)
        assert broker.register("t-value", '"long"') == 2
        broker.node.on_loop(gate.set)
        errors = [error_of(wire.receive()) for _ in pipelined]
    if fails:
        assert errors == [Error.NOT_ENOUGH_REPLICAS, Error.NOT_LEADER_OR_FOLLOWER]
        errors = [error_of(wire.call(each, requests.PRODUCE_VERSION)) for each in pipelined]
    assert errors == [Error.NONE] * 2
    assert [each.value for each in broker.read("t")] == [known.value, late.value, known.value]


def test_a_transaction_is_held_to_the_schemas(broker):
    broker.set(RECORDS)
    good, producer = frame(broker.register("t-value"), b"\2"), Transactor(broker)
    producer.write(good)
    with pytest.raises(Refused, match="INVALID_RECORD"):
        producer.write(good[:-1])
    producer.commit()
    assert [each.value for each in broker.read("t", 1)] == [good]


def test_librdkafka_is_told_of_a_refusal_and_goes_on(broker):
    broker.set(VALUES)
    good, reports = frame(broker.register("t-value"), b"\2"), []
    producer = Producer({"bootstrap.servers": broker.node.address, "log_level": 0})
    for each in b"plain", good:
        producer.produce(
            "t", each, timestamp=broker.now_ms, on_delivery=lambda e, _: reports.append(e)
        )
        producer.flush(30)
    assert [each and each.code() for each in reports] == [KafkaError.INVALID_RECORD, None]


def test_a_delay_topic_refuses_what_the_end_of_its_chain_would_and_loses_nothing(broker):
    broker.create("later", {"delay.target.topic": "t"})
    broker.create("latest", {"delay.target.topic": "later"})
    due = [(b"deliver-after-ms", b"1000")]
    broker.write(Record(value=b"from before", headers=due), topic="later")
    broker.set(RECORDS)
    good = value(broker.register("t-value"), headers=due)
    for topic in "later", "latest":
        assert list(broker.faults(good, value(1, b"", headers=due), topic=topic)) == [1]
    broker.write(good, topic="later")

    def problems():
        return [each.problem for each in broker.wire.call(DescribeQueuesRequest()).delays]

    broker.until(lambda: "schema id" in str(problems()))
    assert not broker.read("t")
    broker.set(dict.fromkeys(RECORDS))
    broker.until(lambda: broker.read("t"))
    assert [each.value for each in broker.read("t", 2)] == [b"from before", good.value]


def test_a_dead_letter_that_its_topic_refuses_waits(broker, caplog):
    broker.create("dlq.t", TAKES_LETTERS | VALUES)
    copy = "errors.deadletterqueue.copy.record.enable"
    broker.configure({"errors.deadletterqueue.topic.name": "dlq.t", copy: "true"})
    broker.write(record := value(broker.register("t-value")))
    worker = broker.worker()
    wait_until(worker.take)
    worker.settle((0, 0, REJECT))
    broker.until(lambda: "not registered under subject 'dlq.t-value'" in caplog.text)
    assert not broker.read("dlq.t")
    broker.register("dlq.t-value")
    assert [each.value for each in broker.until(lambda: broker.read("dlq.t"))] == [record.value]
