import json

import pytest

from kbroker.pipeline.json_losses import NOT_JSON, loss_finder


def struct_of(**types):
    return {"type": "struct", "fields": [{"name": n, "type": t} for n, t in types.items()]}


def find(kind, text):
    return loss_finder(json.dumps(struct_of(n=kind)))(b'{"n": %s}' % text.encode())


LIST = {"type": "array", "elementType": struct_of(m="double")}
MAP = {"type": "map", "valueType": "double"}


@pytest.mark.parametrize(
    ("kind", "kept", "changed"),
    [
        ("double", "9007199254740992", "9007199254740993"),
        ("double", "0.10000000000000001", "0.1000000000000000001"),
        ("double", "1.7e308", "1e309"),
        ("double", "0.000", "1e-400"),
        ("float", "0.1", "16777217"),
        ("float", "1.50000000000", "1e39"),
        ("byte", "127", "200"),
        ("decimal(9,2)", "1.500", "1.505"),
        ("decimal(9,2)", "1e2", "1e-9"),
        ("decimal(9,2)", '"1.5"', '"1,5"'),
        ("string", '"1.50"', "1.50"),
        ("string", "null", "true"),
        ("string", r'"\ud83d\ude00"', r'"\ud83d"'),
        ("string", '{"a": [1.5]}', '{"a": [0.1000000000000000001]}'),
        ("date", '"2024-03-01T00:00:00"', '"2024-03-01T23:00:00"'),
        ("date", '"2024-03-01"', '"2024"'),
        ("timestamp", '"2024-03-01T10:00:00.123456000+01:00"', '"2024-03-01T10:00:00.123456789Z"'),
        ("timestamp", '"2024-03-01 10:00:00 UTC"', '"10:00:00"'),
        ("timestamp", "1700000000", "1700000000000"),
        ("timestamp_ntz", '"2024-03-01T10:00:00"', '"2024-03-01T10:00:00+01:00"'),
        (LIST, '[null, {"m": 1}]', '[{"m": 1, "m": 2}]'),
        (MAP, '{"a": 1, "b": 2}', '{"a": 1, "a": 2}'),
        (MAP, '{"a": null}', '{"a": 9007199254740993}'),
    ],
)
def test_a_value_that_spark_would_change_is_named(kind, kept, changed):
    assert find(kind, kept) == (None, None)
    assert find(kind, changed)[0].startswith("the field 'n")


@pytest.mark.parametrize("value", [b"{}{}", b"{} x", b'{"n": "\xff"}', b"{'n': 1}", b"[" * 10**5])
def test_only_one_whole_json_text_passes(value):
    assert loss_finder(json.dumps(struct_of(n="string")))(value) == (NOT_JSON, None)


def test_a_field_outside_the_schema_is_named_at_any_depth_unless_it_is_null():
    assert find(LIST, '[{"m": 1, "empty": null, "M": 2}]') == (None, "'M'")
