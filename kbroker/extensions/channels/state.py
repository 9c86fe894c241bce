"""The state of all channels, replayed from their topic. Every node computes the same state."""

from collections import OrderedDict
from functools import lru_cache
from hashlib import blake2s
from typing import NamedTuple

from kbroker.extensions.channels.events import (
    UNLIMITED,
    Cleared,
    Event,
    Joined,
    Left,
    LimitsChanged,
    LogDiverged,
    Published,
    SettingsChanged,
)

# These apply before a log's first settings. Stored logs depend on them, so they never change.
FIRST_SETTINGS = SettingsChanged(1000, 86_400_000, 128 * 1024 * 1024, 1_000_000)
KEY_LIFETIME_MS = 300_000
MAX_KEYS = 100_000
MAX_MEMBERS = 200_000
_ENTRY_OVERHEAD_BYTES = 200

# Time, tag, user and data. The garbage collector does not track a plain tuple of these.
Entry = tuple[int, str, str, str]


class ChannelPosition(NamedTuple):
    offset: int
    epoch: str


class Channel(NamedTuple):
    """Never changed in place, so a list of them is a snapshot."""

    name: str
    generation: int
    offset: int = 0
    history_size: int = UNLIMITED
    history_ms: int = UNLIMITED
    used_at: int = 0  # The log's offset of its last change.
    history: tuple[Entry, ...] = ()


class IdempotencyKey(NamedTuple):
    channel: str
    key: str
    time_ms: int
    offset: int
    generation: int


class Publication(NamedTuple):
    channel: str
    position: ChannelPosition
    entry: Entry


class MemberLeft(NamedTuple):
    channel: str
    member: Joined


class ChannelEvicted(NamedTuple):
    channel: str
    position: ChannelPosition  # Where the channel starts again.


Notice = Publication | Joined | MemberLeft | ChannelEvicted


