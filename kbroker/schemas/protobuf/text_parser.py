"""Turns .proto text into descriptors.

Protoc sees no name that a user chose. Each reference is written under a number, and each import is
resolved here and rewritten to that number, so protoc opens no file outside its folder.
"""

import re
from collections.abc import Mapping

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
)

from kbroker.schemas.protobuf.builtin_files import DESCRIPTOR_FILE, builtin_files, builtin_symbols
from kbroker.schemas.protobuf.descriptors import (
    ProtoFile,
    default_json_name,
    fields_of,
    messages_of,
    type_uses,
)
from kbroker.schemas.protobuf.protoc import ProtocError, children_cpu_s, run_protoc
from kbroker.schemas.protobuf.source_text import PreparedText, Repairs, prepare
from kbroker.schemas.protobuf.undefined_options import CARRIER_FILE, CARRIER_TEXT
from kbroker.schemas.schema import InvalidSchemaError

MAX_REPORTED_ERRORS = 5
MAX_ERROR_LENGTH = 400
# A run reveals only some of the repairs: those of one file, and one option of each element.
MAX_PROTOC_RUNS = 16

_ROOT_PATH = "0.proto"
_ERROR = re.compile(r"(?:\./)?([\w/]+\.proto):(?:(\d+):(\d+):)? (?!warning:)(.*)")
_HIDDEN = re.compile(r'"\(?([\w.]+)[^"]*" is resolved to')
_UNDEFINED = re.compile(r'"\(?\.?([\w.]+)[^"]*" (?:is not defined|unknown|seems to be defined)')
_UNDEFINED_OPTION = re.compile(r'Option (?:field )?"\(\.?([\w.]+)\)" (?:unknown|is not a field)')
_MAP_VALUE = re.compile(r"map<\w+,([\w.]+)>")


def parse_text(text: str, references: Mapping[str, str]) -> ProtoFile:
    return _Compilation(text, references).run()


