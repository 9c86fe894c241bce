"""Builds records from a test's Python values."""

import json
from collections.abc import Iterable, Mapping

from kbroker.protocol.records import Record

Headers = Mapping[str, object] | Iterable[tuple[str, object]]


def record_of(value: object, key: object, headers: Headers, timestamp_ms: int | None) -> Record:
    pairs = headers.items() if isinstance(headers, Mapping) else headers
    encoded = [(str(name).encode(), _encoded(content)) for name, content in pairs]
    return Record(
        _encoded(key), _encoded(value), -1 if timestamp_ms is None else timestamp_ms, encoded
    )


def _encoded(content: object) -> bytes | None:
    if content is None:
        return None
    if isinstance(content, bytes | bytearray | memoryview):
        return bytes(content)
    return (content if isinstance(content, str) else json.dumps(content)).encode()
