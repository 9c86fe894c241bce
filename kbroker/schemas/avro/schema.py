"""An Avro schema with its references."""

from collections.abc import Sequence
from typing import Any, Self

from kbroker.schemas.avro.compatibility import conflicts
from kbroker.schemas.avro.decoder import Decoder
from kbroker.schemas.avro.encoder import encode
from kbroker.schemas.avro.field_types import types_of
from kbroker.schemas.avro.parser import Parser
from kbroker.schemas.avro.printer import print_type
from kbroker.schemas.avro.record_errors import FieldError
from kbroker.schemas.schema import InvalidRecordError, InvalidSchemaError, SchemaSource


class AvroSchema:
    """A `ParsedSchema`. `root` is a type of the `avro` library, to be read with model.py."""

    def __init__(self, source: SchemaSource, *, is_new: bool) -> None:
        parser = Parser()
        for name, text in source.references:
            try:
                parser.parse(text, is_new=False)
            except InvalidSchemaError as error:
                raise InvalidSchemaError(f"In the reference {name}: {error}") from None
        self._referenced = frozenset(parser.names)
        self.root = parser.parse(source.text, is_new=is_new)

    def canonical(self) -> str:
        return print_type(self.root, self._referenced)

    def normalized(self) -> str:
        return print_type(self.root, self._referenced, normalize=True)

    def formatted(self, format_name: str) -> str | None:
        return print_type(self.root) if format_name.lower() == "resolved" else None

    def top_level_names(self) -> set[str]:
        return {field.name for field in getattr(self.root, "fields", ())}

    def field_types(self, names: Sequence[str], message_name: str | None) -> dict[str, set[str]]:
        records = getattr(self.root, "schemas", [self.root])  # A union's branches.
        found: dict[str, set[str]] = {}
        for field in (field for each in records for field in getattr(each, "fields", ())):
            found.setdefault(field.name, set()).update(types_of(field))
        return found

    def incompatibilities(self, writer: Self, reader_name: str, writer_name: str) -> list[str]:
        found = conflicts(self.root, writer.root)
        return [conflict.message(reader_name, writer_name) for conflict in found]

    def validate(self, payload: bytes) -> None:
        self._read(payload, as_json=False)

    def decode(self, payload: bytes) -> Any:
        return self._read(payload, as_json=True)

    def encode(self, value: Any, message_name: str | None = None) -> bytes:
        if message_name is not None:
            raise InvalidRecordError("Only a Protobuf schema has messages to choose from")
        try:
            payload = encode(self.root, value)
        except FieldError as error:
            raise error.for_user() from None
        self.validate(payload)  # What passes a bound could not be read back.
        return payload

    def _read(self, payload: bytes, *, as_json: bool) -> Any:
        try:
            return Decoder(bytes(payload), as_json=as_json).read_whole(self.root)
        except FieldError as error:
            raise error.for_user() from None
