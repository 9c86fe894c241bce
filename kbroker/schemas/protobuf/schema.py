from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

from kbroker.schemas.protobuf.compatibility import Side, differences
from kbroker.schemas.protobuf.descriptors import link
from kbroker.schemas.protobuf.field_types import types_of
from kbroker.schemas.protobuf.printer import print_file
from kbroker.schemas.protobuf.records import RecordCodec
from kbroker.schemas.protobuf.serialized import is_serialized, serialize, serialized_to_text
from kbroker.schemas.protobuf.text_parser import parse_text
from kbroker.schemas.schema import InvalidSchemaError, SchemaSource


class ProtobufSchema:
    """A `ParsedSchema` from .proto text or from a base64 FileDescriptorProto."""

    def __init__(self, source: SchemaSource, *, is_new: bool) -> None:
        if not source.text.strip():
            raise InvalidSchemaError("the schema is empty")
        references: dict[str, str] = {}
        for name, text in source.references:
            references[name] = _as_text(text, references)
        self._references = references
        self._is_descriptor = is_serialized(source.text)
        self._file = parse_text(_as_text(source.text, references), references)
        self._pool = link([*self._file.imports, self._file.descriptor])
        self._linked = self._pool.FindFileByName(self._file.descriptor.name)

    def canonical(self) -> str:
        return print_file(self._file, self._pool)

    def normalized(self) -> str:
        """Clients that send a descriptor count map entries in their message indexes. Java's, which
        sends text, skips them when it normalizes."""
        return print_file(
            self._file, self._pool, normalize=True, skip_map_entries=not self._is_descriptor
        )

    def without_custom_options(self) -> str | None:
        if not self._is_descriptor:
            return None
        text = print_file(self._file, self._pool, ignore_custom_options=True)
        return None if text == self.canonical() else serialize(parse_text(text, self._references))

    def top_level_names(self) -> set[str]:
        return {field.name for each in self._file.descriptor.message_type for field in each.field}

    def field_types(self, names: Sequence[str], message_name: str | None) -> dict[str, set[str]]:
        fields = self.codec.message_named(message_name).fields
        return {name: types_of(each) for each in fields for name in (each.json_name, each.name)}

    def formatted(self, format_name: str) -> str | None:
        match format_name.lower():
            case "serialized":
                return serialize(self._file)
            case "ignore_extensions":
                return print_file(self._file, self._pool, ignore_extensions=True)
        return None

    def incompatibilities(self, writer: Self, reader_name: str, writer_name: str) -> list[str]:
        found = differences(self._side, writer._side)
        return [difference.message(reader_name, writer_name) for difference in found]

    def validate(self, payload: bytes) -> None:
        self.codec.parse(payload)

    def decode(self, payload: bytes) -> Any:
        return self.codec.decode(payload)

    def encode(self, value: Any, message_name: str | None = None) -> bytes:
        return self.codec.encode(value, message_name)

    @cached_property
    def _side(self) -> Side:
        return Side(self._file, self._linked)

    @cached_property
    def codec(self) -> RecordCodec:
        return RecordCodec(self._linked, self._pool)


def _as_text(text: str, references: dict[str, str]) -> str:
    """A descriptor goes through text too, so that protoc checks both forms alike."""
    return serialized_to_text(text, references) if is_serialized(text) else text
