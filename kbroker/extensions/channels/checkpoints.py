"""Encodes the channel state as checkpoint records, so that earlier records can be deleted."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from kbroker.extensions.channels import events
from kbroker.extensions.channels.events import (
    UNLIMITED,
    CheckpointEnd,
    CheckpointPart,
    Joined,
    SettingsChanged,
)
from kbroker.extensions.channels.state import Channel, ChannelState, Entry, IdempotencyKey
from kbroker.views import exact_json

VERSION = 1
_PART_BYTES = 32 * 1024


def snapshot(state: ChannelState, base: int, name: str) -> Iterator[CheckpointPart | CheckpointEnd]:
    """Encodes the state as of this call, even if it changes while the records are consumed."""
    rows = chain(
        [("settings", *state.settings)],
        chain.from_iterable(
            map(_rows_of, [*state.without_history.values(), *state.with_history.values()])
        ),
        (("key", *each) for each in list(state.keys.values())),
        (("member", *each) for each in [m for c in state.members.values() for m in c.values()]),
    )
    end = CheckpointEnd(VERSION, name, 0, base, state.origin, state.generation, state.time_ms)
    return _records(rows, end)


def _rows_of(channel: Channel) -> Iterator[tuple[object, ...]]:
    for entry in channel.history:
        yield "publication", *entry
    yield "channel", *channel[:-1]


def _records(
    rows: Iterable[tuple[object, ...]], end: CheckpointEnd
) -> Iterator[CheckpointPart | CheckpointEnd]:
    count = 0
    for texts in _in_parts(exact_json.dumps(row, ensure_ascii=False) for row in rows):
        count += 1
        # Escaping all non-ASCII text could make the largest publication too long for a record.
        content = f"[{','.join(texts)}]".encode(errors="backslashreplace")
        yield CheckpointPart(end.id.encode(), content)
    yield end._replace(parts=count)


def _in_parts(texts: Iterable[str]) -> Iterator[list[str]]:
    part, size = list[str](), 0
    for text in texts:
        if size >= _PART_BYTES:
            yield part
            part, size = [], 0
        part.append(text)
        size += len(text)
    yield part


class CheckpointRestorer:
    """Validates every row, since any producer can write to the topic. Raises `ValueError`."""

    def __init__(self, topic_id: bytes, end: CheckpointEnd) -> None:
        self._end = end
        self._state = ChannelState(topic_id, end.origin)
        self._state.generation, self._state.time_ms = end.generation, end.time_ms
        self._history: list[Entry] = []
        self.parts = 0

    def take(self, part: CheckpointPart) -> None:
        if part.id != self._end.id.encode():
            return
        self.parts += 1
        if self._end.version > VERSION:
            return
        try:
            for row in exact_json.loads(part.rows):
                self._take_row(row)
        except (TypeError, RecursionError):
            raise ValueError("a part is not a list of rows") from None

    def finish(self) -> ChannelState:
        if not 0 < self.parts == self._end.parts or self._history:
            raise ValueError("a part is missing")
        self._state.notices.clear()
        return self._state

    def _take_row(self, row: Any) -> None:
        state, label = self._state, events.label
        if any(
            isinstance(n, bool) or (isinstance(n, int) and not 0 <= n <= UNLIMITED) for n in row
        ):
            raise ValueError("a number is out of range")
        match row:
            case ["publication", int(time_ms), str(tag), str(user), str(data)]:
                self._history.append((time_ms, label(tag), label(user), events.one_line_json(data)))
            case ["channel", str(name), int(generation), int(offset), int(size), int(ms), int(at)]:
                history, self._history = tuple(self._history), []
                state.restore(Channel(label(name), generation, offset, size, ms, at, history))
            case ["key", str(name), str(key), int(time_ms), int(offset), int(generation)]:
                state.keys[name, key] = IdempotencyKey(name, key, time_ms, offset, generation)
            case ["member", *fields]:
                events.parse(exact_json.dumps(fields))
                state.add_member(events.built(Joined, fields))
            case ["settings", *fields]:
                state.settings = events.built(SettingsChanged, fields)
            case _:
                raise ValueError("a row is of no known form")
