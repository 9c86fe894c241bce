"""Which changes to a Protobuf file keep its old records readable.

The rules are Confluent's. They also refuse what loses old records and passes there undocumented.
"""

from collections.abc import Iterator, Mapping
from enum import Enum
from typing import NamedTuple

from google.protobuf.descriptor import Descriptor, FieldDescriptor, FileDescriptor

from kbroker.schemas.protobuf.descriptors import ProtoFile, fields_of, type_keyword


class Change(Enum):
    """The incompatible changes, with the descriptions that Confluent's clients see."""

    PACKAGE_CHANGED = (
        "The package at '{path}' in the {reader} schema does not match the package in the "
        "{writer} schema"
    )
    MESSAGE_REMOVED = (
        "The {reader} schema is missing a MESSAGE type at path '{path}' in the {writer} schema"
    )
    FIELD_KIND_CHANGED = (
        "The type of a field at path '{path}' in the {reader} schema does not match the "
        "{writer} schema"
    )
    FIELD_SCALAR_KIND_CHANGED = (
        "The kind of a SCALAR field at path '{path}' in the {reader} schema does not match its "
        "kind in the {writer} schema"
    )
    FIELD_NAMED_TYPE_CHANGED = (
        "The type of a MESSAGE field at path '{path}' in the {reader} schema does not match its "
        "type in the {writer} schema"
    )
    FIELD_NUMERIC_LABEL_CHANGED = (
        "The label for a NUMERIC field at path '{path}' in the {reader} schema does not match its "
        "label in the {writer} schema"
    )
    REQUIRED_FIELD_ADDED = (
        "A required field  at path '{path}' in the {reader} schema is missing in the "
        "{writer} schema"
    )
    REQUIRED_FIELD_REMOVED = (
        "The {reader} schema is missing a required field at path: '{path}' in the {writer} schema"
    )
    ENUM_CONST_REMOVED = (
        "The closed enum of a field at path '{path}' in the {reader} schema lacks a value of the "
        "{writer} schema"
    )
    ONEOF_FIELD_REMOVED = (
        "The {reader} schema is missing a oneof field at path '{path}' in the {writer} schema"
    )
    MULTIPLE_FIELDS_MOVED_TO_ONEOF = (
        "Multiple fields in the oneof at path '{path}' in the {reader} schema are outside a oneof "
        "in the {writer} schema"
    )
    FIELD_MOVED_TO_EXISTING_ONEOF = (
        "A field in the oneof at path '{path}' in the {reader} schema is outside an existing oneof "
        "in the {writer} schema"
    )


class Difference(NamedTuple):
    change: Change
    path: tuple[str, ...]
    # The path holds only field numbers, so this names what changed.
    detail: str

    def message(self, reader_name: str, writer_name: str) -> str:
        path = "#/" + "/".join(self.path)
        description = self.change.value.format(path=path, reader=reader_name, writer=writer_name)
        return (
            f'{{errorType:"{self.change.name}", description:"{description}", '
            f'additionalInfo:"{self.detail}"}}'
        )


# Types of one kind read each other's values.
_SCALAR_KINDS = (
    ("int32", "int64", "uint32", "uint64", "bool", "enum"),
    ("sint32", "sint64"),
    ("string", "bytes"),
    ("fixed32", "sfixed32"),
    ("fixed64", "sfixed64"),
    ("float",),
    ("double",),
)
_SCALAR_KIND = {name: kind for kind in _SCALAR_KINDS for name in kind}


