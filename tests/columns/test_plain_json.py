"""Plain JSON, and each way in which Arrow's reader would guess or lose its place."""

import json
import pickle

import pyarrow as pa
import pytest

from kbroker.columns.decoder import RecordDecoder
from kbroker.columns.json_columns import MAX_DEPTH, MAX_FIELDS, JsonColumns
from kbroker.columns.raw import REJECTED_SCHEMA
from tests.support.raw_records import outcomes, raw_batch

NONE = pa.schema([])
CLEAN = {"i": 1, "f": 0.5, "s": "x", "l": [1], "o": {"b": True}}
CLEAN_TEXT = json.dumps(CLEAN).encode()
BLANK = dict.fromkeys(CLEAN)


def decode(values, columns=NONE, evolve=True):
    texts = [json.dumps(each).encode() if isinstance(each, dict) else each for each in values]
    decoded = RecordDecoder(None).decode(raw_batch(texts), columns, evolve=evolve)
    decoded.rows.validate(full=True)
    assert len(decoded.rows) + len(decoded.rejected) == len(values)
    return decoded


def among_clean(*values):
    """The outcomes of these values, where Arrow meets them before Python does."""
    found = outcomes(decode([CLEAN_TEXT] * 100 + list(values) + [CLEAN_TEXT] * 100))
    assert found[:100] + found[-100:] == [CLEAN] * 200
    return found[100:-100]


def test_rows_keep_their_order_their_tombstones_and_what_kafka_knows():
    raw = raw_batch([b"-", b'{"a":1}', None, b"null", b"?"], headers={4: [("h", b"v")]})[1:]
    decoded = pickle.loads(pickle.dumps(RecordDecoder(None))).decode(raw, NONE, evolve=True)
    kafka = raw.drop_columns("value").to_pylist()
    assert decoded.rows.to_pydict() == {"a": [1, None, None], "_kafka": kafka[:3]}
    assert decoded.is_tombstone.to_pylist() == [False, True, False]
    assert decoded.rejected.schema == REJECTED_SCHEMA
    reason = "the value is not JSON: expecting value at character 0"
    assert decoded.rejected.to_pylist() == [{"_kafka": kafka[3], "value": b"?", "reason": reason}]


@pytest.mark.parametrize("values", [[], [None], [b"{}"] * 50, [None, b"{}"]])
def test_a_batch_without_a_field_has_no_column(values):
    decoded = decode(values)
    assert (decoded.rows.schema.names, len(decoded.rows)) == (["_kafka"], len(values))


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        (b'{"s":"2024-01-02 03:04:05"}', {"s": "2024-01-02 03:04:05"}),
        (b'{"i":9223372036854775807}', {"i": 2**63 - 1}),
        (b'{"f":9007199254740992}', {"f": 2.0**53}),
        (b'{"f":1e300}', {"f": 1e300}),
        (b'{"l":[null,null,1]}', {"l": [None, None, 1]}),
        (b'{"l":[],"o":{}}', {"l": [], "o": {"b": None}}),
        (b' {\r\n  "i": 2\n}\n', {"i": 2}),
        (b'\xef\xbb\xbf{"i":2}', {"i": 2}),
        (b'{"s":"\\ud83d\\ude00\\u0000"}', {"s": "\U0001f600\0"}),
    ],
)
def test_a_value_is_kept_as_it_is(text, fields):
    assert among_clean(text) == [BLANK | fields]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (b"", "not JSON"),
        (b" \n", "not JSON"),
        (b'{"i":1}{"i":2}', "not JSON: extra data"),
        (b'{"i":1}\n{"i":2}', "not JSON: extra data"),
        (b'{"i":1}}\n{"v":{"i":2}', "not JSON: extra data"),
        (b'{"i":1}} null {"v":{"i":2}', "not JSON: extra data"),
        (b'{"i":1}}\0}', "not JSON: extra data"),
        (b'{"s":"a\nb"}', "not JSON"),
        (b'{"i":01}', "not JSON"),
        (b'{"s":"\xff"}', "byte 6 is not UTF-8"),
        ('{"i":1}'.encode("utf-16"), "not UTF-8"),
        (b'{"s":"\\udc00"}', "'s' holds half of a surrogate pair"),
        (b'{"\\ud800":1}', "half of a surrogate pair"),
        (b'{"i":1,"i":2}', "'i' occurs twice"),
        (b'{"z":null,"\\u007a":2}', "'z' occurs twice"),
        (b'{"f":NaN}', "'f' holds NaN"),
        (b'{"f":-Infinity}', "'f' holds NaN, Infinity"),
        (b'{"f":1e999}', "beyond a double"),
        (b'{"f":9007199254740993}', "'f' holds an integer beyond 2^53"),
        (b'{"i":9223372036854775808}', "'i' holds an integer that does not fit 64 bits"),
        (b'{"f":18446744073709551615}', "'f' holds an integer that does not fit 64 bits"),
        (b'{"i":' + b"9" * 5000 + b"}", "does not fit 64 bits"),
        (b'{"i":"1"}', "'i' holds a string, and its column is int64"),
        (b'{"i":true}', "'i' holds a boolean"),
        (b'{"s":1}', "'s' holds an integer, and its column is string"),
        (b'{"new":1,"l":[1,"a"]}', "'l[]' holds a string"),
        (b'{"new":[1,[]],"i":{}}', "'new[]' holds an array"),
        (b'{"new":[[],1]}', "'new[]' holds an array"),
        (b'{"new":[{"k":{}},{"k":"x"}]}', "'new[].k' holds an object"),
        (b'{"o":[]}', "'o' holds an array, and its column is struct"),
        (b'{"o":{"b":0}}', "'o.b' holds an integer, and its column is bool"),
        (b'{"' + b"n" * 256 + b'":1}', "over 255 characters"),
        (b"[" * 100_000, "nested more than"),
    ],
    ids=lambda each: repr(each[:30]),
)
def test_a_value_is_rejected_and_leaves_no_trace(text, reason):
    [found] = among_clean(text)
    assert reason in found


