"""Prepares a file's text for protoc, which is stricter than Confluent's parser in a few ways."""

import codecs
import re
from collections.abc import Callable, Collection
from typing import NamedTuple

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


class PreparedText(NamedTuple):
    content: bytes
    # The messages that set `map_entry` themselves, by their names within the package. Java clients
    # write maps this way, and protoc refuses it, so the option is taken out of the content.
    map_entries: set[str]


def prepare(
    text: str, path_of_import: Callable[[str], str | None], absolute_names: Collection[str]
) -> PreparedText:
    """Replaces each import's name with `path_of_import(name)`, and puts a dot before each
    of the absolute names. Every token stays on its line."""
    content = text.encode().removeprefix(codecs.BOM_UTF8)
    tokens = [token for token in _TOKEN.finditer(content) if not token["comment"]]
    words = [token[0] for token in tokens]
    # A tab would count as up to eight of protoc's columns.
    edits = {
        index: word.replace(b"\t", rb"\t") for index, word in enumerate(words) if b"\t" in word
    }
    absolute = {name.encode() for name in absolute_names}
    blocks: list[bytes] = []
    map_entries = set()
    imported = set()
    for index, word in enumerate(words):
        if word == b"{":
            is_message = index >= 2 and words[index - 2] == b"message"
            blocks.append(words[index - 1] if is_message else b"")
        elif word == b"}":
            del blocks[-1:]
        elif word == b"option" and words[index : index + 5] == _MAP_ENTRY_OPTION:
            if blocks and all(blocks):
                map_entries.add(b".".join(blocks).decode(errors="replace"))
                edits |= {at: b" " * len(words[at]) for at in range(index, index + 5)}
        elif word == b"import" and (literals := _import_literals(words, index)):
            name = "".join(_unquoted(words[at]) for at in literals)
            path = path_of_import(name)
            if path is None:
                raise InvalidSchemaError(
                    f"{_position(content, tokens[index].start())}: the import {name!r} is neither "
                    "one of the schema's references nor a built-in file"
                )
            edits |= dict.fromkeys(literals, b"")
            if path in imported:
                edits |= dict.fromkeys(range(index, literals.start), b"")
            else:
                edits[literals.start] = f'"{path}"'.encode().ljust(len(words[literals.start]))
            imported.add(path)
        elif word in absolute and words[index + 1 : index + 2] != [b"="]:
            edits[index] = b"." + word
    pieces = []
    end = 0
    for index, replacement in sorted(edits.items()):
        pieces += [content[end : tokens[index].start()], replacement]
        end = tokens[index].end()
    return PreparedText(b"".join([*pieces, content[end:]]).replace(b"\t", b" "), map_entries)


def _import_literals(words: list[bytes], index: int) -> range:
    """The indexes of the adjacent strings that make up an import's name."""
    start = index + 1
    if start < len(words) and words[start] in _IMPORT_KINDS:
        start += 1
    end = start
    while end < len(words) and words[end].startswith(_QUOTES):
        end += 1
    return range(start, end)


def _unquoted(literal: bytes) -> str:
    return re.sub(rb"""\\([\\'"])""", rb"\1", literal[1:-1]).decode(errors="replace")


def _position(content: bytes, offset: int) -> str:
    lines = content[:offset].split(b"\n")
    return f"line {len(lines)}, column {len(lines[-1]) + 1}"
