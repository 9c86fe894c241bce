"""The columns that a JSON Schema declares, and those that it leaves to its records."""

import json
from datetime import date, datetime
from decimal import Decimal
from random import Random

import pyarrow as pa
import pytest
from jsonschema import Draft202012Validator

from kbroker.columns.typed import decode_payloads
from kbroker.schemas import workers
from kbroker.schemas.schema import InvalidSchemaError, SchemaSource, SchemaType
from tests.schemas.json_schema.helpers import DRAFT_2020, INTEGER, NULL, NUMBER, STRING
from tests.schemas.json_schema.test_json_schema_soundness import random_document, random_schema

INT, DOUBLE, TEXT = pa.int64(), pa.float64(), pa.string()
CONNECT_DECIMAL = {
    "title": "org.apache.kafka.connect.data.Decimal",
    "connect.type": "bytes",
    "connect.parameters": {"scale": "2"},
}


def an_object(**properties):
    return {"type": "object", "properties": properties}


def decoded(schema, *texts, columns=(), evolve=True):
    source = SchemaSource(SchemaType.JSON, json.dumps(schema))
    payloads = [text.encode() for text in texts]
    table, reasons = decode_payloads(source, payloads, pa.schema(columns), evolve=evolve)
    table.validate(full=True)
    return table, reasons


@pytest.mark.parametrize(
    ("schema", "text", "column_type", "value"),
    [
        (NUMBER, "1", DOUBLE, 1.0),
        (NUMBER, "0.10000000000000001", DOUBLE, 0.1),
        (INTEGER, "1.0", INT, 1),
        (INTEGER, "9.007199254740993e15", INT, 2**53 + 1),
        ({"type": ["null", "number"]}, "null", DOUBLE, None),
        ({"oneOf": [NULL, STRING]}, "null", TEXT, None),
        ({"anyOf": [INTEGER, NUMBER]}, "1", DOUBLE, 1.0),
        ({"allOf": [INTEGER, NUMBER]}, "1", INT, 1),
        ({"$ref": "#/definitions/price"}, "1", DOUBLE, 1.0),
        ({"enum": [1, 2.5]}, "1", DOUBLE, 1.0),
        (NUMBER | {"enum": [1, 2]}, "1", DOUBLE, 1.0),
        (STRING | {"format": "date-time"}, '"2024-01-01T00:00:00Z"', TEXT, "2024-01-01T00:00:00Z"),
        ({"type": "array", "items": NUMBER}, "[]", pa.list_(DOUBLE), []),
        ({"type": "array", "items": INTEGER}, "[1, 2.0]", pa.list_(INT), [1, 2]),
        (an_object(a=NUMBER), "{}", pa.struct([("a", DOUBLE)]), {"a": None}),
        (INTEGER | {"title": "io.debezium.time.Date"}, "1", pa.date32(), date(1970, 1, 2)),
        (
            {"type": "array", "items": INTEGER | {"title": "io.debezium.time.MicroTimestamp"}},
            "[1]",
            pa.list_(pa.timestamp("us")),
            [datetime(1970, 1, 1, microsecond=1)],
        ),
        (STRING | CONNECT_DECIMAL, '"BQ=="', pa.decimal128(38, 2), Decimal("0.05")),
        (NUMBER | CONNECT_DECIMAL, f"{10**30}.1", pa.decimal128(38, 2), Decimal(f"{10**30}.10")),
        (STRING | {"connect.type": "bytes"}, '"/w=="', pa.binary(), b"\xff"),
    ],
)
def test_the_schema_gives_the_type_and_not_the_first_value(schema, text, column_type, value):
    whole = an_object(x=schema) | {"definitions": {"price": NUMBER}}
    table, reasons = decoded(whole, f'{{"x": {text}}}', "{}")
    assert (table.schema, reasons) == (pa.schema([("x", column_type)]), {})
    assert table["x"].to_pylist() == [value, None]


def test_what_the_schema_leaves_open_follows_plain_json():
    schema = an_object(id=INTEGER, inner=an_object(a=NUMBER), free={}, next={"$ref": "#"})
    record = {"id": 1, "inner": {"a": 2, "b": "x"}, "free": [1], "more": 0.5, "next": {"id": 3}}
    table, reasons = decoded(schema, json.dumps(record))
    assert (table.to_pylist(), reasons) == ([record], {})


def test_an_open_property_is_judged_by_the_known_columns():
    texts = '{"more": "a"}', '{"more": 1}', '{"more": 1.5}', '{"new": 1}'
    table, reasons = decoded(an_object(), *texts, columns=[("more", INT)], evolve=False)
    assert (table.to_pylist(), sorted(reasons)) == ([{"more": 1}], [0, 2, 3])