@pytest.mark.parametrize("unclosed", [[b'{"o":', b"{}}"], [b'{"s":"', b'"}'], [b""]])
def test_a_missing_document_does_not_make_up_for_an_extra_one(unclosed):
    for double in b'{"i":2}{"i":3}', b'{"i":2}}{"v":{"i":3}':
        assert all("not JSON" in each for each in among_clean(*unclosed, double))


def test_integers_become_doubles_unless_an_earlier_one_would_be_rounded():
    large = {"n": 2**53 + 1}
    first, *_, fraction, last = outcomes(decode([{"n": 1}] * 99 + [{"n": 1.5}, large]))
    assert (repr(first), fraction, "beyond 2^53" in last) == ("{'n': 1.0}", {"n": 1.5}, True)
    found = outcomes(decode([{"n": 1}] * 99 + [large] + [{"n": 1}] * 5000 + [{"n": 1.5}]))
    assert (found[99], "a double would round" in found[-1]) == (large, True)
    assert "a double would round" in outcomes(decode([{"n": [2**53 + 1, 1.5]}]))[0]


def test_without_evolve_the_reason_is_what_the_columns_lack():
    columns = pa.schema({"a": pa.int64()})
    decoded = decode(
        [{"b": 1}, {"a": 1.5}, {"b": 1, "a": "x"}, {"a": 1, "b": None}], columns, False
    )
    assert decoded.columns == columns
    assert outcomes(decoded) == [
        "the field 'b' has no column",
        "the field 'a' holds a number with a fraction or an exponent, and its column is int64",
        "the field 'a' holds a string, and its column is int64",
        {"a": 1},
    ]


def test_a_field_gets_its_column_with_its_first_value(caplog):
    blank = {"id": 1, "never": None, "labels": [], "extra": {}}
    assert outcomes(decode([blank] * 100)) == [{"id": 1}] * 100
    assert ["'extra'" in caplog.text, "'labels'" in caplog.text] == [True, True]
    found = outcomes(decode([blank] * 100 + [{"labels": [{"k": 1}], "extra": {"x": "y"}}]))
    assert found[:100] == [{"id": 1, "labels": [], "extra": {"x": None}}] * 100


def test_text_is_not_guessed_into_a_column_that_a_schema_made():
    columns = pa.schema({"at": pa.timestamp("us"), "days": pa.list_(pa.date32())})
    texts = [{"at": None}] * 50 + [{"at": "2024-01-01"}, {"at": 5}, {"days": [None, None]}]
    *_, text, number, nulls = outcomes(decode(texts, columns))
    assert ["its column is timestamp" in each for each in (text, number)] == [True, True]
    assert nulls == {"at": None, "days": [None, None]}


@pytest.mark.parametrize("value", [5, "text", [1, None], [{"a": 1}], True])
def test_a_record_that_is_not_an_object_is_the_column_value(value):
    text = json.dumps(value).encode()
    *found, last = outcomes(decode([text] * 100 + [b' {"b":1}', text + b',"b":1']))
    assert found == [{"value": value, "b": None}] * 100 + [{"value": None, "b": 1}]
    assert "not JSON" in last


def test_each_field_has_a_column_of_its_own_that_delta_allows():
    record = {"a b": 1, "a_b": 2, "e": 3, "E": 4, "": 5, "_kafka": 6, "x.é": {"(k=1)": 7}}
    row = {"a_b_2": 1, "a_b": 2, "e": 3, "E_2": 4, "_": 5, "_kafka_2": 6, "x.é": {"_k_1_": 7}}
    first = decode([record] * 50)
    assert outcomes(first) == [row] * 50
    again = decode([record] * 50, first.columns)
    assert (outcomes(again), again.columns) == ([row] * 50, first.columns)
    assert outcomes(decode([{"a,b": 8}], first.columns)) == [dict.fromkeys(row) | {"a_b_3": 8}]


def test_fields_and_depth_are_bounded():
    known = {f"k{n}": 1 for n in range(MAX_FIELDS - 2)}
    found = outcomes(decode([{"m": known}, {"m": {"x": 1}}, {"m": {"y": 1}}, {"m": {"x": 2}}]))
    assert found[2] == f"the field 'm.y' is past the limit of {MAX_FIELDS} fields"
    assert found[3]["m"]["x"] == 2
    deepest = b'{"a":' * MAX_DEPTH + b"1" + b"}" * MAX_DEPTH
    too_deep = b'{"b":' + deepest + b"}"
    refused, kept = outcomes(decode([too_deep, deepest]))
    assert ("levels deep" in refused, kept) == (True, json.loads(deepest))


@pytest.mark.parametrize("bad", [b'{"i":', b'{"i":"x"}', b'{"i":1,,}', b'{"f":NaN}'])
def test_python_reads_only_the_neighbours_of_a_bad_record(bad, monkeypatch):
    read, admit = [], JsonColumns.admit
    monkeypatch.setattr(JsonColumns, "admit", lambda s, text: read.append(1) or admit(s, text))
    clean = json.dumps(CLEAN | {"none": None, "empty": [], "id": 2**60}).encode()
    assert len(decode(([clean] * 999 + [bad]) * 10).rejected) == 10
    assert len(read) < 500
