"""Prints options, custom ones included, in the layout of Confluent's canonical text."""

from collections.abc import Sequence
from ctypes import c_float
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from kbroker.schemas.protobuf.descriptors import ProtoFile, fields_of, first_unknown_field
from kbroker.schemas.protobuf.undefined_options import CARRIER_NUMBER, carried_assignments
from kbroker.schemas.schema import InvalidSchemaError

_ESCAPES = (
    {code: f"\\{code:03o}" for code in (*range(32), 127)}
    # Bytes that are not UTF-8, as "surrogateescape" decodes them.
    | {0xDC00 + code: f"\\{code:03o}" for code in range(128, 256)}
    | {
        ord(char): f"\\{name}"
        for char, name in zip("\a\b\f\n\r\t\v\\'\"", "abfnrtv\\'\"", strict=True)
    }
)


def quoted(value: str | bytes) -> str:
    text = value.decode(errors="surrogateescape") if isinstance(value, bytes) else value
    return f'"{text.translate(_ESCAPES)}"'


def indented(text: str) -> str:
    return "".join(f"  {line}\n" for line in text.removesuffix("\n").split("\n"))


def bracketed(options: Sequence[str]) -> str:
    """The options that follow a field, an enum value or an extension range."""
    if len(options) > 1:
        return f" {_block('[', options, ']')}"
    return f" [{options[0]}]" if options else ""


def _block(opening: str, items: Sequence[str], closing: str) -> str:
    return opening + "\n" + (indented(",\n".join(items)) if items else "") + closing


class OptionPrinter:
    def __init__(
        self, file: ProtoFile, pool: DescriptorPool, *, normalize: bool, ignore_custom: bool
    ) -> None:
        self._pool = pool
        self._normalize = normalize
        self._ignore_custom = ignore_custom
        self._file = file
        self._is_hidden: dict[str, bool] = {}

    def assignments(self, options: Message, extra: Sequence[str] = ()) -> list[str]:
        """Each option as `name = value`."""
        assignments = []
        for field, value in self._fields(self._with_extensions(options)):
            is_custom = field.is_extension and not field.full_name.startswith("confluent.")
            if is_custom and self._ignore_custom:
                continue
            if field.name == "features" and not field.is_extension:
                assignments += [
                    f"features.{self._name(feature)} = {self._value(feature, setting)}"
                    for feature, setting in self._fields(value)
                ]
            else:
                assignments += [
                    f"{self._name(field)} = {self._value(field, item)}"
                    for item in (value if field.is_repeated else [value])
                ]
        if not self._ignore_custom:
            assignments += carried_assignments(options)
        assignments += extra
        if self._normalize:
            assignments.sort(key=lambda text: text.partition(" ")[0].strip("()"))
        return assignments

    def _with_extensions(self, options: Message) -> Message:
        """The options as the schema's own pool reads them, since only it knows the custom ones."""
        content = options.SerializeToString()
        if not content:
            return options
        try:
            descriptor = self._pool.FindMessageTypeByName(options.DESCRIPTOR.full_name)
            return GetMessageClass(descriptor).FromString(content)
        except KeyError:
            return options
        except DecodeError:
            raise InvalidSchemaError("an option's value does not fit its type") from None

    def _fields(self, message: Message) -> list[tuple[FieldDescriptor, Any]]:
        if (number := first_unknown_field(message)) not in (None, CARRIER_NUMBER):
            raise InvalidSchemaError(
                f"no import defines option {number} of {message.DESCRIPTOR.full_name}"
            )
        return sorted(message.ListFields(), key=lambda pair: pair[0].number)

    def _name(self, field: FieldDescriptor) -> str:
        if not field.is_extension:
            return field.name
        name = field.full_name
        if name not in self._is_hidden:
            self._is_hidden[name] = any(
                other.endswith(f".{name}")
                for file in (*self._file.imports, self._file.descriptor)
                for other, _, _ in fields_of(file)
            )
        return f"(.{name})" if self._is_hidden[name] else f"({name})"

    def _value(self, field: FieldDescriptor, value: Any) -> str:
        if isinstance(value, Message):
            return self._message(value)
        if isinstance(value, str | bytes):
            return quoted(value)
        if isinstance(value, bool):
            return str(value).lower()
        if field.enum_type and value in field.enum_type.values_by_number:
            return str(field.enum_type.values_by_number[value].name)
        if field.type == FieldDescriptor.TYPE_FLOAT:
            return repr(_shortest_float(value)).removesuffix(".0")
        return repr(value).removesuffix(".0")

    def _message(self, message: Message) -> str:
        entries = []
        for field, value in self._fields(message):
            name = f"[{field.full_name}]" if field.is_extension else field.name
            if not field.is_repeated:
                entries.append(f"{name}: {self._value(field, value)}")
                continue
            if field.message_type and field.message_type.GetOptions().map_entry:
                items = [self._map_entry(field, key, value[key]) for key in sorted(value)]
            else:
                items = [self._value(field, item) for item in value]
            is_single = self._normalize and len(items) == 1
            entries.append(f"{name}: {items[0] if is_single else _block('[', items, ']')}")
        if self._normalize:
            entries.sort(key=lambda text: text.partition(":")[0])
        return _block("{", entries, "}")

    def _map_entry(self, field: FieldDescriptor, key: Any, value: Any) -> str:
        assert field.message_type
        parts = field.message_type.fields_by_name
        key_text, value_text = self._value(parts["key"], key), self._value(parts["value"], value)
        return _block("{", [f"key: {key_text}", f"value: {value_text}"], "}")


def _shortest_float(value: float) -> float:
    """The shortest decimal that reads back as the same 32-bit float."""
    candidates = (float(f"{value:.{digits}g}") for digits in range(1, 10))
    return next((short for short in candidates if c_float(short).value == value), value)