class _Compilation:
    def __init__(self, text: str, references: Mapping[str, str]) -> None:
        builtins = builtin_files() | {CARRIER_FILE: CARRIER_TEXT}
        # Protoc needs its own descriptor.proto to interpret options.
        texts = {**builtins, **references, DESCRIPTOR_FILE: builtins[DESCRIPTOR_FILE]}
        self._paths = {
            name: name if name in builtins else f"{number}.proto"
            for number, name in enumerate([*references, *builtins], 1)
        }
        self._root_name = "default"
        while self._root_name in texts:
            self._root_name += "_"
        self._names = {path: name for name, path in self._paths.items()}
        self._names[_ROOT_PATH] = self._root_name
        self._texts = {self._paths[name]: content for name, content in texts.items()}
        self._texts[_ROOT_PATH] = text
        self._repairs = {path: Repairs() for path in self._texts}

    def run(self) -> ProtoFile:
        runs, start_s = 0, children_cpu_s()
        while True:
            prepared = self._prepare()
            runs += 1
            contents = {path: each.content for path, each in prepared.items()}
            try:
                files = run_protoc(contents, _ROOT_PATH, children_cpu_s() - start_s)
            except ProtocError as failure:
                errors = [match for line in failure.lines if (match := _ERROR.match(line))]
                if not errors:
                    raise InvalidSchemaError(" ".join(failure.lines)[-MAX_ERROR_LENGTH:]) from None
                repairs = [self._repair(error[1], error[4]) for error in errors]
                if runs == MAX_PROTOC_RUNS or not any(repairs):
                    reported = map(self._describe, errors[:MAX_REPORTED_ERRORS])
                    raise InvalidSchemaError(" ".join(reported)) from None
            else:
                relative_names = _relative_names(files[-1], prepared[_ROOT_PATH].content)
                # Protoc leaves "proto2" out of a descriptor, but Confluent's text keeps it.
                if not files[-1].syntax and _has_syntax_statement(files[-1]):
                    files[-1].syntax = "proto2"
                for file in files:
                    self._restore(file, prepared[file.name].map_entries)
                imports = [file for file in files[:-1] if file.name != CARRIER_FILE]
                return ProtoFile(files[-1], imports, relative_names)

    def _prepare(self) -> dict[str, PreparedText]:
        prepared: dict[str, PreparedText] = {}
        pending = [_ROOT_PATH]

        def path_of_import(name: str) -> str | None:
            if path := self._paths.get(name):
                pending.append(path)
            return path

        while pending:
            path = pending.pop()
            if path in prepared:
                continue
            try:
                prepared[path] = prepare(self._texts[path], path_of_import, self._repairs[path])
            except (InvalidSchemaError, UnicodeEncodeError) as error:
                raise InvalidSchemaError(f"{self._place(path)}{error}") from None
        return prepared

    def _repair(self, path: str, message: str) -> bool:
        """Confluent finds a name whose first part an inner scope hides, finds a built-in symbol
        without its import, and keeps an undefined option. Returns whether anything changed."""
        if path not in self._repairs:
            return False
        repairs = self._repairs[path]
        if match := _HIDDEN.search(message):
            names, name = repairs.hidden_names, match[1]
        elif (match := _UNDEFINED.search(message)) and match[1] in builtin_symbols():
            names, name = repairs.missing_imports, builtin_symbols()[match[1]]
        elif match := _UNDEFINED_OPTION.match(message):
            repairs.missing_imports.add(CARRIER_FILE)
            names, name = repairs.undefined_options, match[1]
        else:
            return False
        is_new = name not in names
        names.add(name)
        return is_new

    def _place(self, path: str) -> str:
        return "" if path == _ROOT_PATH else f"in {self._names.get(path, path)!r}, "

    def _describe(self, error: re.Match[str]) -> str:
        path, line, column, message = error.groups()
        message = re.sub(
            r"\b\d+\.proto\b",
            lambda match: self._names.get(match[0], match[0]),
            message[:MAX_ERROR_LENGTH],
        )
        position = f"line {line}, column {column}: " if line else ""
        return self._place(path) + position + message

    def _restore(self, file: FileDescriptorProto, explicit_map_entries: set[str]) -> None:
        file.name = self._names[file.name]
        if file.dependency[-1:] == [CARRIER_FILE]:
            del file.dependency[-1]
        file.dependency[:] = [self._names[path] for path in file.dependency]
        file.option_dependency[:] = [self._names[path] for path in file.option_dependency]
        file.ClearField("source_code_info")
        for name, _, message in messages_of(file):
            # Message indexes do not count the entry type of a `map<>` field, so it goes last.
            message.nested_type.sort(key=lambda nested: nested.options.map_entry)
            if name.removeprefix(f"{file.package}.") in explicit_map_entries:
                _require_key_and_value(message)
                message.options.map_entry = True
        for _, _, field in fields_of(file):
            if field.json_name == default_json_name(field.name):
                field.ClearField("json_name")


def _relative_names(file: FileDescriptorProto, content: bytes) -> dict[str, str]:
    lines = content.split(b"\n")
    spans = {tuple(place.path): place.span for place in file.source_code_info.location}
    uses = {use.key: use for use in type_uses(file)}
    names = {}
    for key, use in uses.items():
        span = list(spans.get(use.path, ()))
        if len(span) != 3:
            continue
        written = lines[span[0]][span[1] : span[2]].decode(errors="replace").replace(" ", "")
        if match := _MAP_VALUE.fullmatch(written):
            key, written = f"{use.full_name[1:]}.value", match[1]
        if key in uses and uses[key].full_name.endswith(f".{written}"):
            names[key] = written
    return names


def _require_key_and_value(entry: DescriptorProto) -> None:
    entry.field.sort(key=lambda field: field.number)
    shape = [(field.name, field.number, field.label) for field in entry.field]
    optional = FieldDescriptorProto.LABEL_OPTIONAL
    if shape != [("key", 1, optional), ("value", 2, optional)]:
        raise InvalidSchemaError(f"map entry {entry.name} must have only key = 1 and value = 2")


def _has_syntax_statement(file: FileDescriptorProto) -> bool:
    return any(place.path == [file.SYNTAX_FIELD_NUMBER] for place in file.source_code_info.location)
