"""A schema as a base64 FileDescriptorProto, the form that Python, Go and Node clients use."""

import base64
import re
from collections.abc import Mapping

from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError

from kbroker.schemas.protobuf.descriptors import (
    ProtoFile,
    fields_of,
    first_unknown_field,
    link,
    type_uses,
)
from kbroker.schemas.protobuf.option_printer import quoted
from kbroker.schemas.protobuf.printer import print_file
from kbroker.schemas.protobuf.text_parser import parse_text
from kbroker.schemas.schema import InvalidSchemaError

_BASE64 = re.compile(r"[A-Za-z0-9+/]+={0,2}")
# Starts a comment that carries a relative name, so that the served descriptor finds its schema.
_RELATIVE_NAME = "written as "


def is_serialized(text: str) -> bool:
    """No .proto text matches, since every statement has a semicolon or a brace."""
    return _BASE64.fullmatch(text.strip()) is not None


def serialize(file: ProtoFile) -> str:
    descriptor = FileDescriptorProto()
    descriptor.CopyFrom(file.descriptor)
    if file.relative_names:
        comments = [f"{_RELATIVE_NAME}{name} {key}" for key, name in file.relative_names.items()]
        descriptor.source_code_info.location.add(
            span=[0, 0, 0], leading_detached_comments=sorted(comments)
        )
    return base64.b64encode(descriptor.SerializeToString()).decode()


def serialized_to_text(encoded: str, references: Mapping[str, str]) -> str:
    try:
        descriptor = FileDescriptorProto.FromString(base64.b64decode(encoded.strip() + "=="))
    except (ValueError, DecodeError):
        raise InvalidSchemaError(
            "the schema is neither .proto text nor a base64 FileDescriptorProto"
        ) from None
    if first_unknown_field(descriptor):
        raise InvalidSchemaError("the base64 text has fields that no FileDescriptorProto has")
    imports: list[FileDescriptorProto] = []
    descriptor.name = "default"
    if names := [*descriptor.dependency, *descriptor.option_dependency]:
        importer = parse_text("".join(f"import {quoted(name)};\n" for name in names), references)
        imports, descriptor.name = importer.imports, importer.descriptor.name
    pool = link([*imports, descriptor])
    # Confluent's own descriptors hold relative names, which the pool has now resolved.
    written = {use.key: use.full_name for use in type_uses(descriptor)}
    for name, _, field in fields_of(descriptor):
        if not field.type_name and not field.HasField("type"):
            raise InvalidSchemaError(f"field {name} has no type")
        if field.type_name and not field.extendee:
            message_name, _, field_name = name.rpartition(".")
            resolved = pool.FindMessageTypeByName(message_name).fields_by_name[field_name]
            if named_type := resolved.message_type or resolved.enum_type:
                field.type_name = f".{named_type.full_name}"
    relative_names = {key: name for key, name in written.items() if not name.startswith(".")}
    for place in descriptor.source_code_info.location:
        for comment in place.leading_detached_comments:
            name, _, key = str(comment).removeprefix(_RELATIVE_NAME).partition(" ")
            if written.get(key, "").endswith(f".{name}"):
                relative_names[key] = name
    return print_file(ProtoFile(descriptor, imports, relative_names), pool)