class Side:
    """One of the two schemas, with what its linked descriptors do not say."""

    def __init__(self, file: ProtoFile, linked: FileDescriptor) -> None:
        self.linked = linked
        self._proto3_optional = set()
        self._unlabeled = set()
        for descriptor in (*file.imports, file.descriptor):
            for name, _, field in fields_of(descriptor):
                if field.proto3_optional:
                    self._proto3_optional.add(name)
                elif field.HasField("oneof_index") or (
                    descriptor.syntax == "proto3" and field.label == field.LABEL_OPTIONAL
                ):
                    self._unlabeled.add(name)

    def label(self, field: FieldDescriptor) -> str | None:
        if field.full_name in self._unlabeled:
            return None
        return "repeated" if field.is_repeated else "required" if field.is_required else "optional"

    def oneof(self, field: FieldDescriptor) -> str | None:
        if field.containing_oneof is None or field.full_name in self._proto3_optional:
            return None
        return str(field.containing_oneof.name)

    def oneofs(self, message: Descriptor) -> dict[str, list[FieldDescriptor]]:
        return {o.name: list(o.fields) for o in message.oneofs if self.oneof(o.fields[0])}


def differences(reader: Side, writer: Side) -> list[Difference]:
    return list(dict.fromkeys(_Comparison(reader, writer).files()))


def _is_map_entry(message: Descriptor | None) -> bool:
    return message is not None and message.GetOptions().map_entry


def _type_name(field: FieldDescriptor) -> str:
    if _is_map_entry(field.message_type):
        return "map"
    return type_keyword(field.type)


def _lost_enum_numbers(new: FieldDescriptor, old: FieldDescriptor) -> list[int]:
    """An open enum keeps a number that it does not know, but a closed one does not."""
    if new.enum_type is None or not new.enum_type.is_closed:
        return []
    written = {0, 1} if old.type == FieldDescriptor.TYPE_BOOL else set()
    if old.enum_type:
        written = {value.number for value in old.enum_type.values}
    return sorted(written - {value.number for value in new.enum_type.values})


def _local_name(message: Descriptor) -> str:
    return message.full_name.removeprefix(f"{message.file.package}.")


