"""`consume`, `find` and `produce` with a schema registry, judged by the stock serializers."""

import json
import socket
import struct
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.rpc.error_details_pb2 import RetryInfo
from google.type.money_pb2 import Money

from tests.support.schema_records import ORDER, InProcess, Stock, avro_record

JSON_ORDER = json.dumps(
    {
        "title": "Order",
        "type": "object",
        "properties": {"id": {"type": "integer"}, "item": {"type": "string"}},
        "required": ["id"],
    }
)
TEA = {"id": 2**62 + 1, "item": "thé"}
IN_HEADER = {"schema.id.serializer": header_schema_id_serializer}
# The value for the serializer, its JSON, and JSON that does not fit with the field at fault.
VALUES = {
    "avro": (TEA, TEA, {"id": 1, "item": 5}, "item"),
    "json": (TEA, TEA, {"id": 1, "item": 5}, "item"),
    "protobuf": (Money(nanos=7), {"nanos": 7}, {"nanos": "many"}, "nanos"),
}


@pytest.fixture
def stock(kafka_broker):
    return Stock(kafka_broker)


@pytest.fixture
def run(kafka_broker, capsys, tmp_path, monkeypatch):
    monkeypatch.setenv("KBROKER_SCHEMA_REGISTRY", kafka_broker.schema_registry_url)
    return InProcess(capsys, tmp_path, "--bootstrap", kafka_broker.bootstrap_servers)


def serializer(stock, form, conf=None):
    if form == "protobuf":
        return ProtobufSerializer(Money, stock.registry, conf)
    if form == "json":
        return JSONSerializer(JSON_ORDER, stock.registry, conf=conf)
    return stock.avro(ORDER, **(conf or {}))


def deserializer(stock, form):
    if form == "protobuf":
        return ProtobufDeserializer(Money)
    if form == "json":
        return JSONDeserializer(JSON_ORDER, schema_registry_client=stock.registry)
    return AvroDeserializer(stock.registry)


def lines(*values):
    return "".join(f"{json.dumps(each)}\n" for each in values)


def stored(broker, topic):
    return [(each.key, each.value, each.headers) for each in broker.read(topic)]


@pytest.mark.parametrize("conf", [None, IN_HEADER], ids=["prefix", "header"])
@pytest.mark.parametrize("form", VALUES)
def test_stock_records_are_decoded_found_and_copied(kafka_broker, stock, run, form, conf):
    value, shown, _, _ = VALUES[form]
    write = serializer(stock, form, conf)
    stock.write("t", (value, value), key_by=write, value_by=serializer(stock, form, conf))
    stock.write("t", (b"plain", b"text"), (b"gone", None))

    [record, plain, gone], released = (
        run.json("consume", "t"),
        run.json("consume", "t", "--no-schema-registry"),
    )
    assert record["key_decoded"] == record["value_decoded"]
    assert record["value_decoded"].items() >= shown.items()
    assert ("value_schema_guid" if conf else "value_schema_id") in record
    assert record.items() > released[0].items() and [plain, gone] == released[1:]

    first, *rest = run("consume", "t").splitlines()
    assert json.loads(first) == record["value_decoded"] and rest == ["text", "null"]
    assert run("consume", "t", "--long").split("\t")[2] == first
    reordered = json.dumps(dict(reversed(shown.items())))
    assert run.json("find", "t", "--key", reordered) == [record]
    assert run.json("find", "t", "--key", "plain") == [plain]

    run("produce", "copy", "--format", "records", stdin=run("consume", "t", "--json"))
    assert stored(kafka_broker, "copy") == stored(kafka_broker, "t")


@pytest.mark.parametrize("form", VALUES)
def test_produce_writes_what_stock_clients_read_and_names_a_misfit(kafka_broker, stock, run, form):
    value, shown, misfit, field = VALUES[form]
    context = SerializationContext("t", "value")
    serializer(stock, form)(value, context)
    error = run.error("produce", "t", stdin=lines(shown) + "\n" + lines(misfit, shown))
    assert "line 3: the value does not fit version 1 of subject 't-value'" in error
    assert field in error and error.endswith("Written so far: 1")
    [record] = kafka_broker.read("t")
    assert deserializer(stock, form)(record.value, context) == value


