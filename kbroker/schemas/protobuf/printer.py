"""Prints a descriptor as .proto text, in the layout of Confluent's canonical string.

Messages keep their order in every form, because a record names its message by position.
"""

from collections.abc import Iterable, Sequence

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    Edition,
    EnumDescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
    MethodDescriptorProto,
    ServiceDescriptorProto,
    SymbolVisibility,
)
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import Message

from kbroker.schemas.protobuf.descriptors import (
    ProtoFile,
    default_json_name,
    map_entry_name,
    qualified,
    type_keyword,
)
from kbroker.schemas.protobuf.option_printer import OptionPrinter, bracketed, indented, quoted
from kbroker.schemas.schema import InvalidSchemaError

Field = FieldDescriptorProto

_MAX_FIELD_NUMBER = 2**29 - 1
_MAX_INT32 = 2**31 - 1
_VISIBILITY = {
    SymbolVisibility.VISIBILITY_LOCAL: "local ",
    SymbolVisibility.VISIBILITY_EXPORT: "export ",
}


def print_file(
    file: ProtoFile,
    pool: DescriptorPool,
    *,
    normalize: bool = False,
    skip_map_entries: bool = False,
    ignore_extensions: bool = False,
    ignore_custom_options: bool = False,
) -> str:
    ignore_custom = ignore_extensions or ignore_custom_options
    options = OptionPrinter(file, pool, normalize=normalize, ignore_custom=ignore_custom)
    return _Printer(file, options, normalize, skip_map_entries, ignore_extensions).file()


def _body(*sections: Iterable[str]) -> str:
    """Braces around sections of statements, with an empty line between two sections."""
    texts = ["".join(map(indented, section)) for section in sections]
    return "{" + "".join(f"\n{text}" for text in texts if text) + "}\n"


def _range(first: int, last: int, maximum: int) -> str:
    return str(first) if first == last else f"{first} to {'max' if last == maximum else last}"


