"""What the three formats have in common. This module imports none of their libraries."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any, NamedTuple, Protocol, Self


class SchemaType(StrEnum):
    AVRO = "AVRO"
    JSON = "JSON"
    PROTOBUF = "PROTOBUF"


class InvalidSchemaError(ValueError):
    """A schema does not parse, or passes a bound."""


class TooCostlyError(InvalidSchemaError):
    """A worker reached its bound on CPU time, memory or depth."""


class WorkersBusyError(Exception):
    """No worker could take the call. A later try may succeed."""


class InvalidRecordError(ValueError):
    """Bytes do not decode under a schema, or a value does not fit it."""


class SchemaSource(NamedTuple):
    """A schema's text with all that it refers to, so that parsing it looks nothing up."""

    type: SchemaType
    text: str
    # The name and text of every direct and indirect reference, each after those that it needs.
    references: tuple[tuple[str, str], ...] = ()


class ParsedSchema(Protocol):
    """A payload follows a record's schema id. In Protobuf it starts with the message indexes."""

    def __init__(self, source: SchemaSource, *, is_new: bool) -> None:
        """Raises `InvalidSchemaError`. Only a new schema gets the checks that another registry may
        have skipped, such as those of default values."""

    def canonical(self) -> str:
        """The text that the registry stores and serves. Parsing it gives the same text again."""

    def normalized(self) -> str:
        """The text that is stored under `normalize=true`."""

    def formatted(self, format_name: str) -> str | None:
        """The text that `format=` asks for, or None if this type has no such format."""

    def top_level_names(self) -> set[str]:
        """The names of the outermost fields, which `confluent:reserved` may forbid."""

    def field_types(self, names: Sequence[str], message_name: str | None) -> dict[str, set[str]]:
        """The JSON types that `encode` takes for these outermost fields, with "absent" for one that
        may be left out. A name that the schema lacks may be missing."""

    def incompatibilities(self, writer: Self, reader_name: str, writer_name: str) -> list[str]:
        """Why this schema cannot read what `writer` wrote. The messages call the two schemas by the
        given names, which are "new" and "old"."""

    def validate(self, payload: bytes) -> None:
        """Raises `InvalidRecordError` unless the whole payload is one value of this schema."""

    def decode(self, payload: bytes) -> Any:
        """The payload as values that `json.dumps` writes as strict JSON, with nothing rounded.
        Raises `InvalidRecordError`."""

    def encode(self, value: Any, message_name: str | None = None) -> bytes:
        """The inverse of `decode`. Raises `InvalidRecordError`, which names the field. A Protobuf
        schema uses its first message unless another is named."""
