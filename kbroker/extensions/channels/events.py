"""The events that the channels topic's records encode. docs/channels.md has the format."""

import json
import math
import re
from collections.abc import Iterable
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

from kbroker.protocol.records import TAG_HEADER, Record
from kbroker.views import exact_json

MAX_DATA_BYTES = 256 * 1024
MAX_FIELDS_BYTES = 8 * 1024
MAX_LABEL_BYTES = 255
MAX_DEPTH = 100  # Python's own limit differs between versions, and all nodes must judge alike.
UNLIMITED = 2**62

KIND_HEADER, CHECKPOINT_HEADER = b"kbroker-event", b"kbroker-checkpoint"
_KEY_HEADER, _USER_HEADER = b"idempotency-key", b"user"
HEADER_NAMES = KIND_HEADER, CHECKPOINT_HEADER, TAG_HEADER, _KEY_HEADER, _USER_HEADER
_NOT_IN_LABELS = re.compile("[\0-\x1f\x7f\ud800-\udfff]")
_ALL_BUT_BRACKETS = re.compile(r'"(?:[^"\\]|\\.)*+"?|[^\[\]{}"]+', re.DOTALL)


class Published(NamedTuple):
    channel: str
    data: str  # JSON, on one line.
    tag: str = ""
    user: str = ""
    key: str = ""


class Joined(NamedTuple):
    channel: str
    client: str
    node: int
    user: str
    info: dict[str, Any]


class Left(NamedTuple):
    channel: str
    client: str


class Cleared(NamedTuple):
    channel: str


class LimitsChanged(NamedTuple):
    channel: str
    history_size: int
    history_ms: int


class SettingsChanged(NamedTuple):
    """Settings are in the log so that they change at the same offset on every node."""

    history_size: int
    history_ms: int
    history_bytes: int
    max_channels: int


class LogDiverged(NamedTuple):
    """A node has read records that the log no longer has."""


class CheckpointPart(NamedTuple):
    id: bytes
    rows: bytes


class CheckpointEnd(NamedTuple):
    version: int
    id: str
    parts: int
    base: int  # The checkpoint holds the state before this offset.
    origin: int
    generation: int
    time_ms: int


Event = (
    Published
    | Joined
    | Left
    | Cleared
    | LimitsChanged
    | SettingsChanged
    | LogDiverged
    | CheckpointPart
    | CheckpointEnd
)
_E = TypeVar("_E", bound=Event)
END_KIND = b"checkpoint-end"
_PUBLICATION_KIND, _PART_KIND = b"publication", b"checkpoint-part"
_KINDS: dict[bytes, type[Event]] = {
    b"join": Joined,
    b"leave": Left,
    b"clear": Cleared,
    b"limit": LimitsChanged,
    b"settings": SettingsChanged,
    b"break": LogDiverged,
    END_KIND: CheckpointEnd,
}
_KIND_OF = {event: kind for kind, event in _KINDS.items()}


def encode(event: Event, now_ms: int) -> Record:
    if isinstance(event, Published):
        labels = (TAG_HEADER, event.tag), (_USER_HEADER, event.user), (_KEY_HEADER, event.key)
        headers = [(name, text.encode()) for name, text in labels if text]
        return Record(event.channel.encode(), event.data.encode(), now_ms, headers)
    if isinstance(event, CheckpointPart):
        headers = [(KIND_HEADER, _PART_KIND), (CHECKPOINT_HEADER, event.id)]
        return Record(None, event.rows, now_ms, headers)
    fields = event._asdict()
    key = fields.pop("channel").encode() if "channel" in fields else None
    value = exact_json.dumps(fields).encode()
    return Record(key, value, now_ms, [(KIND_HEADER, _KIND_OF[type(event)])])


def decode(record: Record) -> Event:
    """Raises `ValueError`."""
    headers = {name: value or b"" for name, value in record.headers}
    kind, value = headers.get(KIND_HEADER, _PUBLICATION_KIND), record.value or b""
    if kind == _PUBLICATION_KIND:
        labels = (headers.get(name, b"") for name in (TAG_HEADER, _USER_HEADER, _KEY_HEADER))
        return Published(
            channel_name((record.key or b"").decode()),
            one_line_json(value.decode()),
            *(label(each.decode()) if each else "" for each in labels),
        )
    if kind == _PART_KIND:
        return CheckpointPart(headers.get(CHECKPOINT_HEADER, b""), value)
    if kind not in _KINDS or len(value) > MAX_FIELDS_BYTES:
        raise ValueError("it is of no known kind, or too long")
    if not isinstance(fields := parse(value.decode()), dict):
        raise ValueError("its value is not an object")
    fields["channel"] = (record.key or b"").decode()
    return built(_KINDS[kind], map(fields.get, _KINDS[kind]._fields))


def built(kind: type[_E], values: Iterable[Any]) -> _E:
    """Raises `ValueError` unless each value suits its field."""
    given = dict(zip(kind._fields, values, strict=True))
    for name, value in given.items():
        wanted = kind.__annotations__[name]
        if type(value) is not getattr(wanted, "__origin__", wanted):
            raise ValueError(f"{name} is missing, or of the wrong type")
        if isinstance(value, int) and not 0 <= value <= UNLIMITED:
            raise ValueError(f"{name} is out of range")
        if isinstance(value, str):
            channel_name(value) if name == "channel" else label(value)
    event: Any = kind(**given)
    return event  # type: ignore[no-any-return]


def channel_name(text: str) -> str:
    if not text:
        raise ValueError("it is empty")
    return label(text)


def label(text: str) -> str:
    if _NOT_IN_LABELS.search(text) or len(text.encode()) > MAX_LABEL_BYTES:
        raise ValueError(f"it has a control character, or more than {MAX_LABEL_BYTES} bytes")
    return text


def one_line_json(text: str) -> str:
    if len(text.encode()) > MAX_DATA_BYTES:
        raise ValueError(f"it has more than {MAX_DATA_BYTES} bytes")
    parse(text)
    return text.replace("\n", " ").replace("\r", " ")  # JSON has them only between its tokens.


def parse(text: str, max_depth: int = MAX_DEPTH) -> Any:
    """Accepts only JSON that a browser parses the same way. Raises `ValueError`."""
    if text.count("[") + text.count("{") > max_depth:
        steps = (1 if each in "[{" else -1 for each in _ALL_BUT_BRACKETS.sub("", text))
        if max(accumulate(steps), default=0) > max_depth:
            raise ValueError(f"it is nested more than {max_depth} deep")
    return _DECODER.decode(text)


def _finite(text: str) -> exact_json.NumberText:
    if not math.isfinite(float(text)):
        raise ValueError(f"it has a number that is not finite in a browser: {text[:40]}")
    return exact_json.NumberText(text)


_DECODER = json.JSONDecoder(parse_constant=_finite, parse_float=_finite)