class _Printer:
    def __init__(
        self,
        file: ProtoFile,
        options: OptionPrinter,
        normalize: bool,
        skip_map_entries: bool,
        ignore_extensions: bool,
    ) -> None:
        self._file = file.descriptor
        self._syntax = file.descriptor.syntax or "proto2"
        self._relative_names = {} if normalize else file.relative_names
        self._normalize = normalize
        self._ignore_extensions = ignore_extensions
        self._skip_map_entries = skip_map_entries
        self._options = options

    def file(self) -> str:
        file, scope = self._file, self._file.package
        head = ""
        if self._syntax == "editions":
            head = f'edition = "{Edition.Name(file.edition).removeprefix("EDITION_")}";\n'
        elif self._syntax == "proto3" or (file.syntax and not self._normalize):
            head = f'syntax = "{self._syntax}";\n'
        if scope:
            head += f"package {scope};\n"
        groups = self._group_extensions(scope, file.extension, file.message_type)
        sections = [
            self._imports(file),
            self._option_statements(file.options),
            [*self._types(scope, file.message_type, groups), *map(self._enum, file.enum_type)],
            self._extends(scope, file.extension),
            [self._service(service) for service in file.service],
        ]
        text = head + "".join("\n" + "".join(section) for section in sections if section)
        return text or 'syntax = "proto2";\n'

    def _imports(self, file: FileDescriptorProto) -> list[str]:
        kinds = dict.fromkeys(file.public_dependency, "public ")
        kinds |= dict.fromkeys(file.weak_dependency, "weak ")
        imports = [(kinds.get(index, ""), name) for index, name in enumerate(file.dependency)]
        imports += [("option ", name) for name in file.option_dependency]
        if self._normalize:
            imports.sort()
        imports.sort(key=lambda pair: ("", "public ", "weak ", "option ").index(pair[0]))
        return [f"import {kind}{quoted(name)};\n" for kind, name in imports]

    def _option_statements(self, options: Message) -> list[str]:
        return [f"option {assignment};\n" for assignment in self._options.assignments(options)]

    def _types(
        self, scope: str, messages: Iterable[DescriptorProto], replacements: dict[str, str]
    ) -> list[str]:
        """A group or a map declares its own type, so it replaces that message."""
        texts = (
            replacements[message.name]
            if message.name in replacements
            else f"{_VISIBILITY.get(message.visibility, '')}message {message.name} "
            + self._message_body(qualified(scope, message.name), message)
            for message in messages
        )
        return [text for text in texts if text]

    def _message_body(self, scope: str, message: DescriptorProto) -> str:
        nested = {f".{scope}.{child.name}": child for child in message.nested_type}
        maps = self._maps(scope, message)
        replacements = {entry.name: "" for entry in maps.values()}
        replacements |= self._group_extensions(scope, message.extension, message.nested_type)
        fields = []
        members: dict[int, list[Field]] = {}
        for field in self._by_number(message.field):
            if field.HasField("oneof_index") and not field.proto3_optional:
                members.setdefault(field.oneof_index, []).append(field)
            elif self._is_group(field):
                group = self._field(scope, field, nested)
                replacements[nested[field.type_name].name] = group
            else:
                fields.append(self._field(scope, field, nested, maps.get(field.name)))
        oneofs = []
        positions = {name: position for position, name in enumerate(nested)}
        for index, oneof_fields in members.items():
            oneof = message.oneof_decl[index]
            if any(map(self._is_group, oneof_fields)):
                oneof_fields.sort(
                    key=lambda f: positions.get(f.type_name, -1) if self._is_group(f) else -1
                )
            text = f"oneof {oneof.name} " + _body(
                self._option_statements(oneof.options),
                [self._field(scope, field, nested) for field in oneof_fields],
            )
            if groups := [nested[f.type_name].name for f in oneof_fields if self._is_group(f)]:
                replacements |= dict.fromkeys(groups, "") | {groups[0]: text}
            else:
                oneofs.append(text)
        ranges = [(reserved.start, reserved.end - 1) for reserved in message.reserved_range]
        return _body(
            self._reserved(ranges, message.reserved_name, _MAX_FIELD_NUMBER),
            self._option_statements(message.options),
            fields,
            oneofs,
            self._extension_ranges(message),
            self._extends(scope, message.extension),
            [
                *self._types(scope, message.nested_type, replacements),
                *map(self._enum, message.enum_type),
            ],
        )

    def _maps(self, scope: str, message: DescriptorProto) -> dict[str, DescriptorProto]:
        """The entry type of each field that is printed as `map<>`, by the field's name.

        An entry that comes before another message stays a message, because it counts in that
        message's index.
        """
        entries = {}
        for nested in reversed(message.nested_type):
            if nested.options.map_entry:
                entries[f".{scope}.{nested.name}"] = nested
            elif not self._skip_map_entries:
                break
        return {
            field.name: entry
            for field in message.field
            if (entry := entries.get(field.type_name))
            and field.label == Field.LABEL_REPEATED
            and entry.name == map_entry_name(field.name)
            and [(part.name, part.number) for part in entry.field] == [("key", 1), ("value", 2)]
        }

    def _by_number(self, fields: Iterable[Field]) -> list[Field]:
        return sorted(fields, key=lambda field: field.number) if self._normalize else list(fields)

    def _is_group(self, field: Field) -> bool:
        return field.type == Field.TYPE_GROUP and self._syntax == "proto2"

    def _field(
        self,
        scope: str,
        field: Field,
        siblings: dict[str, DescriptorProto],
        map_entry: DescriptorProto | None = None,
    ) -> str:
        options = bracketed(self._options.assignments(field.options, self._pseudo_options(field)))
        if self._is_group(field):
            if field.type_name not in siblings:
                raise InvalidSchemaError(
                    f"the type of group {field.name} is not declared beside it"
                )
            group = siblings[field.type_name]
            body = self._message_body(qualified(scope, group.name), group)
            return f"{self._label(field)}group {group.name} = {field.number}{options} {body}"
        if map_entry:
            key, value = (self._type(f"{scope}.{map_entry.name}", f) for f in map_entry.field)
            declared = f"map<{key}, {value}>"
        else:
            declared = self._label(field) + self._type(scope, field)
        return f"{declared} {field.name} = {field.number}{options};\n"

    def _label(self, field: Field) -> str:
        if field.label == Field.LABEL_REPEATED:
            return "repeated "
        if field.proto3_optional:
            return "optional "
        if self._syntax != "proto2" or field.HasField("oneof_index"):
            return ""
        return "required " if field.label == Field.LABEL_REQUIRED else "optional "

    def _type(self, scope: str, field: Field) -> str:
        if field.type_name:
            return self._relative_names.get(qualified(scope, field.name), field.type_name)
        return type_keyword(field.type)

    def _pseudo_options(self, field: Field) -> list[str]:
        options = []
        if field.HasField("default_value"):
            default = field.default_value
            if field.type == Field.TYPE_STRING:
                default = quoted(default)
            elif field.type == Field.TYPE_BYTES:
                default = f'"{default}"'  # A descriptor holds it escaped.
            options.append(f"default = {default}")
        if field.HasField("json_name") and field.json_name != default_json_name(field.name):
            options.append(f"json_name = {quoted(field.json_name)}")
        return options

    def _reserved(
        self, ranges: list[tuple[int, int]], names: Sequence[str], maximum: int
    ) -> list[str]:
        if self._normalize:
            ranges, names = sorted(ranges), sorted(names)
        values = [_range(first, last, maximum) for first, last in ranges]
        values += names if self._syntax == "editions" else map(quoted, names)
        return [f"reserved {value};\n" for value in values]

    def _extension_ranges(self, message: DescriptorProto) -> list[str]:
        ranges = [] if self._ignore_extensions else list(message.extension_range)
        if self._normalize:
            ranges.sort(key=lambda numbers: numbers.start)
        return [
            f"extensions {_range(numbers.start, numbers.end - 1, _MAX_FIELD_NUMBER)}"
            f"{bracketed(self._options.assignments(numbers.options))};\n"
            for numbers in ranges
        ]

    def _extends(self, scope: str, extensions: Iterable[Field]) -> list[str]:
        blocks: dict[str, list[Field]] = {}
        for field in extensions:
            if not self._ignore_extensions and not self._is_group(field):
                blocks.setdefault(field.extendee, []).append(field)
        return [self._extend(scope, self._by_number(fields), {}) for fields in blocks.values()]

    def _group_extensions(
        self, scope: str, extensions: Iterable[Field], messages: Iterable[DescriptorProto]
    ) -> dict[str, str]:
        siblings = {f".{qualified(scope, message.name)}": message for message in messages}
        return {
            field.type_name.rpartition(".")[2]: (
                "" if self._ignore_extensions else self._extend(scope, [field], siblings)
            )
            for field in extensions
            if self._is_group(field)
        }

    def _extend(self, scope: str, fields: list[Field], siblings: dict[str, DescriptorProto]) -> str:
        key = f"{qualified(scope, fields[0].name)}/extendee"
        extendee = self._relative_names.get(key, fields[0].extendee)
        return f"extend {extendee} " + _body([self._field(scope, f, siblings) for f in fields])

    def _enum(self, enum: EnumDescriptorProto) -> str:
        values = list(enum.value)
        if self._normalize:
            # The first value is the default, and the first of two aliases is the one in JSON.
            values[1:] = sorted(values[1:], key=lambda value: value.number)
        ranges = [(reserved.start, reserved.end) for reserved in enum.reserved_range]
        statements = [
            *self._reserved(ranges, enum.reserved_name, _MAX_INT32),
            *self._option_statements(enum.options),
            *(
                f"{value.name} = {value.number}"
                f"{bracketed(self._options.assignments(value.options))};\n"
                for value in values
            ),
        ]
        return f"{_VISIBILITY.get(enum.visibility, '')}enum {enum.name} {_body(statements)}"

    def _service(self, service: ServiceDescriptorProto) -> str:
        scope = qualified(self._file.package, service.name)
        return f"service {service.name} " + _body(
            self._option_statements(service.options),
            [self._method(f"{scope}.{method.name}", method) for method in service.method],
        )

    def _method(self, full_name: str, method: MethodDescriptorProto) -> str:
        request = "stream " * method.client_streaming
        request += self._relative_names.get(f"{full_name}/input", method.input_type)
        response = "stream " * method.server_streaming
        response += self._relative_names.get(f"{full_name}/output", method.output_type)
        options = self._option_statements(method.options)
        body = f" {_body(options).rstrip()}" if options else ""
        return f"rpc {method.name} ({request}) returns ({response}){body};\n"
