"""Columns grow, and rows follow them without a changed value."""

from decimal import Decimal

import pyarrow as pa
import pytest

from kbroker.columns.evolution import MisfitError, conform, fit, merge_columns
from kbroker.columns.names import field_name

NONE = pa.schema([])


def rows(*records):
    return pa.RecordBatch.from_struct_array(pa.array(records))


def test_fields_are_added_and_widened_at_any_depth():
    old = rows({"id": 1, "items": [{"price": 2}, None]}, {"id": 2, "items": None})
    new = rows({"note": "x", "id": "7", "items": [{"size": "L", "price": 2.5}]})
    columns = merge_columns(old.schema, new.schema)
    item = pa.struct({"price": pa.float64(), "size": pa.string()})
    assert columns == pa.schema({"id": pa.int64(), "items": pa.list_(item), "note": pa.string()})
    expected = [
        {"id": 1, "items": [{"price": 2.0, "size": None}, None], "note": None},
        {"id": 2, "items": None, "note": None},
    ]
    assert conform(old, columns).to_pylist() == expected
    assert conform(pa.Table.from_batches([old, old[1:]]), columns).to_pylist() == [
        *expected,
        expected[1],
    ]
    narrow = merge_columns(old.schema, new.schema, widen=False)
    assert narrow.field("items").type.value_type["price"].type == pa.int64()


def test_kafka_stays_the_last_column():
    given = rows({"a": 1, "_kafka": {"offset": 5}})
    grown = conform(given, pa.schema({"a": pa.int64(), "b": pa.string()}))
    assert grown.schema.names == ["a", "b", "_kafka"]
    assert grown.to_pylist() == [{"a": 1, "b": None, "_kafka": {"offset": 5}}]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"a": [2**53 + 1]}, r"'a\[\]' holds an integer beyond"),
        ({"a": [-(2**63)]}, r"'a\[\]' holds an integer beyond"),
        ({"a": "1"}, "'a' holds string, and its column is list"),
        ({"b": 1}, "'b' has no column"),
    ],
)
def test_rows_that_would_change_are_refused(record, message):
    with pytest.raises(MisfitError, match=message):
        conform(rows(record), pa.schema({"a": pa.list_(pa.float64())}))


def test_each_misfit_is_found_in_a_slice():
    lists = pa.array([[2**60], [], None, [1, 2**60], [3], [2**60]])[1:5]
    fitted = fit(lists, pa.list_(pa.float64()))
    assert list(fitted.reasons) == [2]
    assert fitted.array.take([0, 1, 3]).to_pylist() == [[], None, [3.0]]
    maps = pa.array([{"a": 2**60}, None, {"b": 1}, {"c": 2**60}], pa.map_(pa.string(), pa.int64()))
    fitted = fit(maps[1:], pa.map_(pa.string(), pa.float64()))
    assert list(fitted.reasons) == [2]
    assert fitted.array[:2].to_pylist() == [None, [("b", 1.0)]]


def test_a_decimal_fits_another_scale_only_with_all_its_digits():
    given = pa.array([Decimal("1.250"), Decimal("1.255"), None], pa.decimal128(9, 3))
    fitted = fit(given, pa.decimal128(9, 2))
    assert (list(fitted.reasons), fitted.array[0].as_py()) == ([1], Decimal("1.25"))


def test_columns_that_were_named_apart_merge_by_their_fields():
    one, other = rows({"e": 1, "a b": 2}), rows({"E": 3, "e": 4, "a_b": 5})
    named = [merge_columns(NONE, each.schema) for each in (one, other)]
    assert [each.names for each in named] == [["e", "a_b"], ["E", "e_2", "a_b"]]
    columns = merge_columns(*named)
    assert list(map(field_name, columns)) == ["e", "a b", "E", "a_b"]
    assert conform(conform(other, named[1]), columns).to_pylist() == [
        {"e": 4, "a_b": None, "E_2": 3, "a_b_2": 5}
    ]
