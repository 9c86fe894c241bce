"""Reads and writes a schema's records, as JSON in Protobuf's own mapping."""

from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, FieldDescriptor, FileDescriptor
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from kbroker.schemas.protobuf.descriptors import first_unknown_field
from kbroker.schemas.protobuf.message_indexes import read_indexes, write_indexes
from kbroker.schemas.schema import InvalidRecordError

_ANY = "google.protobuf.Any"


class RecordCodec:
    def __init__(self, file: FileDescriptor, pool: DescriptorPool) -> None:
        # A file that only re-exports another stands for that file, as in Confluent's serializers.
        is_empty = not file.message_types_by_name and not file.enum_types_by_name
        if is_empty and len(file.public_dependencies) == 1:
            file = file.public_dependencies[0]
        self._package = file.package
        self._pool = pool
        self._messages = dict(_indexed((), file.message_types_by_name.values()))
        self._indexes = {message.full_name: at for at, message in self._messages.items()}

    def parse(self, payload: bytes) -> Message:
        indexes, offset = read_indexes(payload)
        if indexes not in self._messages:
            raise InvalidRecordError(f"the schema has no message at the indexes {list(indexes)}")
        return _parse(self._messages[indexes], payload[offset:])

    def decode(self, payload: bytes) -> Any:
        message = self.parse(payload)
        try:
            return json_format.MessageToDict(
                message,
                always_print_fields_with_no_presence=True,
                preserving_proto_field_name=True,
                descriptor_pool=self._pool,
            )
        except (json_format.Error, DecodeError, TypeError, ValueError) as error:
            raise InvalidRecordError(f"the record has no JSON form: {error}") from None

    def encode(self, value: Any, message_name: str | None) -> bytes:
        indexes = self._indexes_of(message_name)
        message = GetMessageClass(self._messages[indexes])()
        try:
            json_format.ParseDict(value, message, descriptor_pool=self._pool)
        except (json_format.Error, TypeError, ValueError) as error:
            raise InvalidRecordError(" ".join(str(error).split())) from None
        _require_fields(message)
        return write_indexes(indexes) + message.SerializeToString(deterministic=True)

    def _indexes_of(self, message_name: str | None) -> tuple[int, ...]:
        if message_name is None:
            if not self._messages:
                raise InvalidRecordError("the schema has no message")
            return (0,)
        for name in (message_name.removeprefix("."), f"{self._package}.{message_name}"):
            if name in self._indexes:
                return self._indexes[name]
        raise InvalidRecordError(f"the schema has no message named {message_name!r}")


def _indexed(
    prefix: tuple[int, ...], messages: Iterable[Descriptor]
) -> Iterator[tuple[tuple[int, ...], Descriptor]]:
    for index, message in enumerate(messages):
        if not message.GetOptions().map_entry:
            yield (*prefix, index), message
            yield from _indexed((*prefix, index), message.nested_types)


def _parse(descriptor: Descriptor, content: bytes) -> Message:
    message_class = GetMessageClass(descriptor)
    try:
        message = message_class.FromString(content)
    except DecodeError as error:
        raise InvalidRecordError(str(error)) from None
    _require_fields(message)
    # Comparing sizes finds unknown fields without a walk in Python.
    size = message.ByteSize()
    message.DiscardUnknownFields()
    if message.ByteSize() != size:
        raise InvalidRecordError(_unknown_field(message_class.FromString(content)))
    return message


def _require_fields(message: Message) -> None:
    if not message.IsInitialized():
        paths = message.FindInitializationErrors()  # type: ignore[attr-defined]
        missing = ", ".join(paths[:10])
        raise InvalidRecordError(f"{message.DESCRIPTOR.full_name} lacks required fields: {missing}")


def _unknown_field(root: Message) -> str:
    for message in _messages_in(root):
        descriptor = message.DESCRIPTOR
        if number := first_unknown_field(message):
            if field := descriptor.fields_by_number.get(number):
                return f"field {field.full_name} holds a value that its type does not have"
            return f"{descriptor.full_name} has no field with the number {number}"
    return f"{root.DESCRIPTOR.full_name} holds a field that the schema does not have"


def _messages_in(message: Message) -> Iterator[Message]:
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for item in _items(field, value):
                if isinstance(item, Message):
                    yield from _messages_in(item)


def _items(field: FieldDescriptor, value: Any) -> Iterable[Any]:
    """The values of a field, and the keys too if it is a map."""
    if field.message_type and field.message_type.GetOptions().map_entry:
        return [*value, *value.values()]
    return list(value) if field.is_repeated else [value]
