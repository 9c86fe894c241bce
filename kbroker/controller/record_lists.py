"""A list of records as JSON text. An entry or a snapshot may hold one for every partition."""

import json
import re
from collections.abc import Sequence

from kbroker.controller.records import Record, from_json, to_json
from kbroker.system.steps import Steps

_RECORDS_PER_STEP = 32
_ENCODER = json.JSONEncoder(separators=(",", ":"))
_DECODER = json.JSONDecoder()
_START = re.compile(r"\s*\[\s*(\]\s*\Z)?")
_SEPARATOR = re.compile(r"\s*(?:,\s*|(\])\s*\Z)")


def encode_records(records: Sequence[Record]) -> Steps[bytes]:
    text = bytearray(b"[")
    for start in range(0, len(records), _RECORDS_PER_STEP):
        content = [to_json(record) for record in records[start : start + _RECORDS_PER_STEP]]
        text += (b"," if start else b"") + _ENCODER.encode(content)[1:-1].encode()
        yield None
    text += b"]"
    return bytes(text)


def decode_records(text: str) -> Steps[list[Record]]:
    """Raises ValueError, or as `from_json` does."""
    records: list[Record] = []
    found = _START.match(text)
    while found and not found[1]:
        content, end = _DECODER.raw_decode(text, found.end())
        records.append(from_json(content))
        found = _SEPARATOR.match(text, end)
        yield None
    if not found:
        raise ValueError("the text is not a list of records")
    return records
