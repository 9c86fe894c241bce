"""A ledger as records, so that what came before them may be deleted."""

import json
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

VERSION = 1
_PART_BYTES = 32 * 1024


def snapshot(
    ledger: ChannelState, base: int, name: str
) -> Iterator[CheckpointPart | CheckpointEnd]:
    """Of the ledger as it is at this call, however it changes while the records are taken."""
    rows = chain(
        [("settings", *ledger.settings)],
        chain.from_iterable(map(_rows_of, [*ledger.cold.values(), *ledger.warm.values()])),
        (("key", *each) for each in list(ledger.keys.values())),
        (("member", *each) for each in [m for c in ledger.members.values() for m in c.values()]),
    )
    end = CheckpointEnd(VERSION, name, 0, base, ledger.origin, ledger.generation, ledger.time_ms)
    return _records(rows, end)


def _rows_of(channel: Channel) -> Iterator[tuple[object, ...]]:
    for entry in channel.history:
        yield "publication", *entry
    yield "channel", *channel[:-1]


def _records(
    rows: Iterable[tuple[object, ...]], end: CheckpointEnd
) -> Iterator[CheckpointPart | CheckpointEnd]:
    count = 0
    for texts in _in_parts(json.dumps(row, ensure_ascii=False) for row in rows):
        count += 1
        # Escaping all could make the largest publication too long for a record.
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
    """Trusts nothing, since any producer can write to the topic. Raises `ValueError`."""

    def __init__(self, topic_id: bytes, end: CheckpointEnd) -> None:
        self._end = end
        self._ledger = ChannelState(topic_id, end.origin)
        self._ledger.generation, self._ledger.time_ms = end.generation, end.time_ms
        self._history: list[Entry] = []
        self.parts = 0

    def take(self, part: CheckpointPart) -> None:
        if part.id != self._end.id.encode():
            return
        self.parts += 1
        if self._end.version > VERSION:
            return
        try:
            for row in json.loads(part.rows):
                self._take_row(row)
        except (TypeError, RecursionError):
            raise ValueError("a part is not a list of rows") from None

    def finish(self) -> ChannelState:
        if not 0 < self.parts == self._end.parts or self._history:
            raise ValueError("a part is missing")
        self._ledger.notices.clear()
        return self._ledger

    def _take_row(self, row: Any) -> None:
        ledger, label = self._ledger, events.label
        if any(
            isinstance(n, bool) or (isinstance(n, int) and not 0 <= n <= UNLIMITED) for n in row
        ):
            raise ValueError("a number is out of range")
        match row:
            case ["publication", int(time_ms), str(tag), str(user), str(data)]:
                self._history.append((time_ms, label(tag), label(user), events.one_line_json(data)))
            case ["channel", str(name), int(generation), int(offset), int(size), int(ms), int(at)]:
                history, self._history = tuple(self._history), []
                ledger.restore(Channel(label(name), generation, offset, size, ms, at, history))
            case ["key", str(name), str(key), int(time_ms), int(offset), int(generation)]:
                ledger.keys[name, key] = IdempotencyKey(name, key, time_ms, offset, generation)
            case ["member", *fields]:
                events.parse(json.dumps(fields))
                ledger.admit(events.built(Joined, fields))
            case ["settings", *fields]:
                ledger.settings = events.built(SettingsChanged, fields)
            case _:
                raise ValueError("a row is of no known form")