class ChannelState:
    def __init__(self, topic_id: bytes, origin: int) -> None:
        self.origin = origin  # The log's offset since which nothing has been lost.
        self.generation = 0  # Of channels that begin now. It rises when one is forgotten.
        self.time_ms = 0
        self.settings = FIRST_SETTINGS
        # Both are ordered least recently used first.
        self.with_history: OrderedDict[str, Channel] = OrderedDict()
        self.without_history: OrderedDict[str, Channel] = OrderedDict()
        self.history_bytes = 0
        self.keys: OrderedDict[tuple[str, str], IdempotencyKey] = OrderedDict()
        self.members: dict[str, dict[str, Joined]] = {}  # By channel and client.
        self.members_on: dict[int, dict[tuple[str, str], Joined]] = {}  # By node.
        self.notices: list[Notice] = []  # For the reader to take.
        self._member_count = 0
        self._topic_id = topic_id

    def channel(self, name: str) -> Channel:
        return (
            self.with_history.get(name)
            or self.without_history.get(name)
            or Channel(name, self.generation)
        )

    def position_of(self, counted: Channel | IdempotencyKey) -> ChannelPosition:
        return ChannelPosition(
            counted.offset, _epoch(self._topic_id, self.origin, counted.generation)
        )

    def limits_of(self, channel: Channel) -> tuple[int, int]:
        size, age_ms = self.settings[:2]
        return min(size, channel.history_size), min(age_ms, channel.history_ms)

    def history_of(self, channel: Channel, now_ms: int) -> tuple[Entry, ...]:
        """The last entry has the channel's offset."""
        history, (size, age_ms) = channel.history, self.limits_of(channel)
        first, through_ms = max(0, len(history) - size), max(now_ms, self.time_ms) - age_ms
        while first < len(history) and history[first][0] <= through_ms:
            first += 1
        return history[first:]

    def member(self, channel: str, client: str) -> Joined | None:
        return self.members[channel].get(client) if channel in self.members else None

    def apply(self, event: Event, offset: int, time_ms: int) -> ChannelPosition | None:
        """Returns a publication's position."""
        self.time_ms = min(max(self.time_ms, time_ms), UNLIMITED)
        position = None
        match event:
            case Published():
                position = self._publish(event, offset)
            case Joined():
                self.add_member(event)
            case Left(name, client):
                self._remove_member(name, client)
            case Cleared(name) if name in self.with_history:
                self._clear_history(self.with_history[name]._replace(used_at=offset))
            case LimitsChanged(name, size, age_ms):
                channel = self._trimmed(self.channel(name))  # A higher limit brings nothing back.
                channel = channel._replace(history_size=size, history_ms=age_ms, used_at=offset)
                self._store(self._trimmed(channel))
            case SettingsChanged():
                self.settings = event
            case LogDiverged():
                self.origin = offset + 1
        self._keep_within_bounds()
        return position

    def add_member(self, member: Joined) -> None:
        if self._member_count < MAX_MEMBERS and not self.member(*member[:2]):
            self.members.setdefault(member.channel, {})[member.client] = member
            self.members_on.setdefault(member.node, {})[member[:2]] = member
            self._member_count += 1
            self.notices.append(member)

    def restore(self, channel: Channel) -> None:
        self.history_bytes += history_bytes_of(channel.history)
        self._store(channel)

    def _remove_member(self, name: str, client: str) -> None:
        if member := self.member(name, client):
            del self.members[name][client], self.members_on[member.node][name, client]
            if not self.members[name]:
                del self.members[name]
            if not self.members_on[member.node]:
                del self.members_on[member.node]
            self._member_count -= 1
            self.notices.append(MemberLeft(name, member))

    def _publish(self, event: Published, at: int) -> ChannelPosition:
        name, data, tag, user, key = event
        if key and (used := self._used_key(name, key)):
            return self.position_of(used)
        old, entry = self.channel(name), (self.time_ms, tag, user, data)
        self.history_bytes += history_bytes_of((entry,))
        history = *old.history, entry
        channel = Channel(name, old.generation, old.offset + 1, *old[3:5], at, history)
        self._store(self._trimmed(channel))
        if key:
            self.keys[name, key] = IdempotencyKey(
                name, key, self.time_ms, channel.offset, old.generation
            )
        position = self.position_of(channel)
        self.notices.append(Publication(name, position, entry))
        return position

    def _used_key(self, name: str, key: str) -> IdempotencyKey | None:
        keys, through_ms = self.keys, self.time_ms - KEY_LIFETIME_MS
        while keys and (len(keys) > MAX_KEYS or next(iter(keys.values())).time_ms <= through_ms):
            keys.popitem(last=False)
        return keys.get((name, key))

    def _trimmed(self, channel: Channel) -> Channel:
        kept = self.history_of(channel, 0)
        if not (count := len(channel.history) - len(kept)):
            return channel
        self.history_bytes -= history_bytes_of(channel.history[:count])
        return channel._replace(history=kept)

    def _store(self, channel: Channel) -> None:
        self.with_history.pop(channel.name, None)
        self.without_history.pop(channel.name, None)
        (self.with_history if channel.history else self.without_history)[channel.name] = channel

    def _clear_history(self, channel: Channel) -> None:
        self.history_bytes -= history_bytes_of(channel.history)
        self._store(channel._replace(history=()))

    def _keep_within_bounds(self) -> None:
        settings, with_history = self.settings, self.with_history
        while with_history:
            oldest = next(iter(with_history.values()))
            if oldest.history[-1][0] <= self.time_ms - settings.history_ms:
                self._clear_history(oldest)
            elif self.history_bytes <= settings.history_bytes:
                break
            elif len(oldest.history) == 1:
                self._clear_history(oldest)
            else:
                self.history_bytes -= history_bytes_of(oldest.history[:1])
                with_history[oldest.name] = oldest._replace(history=oldest.history[1:])
        while len(with_history) + len(self.without_history) > settings.max_channels:
            order = min(
                filter(None, (self.without_history, with_history)),
                key=lambda o: next(iter(o.values())).used_at,
            )
            name, channel = order.popitem(last=False)
            self.history_bytes -= history_bytes_of(channel.history)
            self.generation += 1
            self.notices.append(ChannelEvicted(name, self.position_of(self.channel(name))))


def history_bytes_of(entries: tuple[Entry, ...]) -> int:
    """An upper bound on the entries' size, in memory or in UTF-8. Stored logs depend on it."""
    total = 0
    for _, tag, user, data in entries:
        size = len(tag) + len(user) + len(data)
        is_ascii = tag.isascii() and user.isascii() and data.isascii()
        total += _ENTRY_OVERHEAD_BYTES + (size if is_ascii else 4 * size)
    return total


@lru_cache(1024)
def _epoch(topic_id: bytes, origin: int, generation: int) -> str:
    return blake2s(b"%b:%d:%d" % (topic_id, origin, generation), digest_size=6).hexdigest()