class _Comparison:
    def __init__(self, reader: Side, writer: Side) -> None:
        self._reader = reader
        self._writer = writer
        # Whether each pair of imported types is compatible. A pair under comparison counts as so.
        self._is_compatible: dict[tuple[str, str], bool] = {}

    def files(self) -> Iterator[Difference]:
        new, old = self._reader.linked, self._writer.linked
        if new.package != old.package:
            detail = f"package '{old.package}' became '{new.package}'"
            yield Difference(Change.PACKAGE_CHANGED, (), detail)
        yield from self._messages((), new.message_types_by_name, old.message_types_by_name)

    def _messages(
        self, path: tuple[str, ...], new: Mapping[str, Descriptor], old: Mapping[str, Descriptor]
    ) -> Iterator[Difference]:
        for name, message in old.items():
            if _is_map_entry(message):
                continue
            if name in new:
                yield from self._message((*path, name), new[name], message)
            else:
                detail = f"message '{message.full_name}'"
                yield Difference(Change.MESSAGE_REMOVED, (*path, name), detail)

    def _message(
        self, path: tuple[str, ...], new: Descriptor, old: Descriptor
    ) -> Iterator[Difference]:
        new_fields, old_fields = dict(new.fields_by_number), dict(old.fields_by_number)
        new_oneofs = self._reader.oneofs(new)
        for name, members in new_oneofs.items():
            earlier = [old_fields[field.number] for field in members if field.number in old_fields]
            yield from self._moves_into_oneof((*path, name), earlier)
        # A oneof may go as a whole, but may not lose some of its fields.
        surviving_oneofs = {
            name
            for name, members in self._writer.oneofs(old).items()
            if name in new_oneofs or any(field.number in new_fields for field in members)
        }
        for number in sorted(new_fields.keys() | old_fields.keys()):
            field = new_fields.get(number) or old_fields[number]
            oneof = (self._reader if number in new_fields else self._writer).oneof(field)
            field_path = (*path, oneof, str(number)) if oneof else (*path, str(number))
            detail = f"field '{field.full_name}'"
            if number not in old_fields:
                if field.is_required:
                    yield Difference(Change.REQUIRED_FIELD_ADDED, field_path, detail)
            elif number in new_fields:
                old_field = old_fields[number]
                found = list(self._field(field_path, detail, field, old_field))
                if not found and field.is_required and not old_field.is_required:
                    found.append(Difference(Change.REQUIRED_FIELD_ADDED, field_path, detail))
                yield from found
            elif oneof in surviving_oneofs:
                yield Difference(Change.ONEOF_FIELD_REMOVED, field_path, detail)
            elif field.is_required:
                yield Difference(Change.REQUIRED_FIELD_REMOVED, field_path, detail)
        yield from self._messages(path, new.nested_types_by_name, old.nested_types_by_name)

    def _moves_into_oneof(
        self, path: tuple[str, ...], earlier: list[FieldDescriptor]
    ) -> Iterator[Difference]:
        """Fields that a record could hold together must not come to exclude each other."""
        origins = [self._writer.oneof(field) for field in earlier]
        plain_fields = origins.count(None)
        detail = "fields " + ", ".join(f"'{field.full_name}'" for field in earlier)
        if plain_fields > 1:
            yield Difference(Change.MULTIPLE_FIELDS_MOVED_TO_ONEOF, path, detail)
        elif len(set(origins)) > 1:
            yield Difference(Change.FIELD_MOVED_TO_EXISTING_ONEOF, path, detail)

    def _field(
        self, path: tuple[str, ...], detail: str, new: FieldDescriptor, old: FieldDescriptor
    ) -> Iterator[Difference]:
        new_type, old_type = _type_name(new), _type_name(old)
        type_change = f"{detail} changed from {old_type} to {new_type}"
        if new_type in _SCALAR_KIND and old_type in _SCALAR_KIND:
            new_label, old_label = self._reader.label(new), self._writer.label(old)
            is_numeric = new_type not in ("string", "bytes")
            if old.is_repeated and not new_label:
                new_label = "singular"  # Such a field does not read packed values.
            if _SCALAR_KIND[new_type] != _SCALAR_KIND[old_type]:
                yield Difference(Change.FIELD_SCALAR_KIND_CHANGED, path, type_change)
            elif is_numeric and new_label and old_label and new_label != old_label:
                label_change = f"{detail} changed from {old_label} to {new_label}"
                yield Difference(Change.FIELD_NUMERIC_LABEL_CHANGED, path, label_change)
            elif lost := _lost_enum_numbers(new, old):
                yield Difference(Change.ENUM_CONST_REMOVED, path, f"{detail} lacks {lost[:10]}")
        elif new_type != old_type:
            yield Difference(Change.FIELD_KIND_CHANGED, path, type_change)
        else:
            assert new.message_type and old.message_type
            if new_type == "map":
                for number in (1, 2):
                    new_part = new.message_type.fields_by_number[number]
                    old_part = old.message_type.fields_by_number[number]
                    part_detail = f"the {new_part.name} of {detail}"
                    yield from self._field(path, part_detail, new_part, old_part)
            else:
                yield from self._named_type(path, detail, new.message_type, old.message_type)

    def _named_type(
        self, path: tuple[str, ...], detail: str, new: Descriptor, old: Descriptor
    ) -> Iterator[Difference]:
        name = _local_name(old)
        if _local_name(new) != name:
            detail = f"{detail} changed from {old.full_name} to {new.full_name}"
            yield Difference(Change.FIELD_NAMED_TYPE_CHANGED, path, detail)
            return
        if new.file is self._reader.linked and old.file is self._writer.linked:
            return  # Compared where it is declared.
        pair = (new.full_name, old.full_name)
        if pair not in self._is_compatible:
            self._is_compatible[pair] = True
            found = list(self._message(tuple(name.split(".")), new, old))
            self._is_compatible[pair] = not found
            yield from found
        if not self._is_compatible[pair]:
            yield Difference(Change.FIELD_NAMED_TYPE_CHANGED, path, detail)
