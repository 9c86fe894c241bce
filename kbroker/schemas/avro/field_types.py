"""The JSON types in which the fields of a record are written."""

from avro.schema import Field, Schema, UnionSchema

from kbroker.schemas.avro.model import logical_type

_JSON_TYPES = {
    **dict.fromkeys(["int", "long", "float", "double"], "number"),
    **dict.fromkeys(["string", "enum", "bytes", "fixed"], "string"),
    **dict.fromkeys(["record", "error", "map"], "object"),
}


def types_of(field: Field) -> set[str]:
    branches = field.type.schemas if isinstance(field.type, UnionSchema) else [field.type]
    return {_json_type(each) for each in branches} | ({"absent"} if field.has_default else set())


def _json_type(node: Schema) -> str:
    logical = logical_type(node)
    if logical == "decimal":
        return "number"
    # As numbers, 20260105 and 1230 would pass for counts of days and of milliseconds.
    if logical in ("date", "time-millis", "time-micros"):
        return "string"
    return _JSON_TYPES.get(node.type, node.type)
