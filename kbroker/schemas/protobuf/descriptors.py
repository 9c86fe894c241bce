"""Walks over a file's descriptor, and the pool that links it to its imports."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
)
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from kbroker.schemas.schema import InvalidSchemaError


class ProtoFile(NamedTuple):
    descriptor: FileDescriptorProto
    # Every direct and indirect import, each after its own.
    imports: list[FileDescriptorProto]
    # Confluent's canonical text keeps type names as they were written. This holds those written
    # without a leading dot, by `TypeUse.key`.
    relative_names: dict[str, str]


class TypeUse(NamedTuple):
    """A place where a file names a type."""

    key: str
    path: tuple[int, ...]
    full_name: str


def qualified(scope: str, name: str) -> str:
    return f"{scope}.{name}" if scope else name


def messages_of(
    file: FileDescriptorProto,
) -> Iterator[tuple[str, tuple[int, ...], DescriptorProto]]:
    """Every message with its full name and its path in `SourceCodeInfo`."""
    pending: list[tuple[str, tuple[int, ...], DescriptorProto]] = [
        (qualified(file.package, message.name), (file.MESSAGE_TYPE_FIELD_NUMBER, index), message)
        for index, message in enumerate(file.message_type)
    ]
    while pending:
        name, path, message = pending.pop()
        yield name, path, message
        pending += [
            (f"{name}.{nested.name}", (*path, message.NESTED_TYPE_FIELD_NUMBER, index), nested)
            for index, nested in enumerate(message.nested_type)
        ]


def fields_of(
    file: FileDescriptorProto,
) -> Iterator[tuple[str, tuple[int, ...], FieldDescriptorProto]]:
    """Every field and extension with its full name and its path in `SourceCodeInfo`."""
    for index, field in enumerate(file.extension):
        yield qualified(file.package, field.name), (file.EXTENSION_FIELD_NUMBER, index), field
    for name, path, message in messages_of(file):
        for index, field in enumerate(message.field):
            yield f"{name}.{field.name}", (*path, message.FIELD_FIELD_NUMBER, index), field
        for index, field in enumerate(message.extension):
            yield f"{name}.{field.name}", (*path, message.EXTENSION_FIELD_NUMBER, index), field


def type_uses(file: FileDescriptorProto) -> Iterator[TypeUse]:
    for name, path, field in fields_of(file):
        if field.type_name:
            yield TypeUse(name, (*path, field.TYPE_NAME_FIELD_NUMBER), field.type_name)
        if field.extendee:
            yield TypeUse(f"{name}/extendee", (*path, field.EXTENDEE_FIELD_NUMBER), field.extendee)
    for service_index, service in enumerate(file.service):
        for index, method in enumerate(service.method):
            name = qualified(file.package, f"{service.name}.{method.name}")
            path = (file.SERVICE_FIELD_NUMBER, service_index, service.METHOD_FIELD_NUMBER, index)
            input_path = (*path, method.INPUT_TYPE_FIELD_NUMBER)
            output_path = (*path, method.OUTPUT_TYPE_FIELD_NUMBER)
            yield TypeUse(f"{name}/input", input_path, method.input_type)
            yield TypeUse(f"{name}/output", output_path, method.output_type)


def type_keyword(field_type: int) -> str:
    types = FieldDescriptorProto.Type
    return types.Name(types.ValueType(field_type)).removeprefix("TYPE_").lower()


def default_json_name(field_name: str) -> str:
    return re.sub(r"_+(.?)", lambda match: match[1].upper(), field_name)


def map_entry_name(field_name: str) -> str:
    return default_json_name(f"_{field_name}") + "Entry"


def first_unknown_field(message: Message) -> int | None:
    """The number of a field that the message holds and its type does not declare."""
    unknown = UnknownFieldSet(message)
    return int(unknown[0].field_number) if len(unknown) else None


def link(files: Iterable[FileDescriptorProto]) -> DescriptorPool:
    pool = DescriptorPool()
    try:
        for file in files:
            pool.AddSerializedFile(file.SerializeToString())
    except TypeError as error:
        raise InvalidSchemaError(str(error).rpartition("descriptor pool: ")[2]) from None
    return pool
