"""Reads Java's `.properties` format, in which Kafka's settings files are written."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from json import detect_encoding

from kbroker.errors import ConfigError

MAX_FILE_BYTES = 1024 * 1024

# The last blank is a byte-order mark, which is left in front of a key when files are joined.
_BLANKS = " \t\f\N{NO-BREAK SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"
_ENTRY = re.compile(rf"((?:\\.|[^\\=:{_BLANKS}])*)[{_BLANKS}]*[=:]?[{_BLANKS}]*(.*)", re.DOTALL)
_ESCAPE = re.compile(r"\\(u.{0,4}|.)", re.DOTALL)
_ESCAPED = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}


def read_properties(path: str) -> dict[str, str]:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}; check --config") from None
    if len(data) > MAX_FILE_BYTES:
        raise ConfigError(f"{path} is over {MAX_FILE_BYTES} bytes; is it a properties file?")
    try:
        return parse_properties(data)
    except ValueError as error:
        raise ConfigError(f"{path} is not a properties file: {error}") from None


def parse_properties(data: bytes) -> dict[str, str]:
    """The last value of a repeated key wins. Raises ValueError."""
    values = {}
    for number, line in _logical_lines(_decode(data)):
        entry = _ENTRY.fullmatch(line)
        assert entry, "the pattern matches any text"
        try:
            values[_unescape(entry[1])] = _unescape(entry[2])
        except ValueError:
            raise ValueError(f"line {number} has a bad \\u escape; write \\\\ for \\") from None
    return values


def parse_value(text: str) -> str:
    """Reads `text` as if it stood after a key's `=`. A line break without a backslash is kept,
    where a file would cut the value short. Raises ValueError."""
    lines = [line for _, line in _logical_lines(f"={text}")]
    return _unescape("\n".join(lines)[1:].lstrip(_BLANKS))


def _decode(data: bytes) -> str:
    try:
        # Given exactly three bytes, it goes by the byte-order mark alone, and else says UTF-8.
        text = data.decode(detect_encoding(data[:3].ljust(3)))
    except UnicodeDecodeError:
        text = data.removeprefix(BOM_UTF8).decode("latin-1")  # Java's encoding for these files.
    if "\0" in text:
        raise ValueError("it holds NUL bytes; save it as UTF-8 text")
    return text


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    joined = ""
    for number, physical in enumerate([*re.split(r"\r\n|\r|\n", text), ""], start=1):
        line = physical.lstrip(_BLANKS)
        if not joined and line.startswith(("#", "!")):
            continue
        if (len(line) - len(line.rstrip("\\"))) % 2:
            joined += line[:-1]
        elif joined or line:
            yield number, joined + line
            joined = ""


def _unescape(text: str) -> str:
    def replace(escape: re.Match[str]) -> str:
        code = escape[1]
        if not code.startswith("u"):
            return _ESCAPED.get(code, code)
        if not re.fullmatch(r"u[0-9a-fA-F]{4}", code):
            raise ValueError
        return chr(int(code[1:], 16))

    # A character beyond 16 bits is written as two escapes; the round trip joins them.
    return _ESCAPE.sub(replace, text).encode("utf-16", "surrogatepass").decode("utf-16")
