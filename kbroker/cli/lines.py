"""Reads the lines of a file or a pipe as soon as they arrive."""

import codecs
import json
from collections.abc import Iterator
from functools import partial
from io import BufferedReader
from itertools import chain

from kbroker.errors import KbrokerError

MAX_LINE_BYTES = 100 * 1024 * 1024
_READ_BYTES = 1024 * 1024


def line_groups(file: BufferedReader) -> Iterator[list[bytes]]:
    """Yields the lines of each read, without line ends. They stay bytes, since a record may be
    binary, unless a byte-order mark says that they are UTF-16 or UTF-32, which becomes UTF-8."""
    rest = bytearray()
    for data in _as_utf8(file):
        rest += data
        if b"\n" in data:
            *lines, last = bytes(rest).split(b"\n")
            rest[:] = last
            yield [line.removesuffix(b"\r") for line in lines]
        if len(rest) > MAX_LINE_BYTES:
            raise KbrokerError("a line is longer than 100 MiB; give one record on each line")
    if rest:
        yield [bytes(rest).removesuffix(b"\r")]


def _as_utf8(file: BufferedReader) -> Iterator[bytes]:
    reads = iter(partial(file.read1, _READ_BYTES), b"")
    first = next(reads, b"")
    # The mark of big-endian UTF-32 is left out: a binary record may begin with that number.
    if not first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        yield from chain([first.removeprefix(codecs.BOM_UTF8)], reads)
        return
    encoding = json.detect_encoding(first).upper()
    try:
        yield from map(str.encode, codecs.iterdecode(chain([first], reads), encoding))
    except UnicodeError:
        raise KbrokerError(f"the input starts as {encoding} and is not; save it as UTF-8") from None
