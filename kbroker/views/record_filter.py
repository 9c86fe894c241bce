"""What a search wants of a record's contents, as people write it."""

from collections.abc import Sequence
from typing import NamedTuple

MAX_CONDITIONS = 16  # On headers, and again on fields.


class RecordFilter(NamedTuple):
    """A record must meet every condition."""

    value_part: bytes = b""
    is_text: bool = True  # Then the part may also be in the value's decoded JSON.
    headers: Sequence[tuple[str, bytes | None]] = ()  # None is any value.
    fields: Sequence[tuple[str, str]] = ()
    decoded_key: str | None = None

    @property
    def is_empty(self) -> bool:
        return not (self.value_part or self.headers or self.fields) and self.decoded_key is None


def parse_hex(text: str) -> bytes:
    try:
        return bytes.fromhex(text.strip().lower().removeprefix("0x"))
    except ValueError:
        raise ValueError(f"{text[:40]!r} is not pairs of hex digits, such as 00 2a") from None


def parse_headers(texts: Sequence[str]) -> list[tuple[str, bytes | None]]:
    split = (text.partition("=") for text in _bounded(texts))
    return [(name, value.encode() if equals else None) for name, equals, value in split]


def parse_fields(texts: Sequence[str]) -> list[tuple[str, str]]:
    fields = []
    for text in _bounded(texts):
        path, equals, value = text.partition("=")
        if not (path and equals):
            raise ValueError(f"{text[:40]!r} is not PATH=VALUE, such as customer.id=4711")
        fields.append((path, value))
    return fields


def _bounded(texts: Sequence[str]) -> Sequence[str]:
    if len(texts) > MAX_CONDITIONS:
        raise ValueError(f"a search takes up to {MAX_CONDITIONS} headers, and as many fields")
    return texts
