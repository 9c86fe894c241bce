"""The JSON types in which the fields of a message are written."""

from google.protobuf.descriptor import FieldDescriptor

from kbroker.schemas.protobuf.descriptors import type_keyword

_JSON_TYPES = {"bool": "boolean", "string": "string", "bytes": "string"}
_WELL_KNOWN = {
    "google.protobuf.Duration": {"string"},
    "google.protobuf.FieldMask": {"string"},
    "google.protobuf.Timestamp": {"string"},
    "google.protobuf.ListValue": {"array"},
    "google.protobuf.Value": {"string", "number"},
}


def types_of(field: FieldDescriptor) -> set[str]:
    """An enum counts as a number, and its names are written as the strings that they are."""
    message = field.message_type
    if field.is_repeated:
        return {"absent", "object" if message and message.GetOptions().map_entry else "array"}
    if message is None:
        return {"absent", _JSON_TYPES.get(type_keyword(field.type), "number")}
    if message.file.name == "google/protobuf/wrappers.proto":
        return types_of(message.fields[0])
    return {"absent", *_WELL_KNOWN.get(message.full_name, ["object"])}