def test_the_kinds_of_event_in_a_union_share_their_columns():
    paid = an_object(kind={"const": "paid"}, total=NUMBER) | {"required": ["kind"]}
    sent = an_object(kind={"const": "sent"}, parcels=INTEGER) | {"required": ["kind"]}
    table, _ = decoded({"oneOf": [paid, sent]}, '{"kind": "paid", "total": 1}')
    assert table.schema == pa.schema([("kind", TEXT), ("total", DOUBLE), ("parcels", INT)])


def test_a_type_that_is_no_object_is_the_column_value():
    table, reasons = decoded(INTEGER, "1", "2.0", '"a"')
    assert (table.schema, table["value"].to_pylist()) == (pa.schema([("value", INT)]), [1, 2])
    assert reasons == {2: "$: 'a' is not of type 'integer'"}


@pytest.mark.parametrize(
    ("member", "reason"),
    [
        ('"id": "a"', "$.id: 'a' is not of type 'integer'"),
        ('"id": 1, "id": 1', "the key 'id' occurs twice"),
        ('"id": 1e9999', "Field 'id': the integer does not fit 64 bits"),
        (f'"id": {2**63}', "'id' holds an integer that does not fit 64 bits"),
        (f'"prices": [{2**53 + 1}]', "'prices[]' holds an integer beyond 2^53"),
        ('"prices": [1, 0.12345678901234567890]', "Field 'prices[1]': a column of doubles would"),
        ('"prices": [1e-400]', "would round 1E-400"),
        ('"prices": [1e400]', "would round 1E+400"),
        ('"fee": 0.001', "Field 'fee': the decimal has more than 2 digits after the point"),
        ('"fee": 1e9999', "Field 'fee': the decimal has more than 38 digits"),
        ('"deep": ' + "[" * 5000, "nested too deeply"),
    ],
    ids=lambda each: each[:30],
)
def test_a_record_is_rejected_alone_with_its_reason(member, reason):
    prices = {"type": "array", "items": NUMBER}
    schema = an_object(id=INTEGER, prices=prices, fee=NUMBER | CONNECT_DECIMAL)
    table, reasons = decoded(schema, '{"id": 1}', f"{{{member}}}", '{"id": 2}')
    assert table["id"].to_pylist() == [1, 2]
    assert list(reasons) == [1] and reason in reasons[1]


def test_a_record_that_takes_too_long_to_validate_is_rejected_alone(monkeypatch):
    monkeypatch.setattr(workers, "MAX_CPU_S", 0.2)
    texts = [json.dumps({"code": code}) for code in ("a", "a" * 60 + "!", "b", "aa")]
    table, reasons = decoded(an_object(code=STRING | {"pattern": "^(a+)+$"}), *texts)
    assert table["code"].to_pylist() == ["a", "aa"]
    assert reasons[1] == "validating it takes too much time or memory"
    assert reasons[2].startswith("$.code: 'b' does not match")


def test_a_known_column_of_nanoseconds_holds_those_of_its_timestamp_alone():
    schema = an_object(at=INTEGER | {"title": "io.debezium.time.NanoTimestamp"})
    known = [("at", pa.timestamp("us")), ("at nanos", INT)]
    table, reasons = decoded(schema, '{"at": 1007}', '{"at nanos": 1}', columns=known)
    assert table.to_pylist() == [{"at": datetime(1970, 1, 1, microsecond=1), "at nanos": 7}]
    assert list(reasons) == [1]


def test_a_schema_whose_fields_double_with_each_type_is_refused():
    refs = [{"$ref": f"#/definitions/t{n}"} for n in range(31)]
    types = {f"t{n}": an_object(a=refs[n + 1], b=refs[n + 1]) for n in range(30)}
    with pytest.raises(InvalidSchemaError, match="more than 10000 fields"):
        decoded(refs[0] | {"definitions": types | {"t30": INTEGER}}, "{}")


def without_blanks(value):
    if isinstance(value, dict):
        members = {name: without_blanks(each) for name, each in value.items()}
        return {name: each for name, each in members.items() if each is not None} or None
    if isinstance(value, list):
        items = list(map(without_blanks, value))
        return None if items.count(None) == len(items) else items
    return value


def test_a_row_is_the_record_and_the_verdict_is_that_of_the_stock_validator():
    verdicts = []
    for seed in range(400):
        random = Random(seed)
        schema = random_schema(random, 2) | DRAFT_2020
        stock = Draft202012Validator(schema)
        for document in (random_document(random) for _ in range(6)):
            table, reasons = decoded(schema, json.dumps(document))
            verdicts.append(stock.is_valid(document))
            assert verdicts[-1] != reasons.get(0, "").startswith("$"), (schema, document)
            if not reasons:
                row = document if isinstance(document, dict) else {"value": document}
                assert without_blanks(table.to_pylist()) == without_blanks([row]), schema
    assert 500 < sum(verdicts) < 1900
