import json
from decimal import Decimal

import pytest

from kbroker.schemas.schema import InvalidRecordError
from tests.schemas.json_schema.helpers import INTEGER, NULL, NUMBER, STRING, parse

ORDER = {
    "type": "object",
    "properties": {
        "id": INTEGER,
        "note": STRING,
        "price": NUMBER | {"multipleOf": 0.01},
        "rates": {"items": {"anyOf": [NULL, NUMBER]}, "uniqueItems": True},
    },
}


def test_no_number_is_rounded_on_the_way_out_or_back():
    payload = (
        b'{"id":123456789012345678901234567890,"note":"0.10000000000000000001","price":19.99,'
        b'"rates":[0.10000000000000000001,0.1,1E+400]}'
    )
    value = json.loads(json.dumps(parse(ORDER).decode(payload), allow_nan=False))
    assert value == {
        "id": 123456789012345678901234567890,
        "note": "0.10000000000000000001",
        "price": 19.99,
        "rates": ["0.10000000000000000001", 0.1, "1E+400"],
    }
    assert parse(ORDER).encode(value) == payload


def test_encoding_takes_decimals_and_any_text():
    value = {"id": 1.0, "price": Decimal("1.10"), "note": "é\ud800"}
    assert parse(ORDER).encode(value).decode() == '{"id":1.0,"price":1.10,"note":"é\\uD800"}'


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b"", "Invalid JSON"),
        (b"{} 1", "Extra data"),
        (b'{"note":"\xff"}', "utf-8"),
        (b'{"price":NaN}', "NaN is not a JSON value"),
        (b'{"id":"a","id":1}', "'id' occurs twice"),
        (b'{"price":1e999999999}', "too large an exponent"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"id":1.0000000000000000001}', r"\$.id: 1.0000000000000000001 is not of type"),
        (b'{"id":true}', r"\$.id"),
        (b'{"price":0.015}', r"\$.price: 0.015 is not a multiple of 0.01"),
        (b'{"rates":[1,"a"]}', r"\$.rates\[1\]"),
        (b'{"rates":[1,null,1.0]}', "non-unique"),
        (b'{"id":"' + b"a" * 10_000 + b'"}', r"^\$.id: .{,300} is not of type 'integer'$"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_record_is_refused_with_its_cause(payload, cause):
    schema = parse(ORDER)
    for read in (schema.validate, schema.decode):
        with pytest.raises(InvalidRecordError, match=cause):
            read(payload)


@pytest.mark.parametrize("rate", ["0.5", float("nan"), b"bytes", {1: 2}])
def test_encoding_names_the_field_at_fault(rate):
    with pytest.raises(InvalidRecordError, match=r"\$.rates\[0\]"):
        parse(ORDER).encode({"rates": [rate]})
