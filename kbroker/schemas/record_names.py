"""The names by which Confluent's record name strategies call a schema's records."""

import json
from base64 import b64decode
from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import Any

from kbroker.schemas.formats import parse
from kbroker.schemas.schema import SchemaSource, SchemaType

# A Protobuf record's message indexes. Other formats have none.
Indexes = tuple[int, ...]
RecordNames = dict[Indexes, frozenset[str]]


def record_names(source: SchemaSource) -> RecordNames:
    """Avro's full names, JSON Schema's title, or the full name of each Protobuf message.
    Like the functions of `operations`, a child process can run it."""
    schema = parse(source)
    if source.type is SchemaType.PROTOBUF:
        descriptors = import_module("google.protobuf.descriptor_pb2")
        serialized = b64decode(schema.formatted("serialized") or "")
        file = descriptors.FileDescriptorProto.FromString(serialized)
        return dict(_message_names(file.package, (), file.message_type))
    root = json.loads(schema.canonical())
    if source.type is SchemaType.AVRO:
        return {(): frozenset(map(_avro_name, root if isinstance(root, list) else [root]))}
    title = root.get("title") if isinstance(root, dict) else None
    return {(): frozenset([title] if isinstance(title, str) else [])}


def may_be_subject_of(topic: str, field: str, subject: str) -> bool:
    """By the topic's name, or by the topic's and the record's."""
    by_record = subject.startswith(f"{topic}-") and "-" not in subject[len(topic) + 1 :]
    return subject == f"{topic}-{field}" or (by_record and not subject.endswith(("-key", "-value")))


def _message_names(
    scope: str, outer: Indexes, messages: Iterable[Any]
) -> Iterator[tuple[Indexes, frozenset[str]]]:
    for index, message in enumerate(messages):
        name = f"{scope}.{message.name}" if scope else message.name
        yield (*outer, index), frozenset([name])
        yield from _message_names(name, (*outer, index), message.nested_type)


def _avro_name(schema: str | dict[str, Any]) -> str:
    if isinstance(schema, str):
        return schema
    name, namespace = str(schema.get("name", schema["type"])), schema.get("namespace")
    return f"{namespace}.{name}" if namespace and "." not in name else name
