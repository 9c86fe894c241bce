"""Reads and writes a schema's records, as JSON in Protobuf's own mapping."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast

from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, FieldDescriptor, FileDescriptor
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError, EncodeError, Message
from google.protobuf.message_factory import GetMessageClass

from kbroker.schemas.protobuf.any_payloads import ANY, AnyTypes, unwrapped, wrapped
from kbroker.schemas.protobuf.descriptors import first_unknown_field
from kbroker.schemas.protobuf.json_check import check_message
from kbroker.schemas.protobuf.message_indexes import read_indexes, write_indexes
from kbroker.schemas.schema import InvalidRecordError

MAX_ANY_DEPTH = 16


class RecordCodec:
    def __init__(self, file: FileDescriptor, pool: DescriptorPool) -> None:
        # A file that only re-exports another stands for that file, as in Confluent's serializers.
        is_empty = not file.message_types_by_name and not file.enum_types_by_name
        if is_empty and len(file.public_dependencies) == 1:
            file = file.public_dependencies[0]
        self._package = file.package
        self._pool = pool
        self._any_types = AnyTypes(pool)
        self._messages = dict(_indexed((), file.message_types_by_name.values()))
        self._indexes = {message.full_name: at for at, message in self._messages.items()}

    def parse(self, payload: bytes) -> Message:
        indexes, offset = read_indexes(payload)
        return parse_message(self.message_at(indexes), payload[offset:])

    def message_at(self, indexes: tuple[int, ...]) -> Descriptor:
        if indexes not in self._messages:
            raise InvalidRecordError(f"the schema has no message at the indexes {list(indexes)}")
        return self._messages[indexes]

    def decode(self, payload: bytes) -> Any:
        return self.to_json(self.parse(payload))

    def to_json(self, message: Message) -> Any:
        """For a message that `parse` gave, or a part of one. It changes each `Any` in it."""
        self._check_contents(message, wrapped)
        try:
            return json_format.MessageToDict(
                message,
                always_print_fields_with_no_presence=True,
                preserving_proto_field_name=True,
                descriptor_pool=cast(DescriptorPool, self._any_types),
            )
        except (json_format.Error, DecodeError, TypeError, ValueError) as error:
            raise InvalidRecordError(f"the record has no JSON form: {error}") from None

    def encode(self, value: Any, message_name: str | None) -> bytes:
        indexes = self._indexes_of(message_name)
        message = GetMessageClass(self._messages[indexes])()
        try:
            check_message(self._messages[indexes], value, message.DESCRIPTOR.name, self._pool)
            json_format.ParseDict(
                value, message, descriptor_pool=cast(DescriptorPool, self._any_types)
            )
        except RecursionError:
            raise InvalidRecordError("the value is nested too deeply") from None
        except (json_format.Error, EncodeError, OverflowError, TypeError, ValueError) as error:
            raise InvalidRecordError(" ".join(str(error).split())) from None
        _require_fields(message)
        self._check_contents(message, unwrapped)
        return write_indexes(indexes) + message.SerializeToString(deterministic=True)

    def message_named(self, message_name: str | None) -> Descriptor:
        return self._messages[self._indexes_of(message_name)]

    def unpacked(self, message: Any) -> Message | None:
        """What an `Any` holds, if the schema has its type. Raises `InvalidRecordError`."""
        descriptor = self._any_types.find(message.type_url)
        return parse_message(descriptor, message.value) if descriptor else None

    def _check_contents(
        self, root: Message, convert_opaque: Callable[[bytes], bytes], depth: int = 0
    ) -> None:
        """Checks what the library's parser passes over: proto2 strings and each `Any`'s payload.
        A payload whose type the schema lacks is converted in place."""
        message: Any
        for message in messages_in(root):
            for field, value in message.ListFields():
                if any(isinstance(text, bytes) for text in _strings(field, value)):
                    raise InvalidRecordError(f"field {field.full_name} is not UTF-8")
            if message.DESCRIPTOR.full_name != ANY or not message.ListFields():
                continue
            if depth == MAX_ANY_DEPTH:
                raise InvalidRecordError(f"more than {MAX_ANY_DEPTH} Any messages hold each other")
            if (inner := self.unpacked(message)) is not None:
                self._check_contents(inner, convert_opaque, depth + 1)
                message.value = inner.SerializeToString(deterministic=True)
            else:
                message.value = convert_opaque(message.value)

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


def parse_message(descriptor: Descriptor, content: bytes) -> Message:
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


def _require_fields(root: Message) -> None:
    """The library's own search for them, which a failing `SerializeToString` also makes, can crash
    the process if the message has a map of strings."""
    if root.IsInitialized():
        return
    for message in messages_in(root):
        descriptor = message.DESCRIPTOR
        required = [field.name for field in descriptor.fields if field.is_required]
        if missing := ", ".join([name for name in required if not message.HasField(name)][:10]):
            raise InvalidRecordError(f"{descriptor.full_name} lacks required fields: {missing}")
    raise InvalidRecordError(f"{root.DESCRIPTOR.full_name} lacks required fields")


def _unknown_field(root: Message) -> str:
    for message in messages_in(root):
        descriptor = message.DESCRIPTOR
        if number := first_unknown_field(message):
            if field := descriptor.fields_by_number.get(number):
                return f"field {field.full_name} holds a value that its type does not have"
            return f"{descriptor.full_name} has no field with the number {number}"
    return f"{root.DESCRIPTOR.full_name} holds a field that the schema does not have"


def messages_in(message: Message) -> Iterator[Message]:
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for item in _items(field, value):
                if isinstance(item, Message):
                    yield from messages_in(item)


def _strings(field: FieldDescriptor, value: Any) -> Iterator[Any]:
    if field.type == FieldDescriptor.TYPE_STRING:
        yield from _items(field, value)
    elif field.message_type and field.message_type.GetOptions().map_entry:
        key_field, value_field = field.message_type.fields
        if key_field.type == FieldDescriptor.TYPE_STRING:
            yield from value
        if value_field.type == FieldDescriptor.TYPE_STRING:
            yield from value.values()


def _items(field: FieldDescriptor, value: Any) -> Iterable[Any]:
    if field.message_type and field.message_type.GetOptions().map_entry:
        return list(value.values())
    return list(value) if field.is_repeated else [value]