def test_produce_picks_the_subject_version_and_message(kafka_broker, stock, run):
    context = SerializationContext("retries", "value")
    wanted = RetryInfo(retry_delay={"seconds": 3})
    written = ProtobufSerializer(RetryInfo, stock.registry)(wanted, context)
    flags = "--subject", "retries-value", "--message", "google.rpc.RetryInfo"
    run("produce", "t", *flags, stdin=lines({"retry_delay": "3s"}))
    assert kafka_broker.read("t")[0].value == written

    first = stock.register("orders", ORDER)
    note = {"type": "string", "default": "none"}
    stock.register("orders", avro_record("Order", id="long", item="string", note=note))
    run("produce", "u", "--subject", "orders", "--schema-version", 1, stdin=lines(TEA))
    run("produce", "u", "--subject", "orders", stdin=lines(TEA))
    old, new = run.json("consume", "u")
    assert (old["value_schema_id"], new["value_decoded"]) == (first, TEA | {"note": "none"})
    assert "not Protobuf" in run.error(
        "produce", "u", "--subject", "orders", "--message", "Order", stdin="", code=2
    )


def test_keys_are_encoded_by_their_subject(stock, run):
    stock.register("t-key", '["long", "string"]')
    stock.register("t-value", ORDER)
    run("produce", "t", "--key-field", "item", stdin=lines({"id": 1, "item": "12"}))
    run("produce", "t", "--key-separator", "=", stdin=f"12={lines(TEA)}ann={lines(TEA)}")
    assert [each["key_decoded"] for each in run.json("consume", "t")] == ["12", 12, "ann"]
    assert [each["offset"] for each in run.json("find", "t", "--key", "ann")] == [2]


def test_a_decimal_keeps_every_digit(kafka_broker, stock, run):
    price = {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}
    stock.register("t-value", avro_record("Sale", price=price))
    sale = '{"price": 12345678901234567890.12}'
    run("produce", "t", stdin=sale)
    run("produce", "t", "--format", "records", stdin=f'{{"value": {sale}}}')
    read, context = AvroDeserializer(stock.registry), SerializationContext("t", "value")
    prices = [read(each.value, context)["price"] for each in kafka_broker.read("t", 2)]
    assert prices == [Decimal("12345678901234567890.12")] * 2


def test_nothing_is_written_unencoded_in_silence(kafka_broker, stock, run):
    code, _, note = run.run("produce", "t", stdin="hello\n")
    assert code == 0 and "no subject 't-value', so values are written as they are" in note
    error = run.error("produce", "t", "--schema-registry", stock.url, stdin="hello\n")
    assert "no subject 't-value'" in error
    assert "no subject 'x'" in run.error("produce", "t", "--subject", "x", stdin="1\n")
    assert "is empty" in run.error("produce", "t", "--schema-registry", "", stdin="1\n", code=2)
    stock.register("t-value", ORDER)
    assert "line 1: it is not JSON" in run.error("produce", "t", stdin="hello\n")
    run("produce", "t", "--no-schema-registry", stdin="bye\n")
    _, _, note = run.run("produce", "t", "--format", "records", stdin=lines({"value": "as is"}))
    assert "copied as it is" in note
    assert [each.value for each in kafka_broker.read("t")] == [b"hello", b"bye", b"as is"]


def test_a_copy_with_a_subject_is_encoded_anew(stock, run):
    stock.write("t", (None, TEA), value_by=stock.avro(ORDER, **IN_HEADER))
    stock.write("t", (None, json.dumps(TEA)), (b"gone", None))
    schema_id = stock.register("as-json", JSON_ORDER, "JSON")
    copy = "produce", "copy", "--format", "records", "--subject", "as-json"
    run(*copy, stdin=run("consume", "t", "--json"))
    *encoded, gone = run.json("consume", "copy")
    assert [(r["value_schema_id"], r["value_decoded"]) for r in encoded] == [(schema_id, TEA)] * 2
    assert gone["value"] is None


