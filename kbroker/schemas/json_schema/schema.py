"""A parsed JSON Schema. A record of one is a JSON document in UTF-8."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

from jsonschema import ValidationError
from jsonschema.exceptions import best_match

from kbroker.schemas.json_schema import values
from kbroker.schemas.json_schema.bundle import Bundle
from kbroker.schemas.json_schema.comparison import differences
from kbroker.schemas.json_schema.differences import message
from kbroker.schemas.json_schema.documents import Documents
from kbroker.schemas.json_schema.field_types import types_of
from kbroker.schemas.json_schema.quick_check import quick_check
from kbroker.schemas.json_schema.validation import validator_of
from kbroker.schemas.schema import InvalidRecordError, InvalidSchemaError, SchemaSource

_MAX_MESSAGE_LENGTH = 300


class JsonSchema:
    def __init__(self, source: SchemaSource, *, is_new: bool) -> None:
        del is_new  # A stored schema needs every check, or it could not validate a record.
        try:
            self._contents = _read(source.text, "the schema")
            self._canonical = values.write(self._contents)
            references = [
                (name, _read(text, f"the reference {name!r}")) for name, text in source.references
            ]
            self.bundle = Bundle(Documents(self._contents, references))
        except RecursionError:
            raise InvalidSchemaError("The JSON Schema is nested too deeply") from None
        except InvalidSchemaError:
            raise
        except ValueError as error:
            raise InvalidSchemaError(f"Invalid URI in the JSON Schema: {error}") from None
        self._validator = validator_of(self.bundle)
        self._is_valid = quick_check(self.bundle, self._validator)

    def canonical(self) -> str:
        return self._canonical

    def normalized(self) -> str:
        return values.write(self._contents, sort_keys=True)

    def formatted(self, format_name: str) -> str | None:
        return None

    def top_level_names(self) -> set[str]:
        properties = self._contents.get("properties") if isinstance(self._contents, dict) else None
        return set(properties or ())

    def field_types(self, names: Sequence[str], message_name: str | None) -> dict[str, set[str]]:
        return {name: types_of(self._validator, name) for name in names}

    def incompatibilities(self, writer: Self, reader_name: str, writer_name: str) -> list[str]:
        found = differences(writer.bundle, self.bundle)
        return [message(difference, reader_name, writer_name) for difference in found]

    def validate(self, payload: bytes) -> None:
        self.read(payload)

    def read(self, payload: bytes) -> Any:
        """The valid document. A number with a point or an exponent is a `Decimal`."""
        try:
            document = values.read_record(payload.decode())
            if not self._is_valid(document):
                self._check(document)
        except (RecursionError, ValueError):
            with _record_errors():  # Entering it for every record would double their cost.
                raise
        return document

    def decode(self, payload: bytes) -> Any:
        document = self.read(payload)
        with _record_errors():
            return values.without_decimals(document)

    def encode(self, value: Any, message_name: str | None = None) -> bytes:
        with _record_errors():
            text = values.write(value)
            holder = [values.read_record(text)]
            if errors := list(self._validator.iter_errors(holder[0])):
                _restore_long_decimals(holder, errors)
                self._check(holder[0])
                text = values.write(holder[0])
            return text.encode()

    def _check(self, document: Any) -> None:
        if error := best_match(self._validator.iter_errors(document)):
            cause = error.message
            if len(cause) > _MAX_MESSAGE_LENGTH:
                # A message starts with the value and ends with the cause.
                half = _MAX_MESSAGE_LENGTH // 2
                cause = f"{cause[:half]} ... {cause[-half:]}"
            raise InvalidRecordError(f"{error.json_path[:_MAX_MESSAGE_LENGTH]}: {cause}")


def _read(text: str, description: str) -> Any:
    try:
        return values.read_schema(text)
    except ValueError as error:
        raise InvalidSchemaError(f"Invalid JSON in {description}: {error}") from None


@contextmanager
def _record_errors() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise InvalidRecordError("The JSON document is nested too deeply") from None
    except InvalidRecordError:
        raise
    except ValueError as error:
        raise InvalidRecordError(f"Invalid JSON: {error}") from None


def _restore_long_decimals(holder: list[Any], errors: Iterable[ValidationError]) -> None:
    """Turns the strings that `decode` made of numbers back, where the schema refuses a string."""
    for error in errors:
        _restore_long_decimals(holder, error.context or ())
        if (number := values.long_decimal(error.instance)) is not None:
            steps = [0, *error.absolute_path]
            parent: Any = holder
            for step in steps[:-1]:
                parent = parent[step]
            parent[steps[-1]] = number
