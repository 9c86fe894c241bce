"""Schemas that are huge, deep, circular or slow are refused while Kafka's requests are answered."""

import json

import pytest

from kbroker.extensions.registry.errors import RegistryError
from kbroker.protocol.errors import Error
from kbroker.protocol.records import build_batch
from kbroker.schemas import worker_pool, workers
from tests.registry.validating_broker import ValidatingBroker, value
from tests.support import requests
from tests.support.waiting import wait_until

RECORDS = {"schema.validation.records": "true"}
PROTO = 'syntax = "proto3";'
DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/definitions/d{n + 1}"}] * 2} for n in range(50)}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with ValidatingBroker(tmp_path_factory.mktemp("data")) as broker:
        broker.set(RECORDS)
        yield broker


@pytest.mark.parametrize(
    ("schema_type", "schema", "cause"),
    [
        ("AVRO", json.dumps({"type": "int", "doc": "x" * 2**20}), "too large"),
        ("AVRO", '{"type": "array", "items": ' * 5000 + '"int"' + "}" * 5000, "too deep"),
        ("JSON", '{"not": ' * 5000 + "{}" + "}" * 5000, "too deep"),
        ("JSON", '{"$ref": "#"}', "back to itself"),
        ("PROTOBUF", PROTO + "message M {" * 5000 + "}" * 5000, "recursion limit"),
    ],
    ids=["huge", "deep-avro", "deep-json", "circular", "deep-protobuf"],
)
def test_a_schema_beyond_a_bound_is_refused_with_the_cause(broker, schema_type, schema, cause):
    with pytest.raises(RegistryError, match=cause) as refusal:
        broker.register("costly", schema, schema_type)
    assert refusal.value.status == 422


@pytest.mark.parametrize(
    ("schema_type", "schema"),
    [
        (
            "AVRO",
            json.dumps([{"type": "fixed", "name": f"f{n}", "size": 1} for n in range(20_000)]),
        ),
        ("PROTOBUF", PROTO + "".join(f"message M{n} {{ int32 a = 1; }}" for n in range(20_000))),
    ],
    ids=["avro", "protobuf"],
)
def test_a_schema_that_is_slow_to_parse_is_refused(broker, monkeypatch, schema_type, schema):
    monkeypatch.setattr(workers, "MAX_CPU_S", 0.05)
    with pytest.raises(RegistryError, match="takes too long"):
        broker.register("costly", schema, schema_type)


@pytest.mark.parametrize(
    ("schema", "payload"),
    [
        ({"pattern": "^(a+)+$"}, b'"%b!"' % (b"a" * 60)),
        ({"$ref": "#/definitions/d0", "definitions": DOUBLING | {"d50": {}}}, b"1"),
    ],
    ids=["regex", "references"],
)
def test_everything_else_goes_on_while_a_record_takes_for_ever(
    broker, monkeypatch, schema, payload
):
    broker.submit(operation="set_config", subject="t-value", config={"compatibility": "NONE"})
    slow = value(broker.register("t-value", json.dumps(schema), "JSON"), payload)
    good, wire = value(broker.register("t-value")), broker.node.connect()
    request = requests.produce_request("t", build_batch([slow._replace(timestamp=broker.now_ms)]))
    monkeypatch.setattr(worker_pool, "POOL", pool := worker_pool.WorkerPool())
    monkeypatch.setattr(workers, "MAX_CPU_S", 1000)  # So only the test ends it.
    wire.send(request, requests.PRODUCE_VERSION)
    wait_until(lambda: pool.running.total())
    broker.write(good)
    assert broker.read("t")[-1].value == good.value
    broker.register(f"other-{len(payload)}", '"string"')
    assert pool.running.total() == 1

    def error():
        entry = wire.receive().responses[0].partition_responses[0]
        return Error(entry.error_code), entry.error_message

    wait_until(lambda: pool.kill_children() or not pool.running.total())
    assert error()[0] == Error.NOT_ENOUGH_REPLICAS
    monkeypatch.setattr(workers, "MAX_CPU_S", 0.1)
    wire.send(request, requests.PRODUCE_VERSION)
    code, message = error()
    assert code == Error.INVALID_RECORD
    assert "value of record 0 cannot be checked" in message and "takes too long" in message
    assert "values of records 0 to 1 cannot be checked" in broker.attempt(slow, slow).error_message