def test_integers_that_look_framed_are_shown_raw(stock, run):
    assert stock.register("t-value", '"string"') == 1
    lookalike = b"\0\0\0\0\x01\x04hi"  # The integer 17,066,089, and also "hi" under schema 1.
    keys = struct.pack(">i", 7), struct.pack(">q", 7), struct.pack(">q", 2**40), lookalike
    stock.write("t", *((key, lookalike) for key in keys))
    stock.write("counts", (None, lookalike))
    records = run.json("consume", "t")
    assert [each for each in records if "key_decoded" in each] == []
    assert [each["value_decoded"] for each in records] == ["hi"] * 4
    assert ["key_decode_error" in each for each in records] == [False, False, True, True]
    assert "2 keys could not be decoded" in run.run("find", "t", "--decoded-key", "hi")[2]
    code, shown, note = run.run("consume", "counts")
    assert (code, shown) == (0, "\\x00\\x00\\x00\\x00\\x01\\x04hi\n")
    assert "the value at 0:0 is shown as bytes" in note and "--trust-schema-ids" in note
    assert run("consume", "counts", "--trust-schema-ids") == '"hi"\n'
    [found] = run.json("find", "t", "--decoded-key", "hi", "--trust-schema-ids")
    assert (found["offset"], found["key_decoded"]) == (3, "hi")


def test_a_bad_record_fails_alone(stock, run):
    slow = {"type": "string", "pattern": "^(a+)+$"}
    nulls = stock.register("nulls", '{"type": "array", "items": "null"}')
    text = stock.register("t-value", json.dumps(slow), "JSON")
    values = [
        struct.pack(">bi", 0, text) + b'"' + b"a" * 64 + b'!"',
        struct.pack(">bi", 0, text) + b'"aa"',
        struct.pack(">bi", 0, text) + b"[" * 100_000,
        struct.pack(">bi", 0, nulls) + b"\xfe" + b"\xff" * 7 + b"\x01\0",
        struct.pack(">bi", 0, 99) + b"unknown",
    ]
    stock.write("t", *((None, each) for each in values))
    _, good, *bad = run.json("consume", "t")
    assert good["value_decoded"] == "aa"
    assert all("value_decoded" not in each and each["value_decode_error"] for each in bad)
    assert bad[-1]["value_decode_error"] == "the registry has no schema 99"


def test_references_and_contexts(stock, run):
    stock.register("other", '"int"')  # The default context has the same ids for other schemas.
    stock.register("other-too", '"long"')
    url = f"{stock.url}/contexts/.shop"
    registry = SchemaRegistryClient({"url": url})
    registry.register_schema("order", Schema(ORDER, "AVRO"))
    basket = Schema(
        avro_record("Basket", first="Order"), "AVRO", [SchemaReference("Order", "order", 1)]
    )
    stock.write("t", (None, {"first": TEA}), value_by=AvroSerializer(registry, basket))
    run("produce", "t", "--subject", ":.shop:t-value", stdin=lines({"first": TEA}))
    run("produce", "t", "--schema-registry", url, stdin=lines({"first": TEA}))
    for given in url, stock.url:
        records = run.json("consume", "t", "--schema-registry", given)
        assert [each.get("value_decoded") for each in records] == [{"first": TEA}] * 3


def test_an_unreachable_registry_is_an_error_and_the_group_keeps_its_place(
    kafka_broker, stock, run
):
    stock.write("t", (None, TEA), value_by=stock.avro(ORDER))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}"
        flags = "--schema-registry", f"http://ann:s3cret@{place}"
        for command in ("consume", "t", "--group", "g"), ("find", "t"), ("produce", "t"):
            error = run.error(*command, *flags, stdin="1" if "produce" in command else None)
            assert f"cannot reach the schema registry at http://{place} (" in error
            assert "s3cret" not in error
    assert "check the URL" in run.error("consume", "t", "--schema-registry", f"{stock.url}/wrong")
    assert json.loads(run("consume", "t", "--group", "g")) == TEA


def test_a_search_by_decoded_key_goes_on_from_its_cursor(kafka_broker, stock, run):
    kafka_broker.create_topic("t", partitions=3)
    write = stock.avro('"string"')
    stock.write("t", *((f"k{n % 4}", b"%d" % n) for n in range(40)), key_by=write)
    for bound in ("--limit", 3), ("--scan", 7):
        values, cursor = [], ()
        while True:
            _, found, note = run.run("find", "t", "--decoded-key", "k1", "--json", *bound, *cursor)
            values += [int(json.loads(line)["value"]) for line in found.splitlines()]
            if "--cursor" not in note:
                break
            cursor = "--cursor", note.split()[-1]
        assert values == list(range(1, 40, 4))
