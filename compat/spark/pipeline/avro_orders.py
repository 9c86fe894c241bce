"""Avro records of an order whose schema changes, written by fastavro."""

import io
import json

import fastavro


def schema_of(*names, **types):
    fields = [{"name": name, "type": types.get(name, "long")} for name in names]
    return json.dumps({"type": "record", "name": "Order", "fields": fields})


FIRST = schema_of("id", "total")
DISCOUNTED = schema_of("id", "discount", "total")
SWAPPED = schema_of("total", "id")
RENAMED = schema_of("id", "refund")


def value(schema, schema_id=None, **fields):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, json.loads(schema), fields)
    return (b"" if schema_id is None else b"\0" + schema_id.to_bytes(4)) + out.getvalue()
