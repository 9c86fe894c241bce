"""A small record must not become a huge JSON text through its schema's names."""

import json
import tracemalloc

import pytest

from kbroker.columns.typed import decode_payloads
from kbroker.schemas.formats import parse
from kbroker.schemas.schema import SchemaSource, SchemaType

LONG_NAME = "n" * 50_000


def check_bound(source, small, large):
    payloads = [parse(source).encode(each, None) for each in (small, large)]
    decode_payloads(source, payloads[:1])  # Imports are not counted.
    tracemalloc.start()
    try:
        table, reasons = decode_payloads(source, payloads)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(table) == 1 and "cells of columns" in reasons[1]
    assert peak < 5_000_000


def test_a_recursive_avro_type_with_a_huge_name():
    fields = [{"name": LONG_NAME, "type": {"type": "array", "items": "Tree"}}]
    text = json.dumps({"type": "record", "name": "Tree", "fields": fields})
    leaf = {LONG_NAME: []}
    tree = {LONG_NAME: [{LONG_NAME: [leaf] * 1000}]}
    check_bound(SchemaSource(SchemaType.AVRO, text), leaf, tree)


@pytest.mark.parametrize(
    "fields",
    [f"int32 {LONG_NAME} = 1;", "".join(f"int32 f{n} = {n};" for n in range(1, 1000))],
    ids=["long", "wide"],
)
def test_a_message_in_a_protobuf_any(fields):
    text = f"""syntax = "proto3"; import "google/protobuf/any.proto";
        message Root {{ google.protobuf.Any held = 1; }}
        message Items {{ repeated Item items = 1; }}
        message Item {{ {fields} }}"""
    small, large = ({"held": {"@type": "x/Items", "items": [{}] * n}} for n in (0, 1000))
    check_bound(SchemaSource(SchemaType.PROTOBUF, text), small, large)
