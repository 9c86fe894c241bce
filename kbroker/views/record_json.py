"""Records as JSON, and that JSON back into records."""

import base64
import json
import re
from typing import Any

from kbroker.client.consumer import Message
from kbroker.protocol.records import Record
from kbroker.views import exact_json

_FIELDS = {"topic", "partition", "offset", "timestamp", "headers", "header_list"}
_FIELDS |= {"key", "key_base64", "value", "value_base64"}
# What a read adds about a key or value. The bytes beside them decide what is written.
_FIELDS |= {
    f"{field}_{added}"
    for field in ("key", "value")
    for added in ("size", "decoded", "decode_error", "schema_id", "schema_guid")
}
_NOT_A_SEPARATOR = re.compile(r"[^\s:,]")


def as_json(message: Message) -> dict[str, Any]:
    topic, partition, offset, timestamp, key, value, headers = message
    place = {"topic": topic, "partition": partition, "offset": offset, "timestamp": timestamp}
    listed = [{"key": name, **_field("value", data)} for name, data in headers]
    return place | _field("key", key) | _field("value", value) | {"headers": listed}


def from_json(content: Any, now_ms: int, hint: str = "") -> tuple[int | None, Record]:
    """Returns the partition, if one is given, and the record. Raises `ValueError`."""
    if not isinstance(content, dict) or content.keys().isdisjoint({"value", "value_base64"}):
        raise ValueError(f'it needs a "value"{hint}')
    if unknown := content.keys() - _FIELDS:
        raise ValueError(f"a record has no {min(unknown)!r}{hint}")
    partition, timestamp = content.get("partition"), content.get("timestamp", now_ms)
    if type(timestamp) is not int or not -1 <= timestamp < 2**63:
        raise ValueError('"timestamp" must be in epoch milliseconds')
    if partition is not None and type(partition) is not int:
        raise ValueError('"partition" must be a number')
    given = content.get("header_list") or content.get("headers") or []
    if isinstance(given, dict):
        given = [{"key": name, "value": data} for name, data in given.items()]
    try:
        headers = [(_header_name(each), _data(each, "value")) for each in given]
    except (TypeError, KeyError, AttributeError):
        raise ValueError('"headers" must be an object, or a list of "key" and "value"') from None
    return partition, Record(_data(content, "key"), _data(content, "value"), timestamp, headers)


def as_bytes(content: object) -> bytes | None:
    """A string is its text, and any other JSON is its JSON."""
    if content is None:
        return None
    if not isinstance(content, str):
        content = exact_json.dumps(content, ensure_ascii=False, separators=(",", ":"))
    return content.encode()


def field_texts(text: str) -> dict[str, str]:
    """The fields of a valid JSON object, each as it is written, so that no number is rounded."""
    fields, decoder = {}, json.JSONDecoder()
    start = text.index("{") + 1
    while text[start := _after_separators(text, start)] != "}":
        name, start = decoder.raw_decode(text, start)
        start = _after_separators(text, start)
        end = decoder.raw_decode(text, start)[1]
        fields[name], start = text[start:end], end
    return fields


def _after_separators(text: str, start: int) -> int:
    found = _NOT_A_SEPARATOR.search(text, start)
    assert found, "an object ends with a brace"
    return found.start()


def _field(name: str, data: bytes | None) -> dict[str, str | None]:
    try:
        return {name: None if data is None else data.decode()}
    except UnicodeError:
        return {f"{name}_base64": base64.b64encode(data or b"").decode()}


def _header_name(header: dict[str, Any]) -> bytes:
    if (encoded := header.get("key_base64")) is not None:
        return base64.b64decode(str(encoded), validate=True)
    name: bytes = header["key"].encode()
    return name


def _data(content: dict[str, Any], name: str) -> bytes | None:
    if (encoded := content.get(f"{name}_base64")) is not None:
        return base64.b64decode(str(encoded), validate=True)
    return as_bytes(content.get(name))
