"""Keys and change events as Debezium and Connect's JsonConverter write them."""

import json


def compact(value):
    return json.dumps(value, separators=(",", ":")).encode()


def struct(**fields):
    """Each field is a type's name or a schema."""
    schemas = ({"type": each} if isinstance(each, str) else each for each in fields.values())
    named = [{**schema, "field": name} for name, schema in zip(fields, schemas, strict=True)]
    return {"type": "struct", "fields": named}


def enveloped(schema, payload):
    return compact({"schema": schema, "payload": payload})


def event(op, after=None, row_schema=None, **others):
    """Without a schema, as with `schemas.enable=false`."""
    payload = {"before": None, "after": after, "op": op, **others}
    if row_schema is None:
        return compact(payload)
    return enveloped(struct(before=row_schema, after=row_schema, op="string"), payload)
