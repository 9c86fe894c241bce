"""Prepares a file's text for protoc, which is stricter than Confluent's parser in a few ways."""

import codecs
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from kbroker.schemas.protobuf.undefined_options import carrier_option
from kbroker.schemas.schema import InvalidSchemaError

# An unclosed comment or string is one token, so that no text is scanned twice.
_TOKEN = re.compile(
    rb"""(?P<comment>//[^\n]*+|/\*.*?(?:\*/|\Z))
    |"(?:[^"\\\n]|\\[^\n])*+"?|'(?:[^'\\\n]|\\[^\n])*+'?
    |[\w.]++|\S""",
    re.DOTALL | re.VERBOSE,
)
_IMPORT_KINDS = (b"public", b"weak", b"option")
_MAP_ENTRY_OPTION = [b"option", b"map_entry", b"=", b"true", b";"]
_QUOTES = (b'"', b"'")
# What the option statements in a block belong to, by the block's keyword. Any other is a group.
_TARGETS = {b"oneof": "Oneof", b"enum": "Enum", b"service": "Service", b"rpc": "Method"}


@dataclass
class Repairs:
    """What protoc refused in a file, and Confluent accepts."""

    hidden_names: set[str] = field(default_factory=set)
    missing_imports: set[str] = field(default_factory=set)
    undefined_options: set[str] = field(default_factory=set)


class PreparedText(NamedTuple):
    content: bytes
    # The messages that set `map_entry` themselves, by their names within the package. Java clients
    # write maps this way, and protoc refuses it, so the option is taken out of the content.
    map_entries: set[str]


class _Block(NamedTuple):
    target: str
    name: bytes


def prepare(
    text: str, path_of_import: Callable[[str], str | None], repairs: Repairs
) -> PreparedText:
    """Makes the repairs, and replaces each import's name with its path. No token changes line."""
    added = "".join(f'\nimport "{name}";' for name in sorted(repairs.missing_imports))
    editor = _Editor((text + added).encode().removeprefix(codecs.BOM_UTF8))
    editor.make_absolute(repairs.hidden_names)
    map_entries = editor.rewrite_options(repairs.undefined_options)
    editor.rewrite_imports(path_of_import)
    return PreparedText(editor.result(), map_entries)


class _Editor:
    def __init__(self, content: bytes) -> None:
        self._content = content
        self._tokens = [token for token in _TOKEN.finditer(content) if not token["comment"]]
        self._words = [token[0] for token in self._tokens]
        self._edits: dict[int, bytes] = {}

    def result(self) -> bytes:
        pieces = []
        end = 0
        for index, token in enumerate(self._tokens):
            word = self._edits.get(index, token[0])
            pieces += [self._content[end : token.start()], word.replace(b"\t", rb"\t")]
            end = token.end()
        # A tab would count as up to eight of protoc's columns.
        return b"".join([*pieces, self._content[end:]]).replace(b"\t", b" ")

    def make_absolute(self, names: set[str]) -> None:
        hidden = {name.encode() for name in names}
        for index, word in enumerate(self._words):
            if word in hidden and self._word(index + 1) != b"=":
                self._edits[index] = b"." + word

    def rewrite_imports(self, path_of_import: Callable[[str], str | None]) -> None:
        imported = set()
        for index, word in enumerate(self._words):
            if word != b"import":
                continue
            start = end = index + (2 if self._word(index + 1) in _IMPORT_KINDS else 1)
            while self._word(end).startswith(_QUOTES):
                end += 1
            if start == end:
                continue
            name = "".join(map(_unquoted, self._words[start:end]))
            path = path_of_import(name)
            if path is None:
                raise InvalidSchemaError(
                    f"{self._position(index)}: the import {name!r} is neither one of the schema's "
                    "references nor a built-in file"
                )
            if path in imported:
                self._replace(index, end, b"")
            else:
                self._replace(start, end, f'"{path}"'.encode())
            imported.add(path)

    def rewrite_options(self, undefined: set[str]) -> set[str]:
        """Returns the messages whose `map_entry` option it took out."""
        map_entries = set()
        blocks = [_Block("File", b"")]
        statement = index = 0
        while index < len(self._words):
            word = self._words[index]
            if index == statement and self._words[index : index + 5] == _MAP_ENTRY_OPTION:
                if blocks[-1].target == "Message":
                    name = b".".join(block.name for block in blocks[1:])
                    map_entries.add(name.decode(errors="replace"))
                    self._replace(index, index + 5, b"")
            elif index == statement and word == b"option":
                index = self._rewrite_option(index + 1, blocks[-1].target, undefined)
                continue
            elif word in (b"[", b",") and self._word(index + 1) == b"(":
                target = "EnumValue" if blocks[-1].target == "Enum" else "Field"
                if target == "Field" and self._words[statement] == b"extensions":
                    target = "ExtensionRange"
                index = self._rewrite_option(index + 1, target, undefined)
                continue
            elif word == b"{" and self._word(index - 1) == b"=":
                index = self._end_of_option(index)
                continue
            elif word == b"{":
                keyword = statement + (self._words[statement] in (b"export", b"local"))
                is_group = self._word(keyword + 1) == b"group" and self._word(keyword + 3) == b"="
                target = _TARGETS.get(self._words[keyword], "Message")
                blocks.append(_Block(target, self._word(keyword + 1 + is_group)))
            elif word == b"}" and len(blocks) > 1:
                blocks.pop()
            index += 1
            if word in (b";", b"{", b"}"):
                statement = index
        return map_entries

    def _rewrite_option(self, start: int, target: str, undefined: set[str]) -> int:
        """Returns the index of the token after the option's value."""
        end = self._end_of_option(start)
        name = self._word(start + 1).decode(errors="replace").removeprefix(".")
        if self._word(start) == b"(" and name in undefined and b"=" in self._words[start:end]:
            equals = self._words.index(b"=", start)
            value = self._word(equals + 1) + b"".join(
                b" " * (self._tokens[at].start() > self._tokens[at - 1].end()) + self._words[at]
                for at in range(equals + 2, end)
            )
            assignment = b"".join(self._words[start:equals]) + b" = " + value
            if equals + 1 < end:
                self._replace(start, end, carrier_option(target, assignment))
        return end

    def _end_of_option(self, start: int) -> int:
        depth = 0
        for index in range(start, len(self._words)):
            word = self._words[index]
            if depth == 0 and word in (b";", b",", b"]", b"}"):
                return index
            depth += (word in (b"{", b"[")) - (word in (b"}", b"]"))
        return len(self._words)

    def _word(self, index: int) -> bytes:
        return self._words[index] if 0 <= index < len(self._words) else b""

    def _replace(self, start: int, end: int, replacement: bytes) -> None:
        """Pads with spaces, so that most errors keep their column."""
        self._edits |= {index: b" " * len(self._words[index]) for index in range(start, end)}
        self._edits[start] = replacement.ljust(len(self._words[start]))

    def _position(self, index: int) -> str:
        lines = self._content[: self._tokens[index].start()].split(b"\n")
        return f"line {len(lines)}, column {len(lines[-1]) + 1}"


def _unquoted(literal: bytes) -> str:
    return re.sub(rb"""\\([\\'"])""", rb"\1", literal[1:-1]).decode(errors="replace")
