"""Incremental fetch sessions (KIP-227): a fetch costs what changed, not what is subscribed."""

import os
from collections import OrderedDict
from collections.abc import Callable, Iterable
from contextlib import suppress

from kbroker.protocol.errors import Error, RefusalError
from kbroker.protocol.messages.fetch import FetchedPartition, FetchPartition
from kbroker.replication.fetching import PartitionRead, TopicKey, Wanted
from kbroker.replication.partition import Partition
from kbroker.system.clock import Clock

NO_SESSION = 0
MAX_PARTITIONS_IN_SESSIONS = 200_000
_EVICTABLE_AFTER_MS = 120_000
_LAST_EPOCH = 2**31 - 1
_MAX_KEPT_NAME_CHARS = 249  # No topic has a longer name.


class _Entry:
    __slots__ = ("position", "reported", "session", "topic", "watched")

    def __init__(self, session: "FetchSession", topic: TopicKey, position: FetchPartition) -> None:
        self.session = session
        self.topic = topic
        self.position = position
        self.reported: tuple[int, int, int] | None = None  # The offsets that the client knows.
        self.watched: Partition | None = None

    def watch(self, partition: Partition | None) -> None:
        if self.watched:
            self.watched.watchers.discard(self._on_change)
        self.watched = partition
        if partition:
            partition.watchers.add(self._on_change)

    def _on_change(self) -> None:
        # Once is enough until the next read, so an abandoned session costs appends nothing.
        self.watch(None)
        self.session.mark(self)


class FetchSession:
    def __init__(self, session_id: int, uses_topic_ids: bool) -> None:
        self.id = session_id
        self.uses_topic_ids = uses_topic_ids
        self.next_epoch = 1
        self.used_at_ms = 0.0
        self.watchers: set[Callable[[], None]] = set()
        self._entries: dict[tuple[TopicKey, int], _Entry] = {}
        # Those that may have something to report, in the order in which they get their turn.
        self._marked: dict[_Entry, None] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def update(
        self,
        wanted: Iterable[Wanted],
        forgotten: Iterable[tuple[TopicKey, int]],
    ) -> None:
        for topic, position in wanted:
            entry = self._entries.get((topic, position.partition))
            if entry is None:
                entry = self._entries[topic, position.partition] = _Entry(self, topic, position)
            entry.position = position
            self._marked[entry] = None
        for key in forgotten:
            if entry := self._entries.pop(key, None):
                entry.watch(None)
                self._marked.pop(entry, None)

    def close(self) -> None:
        self.update([], list(self._entries))

    def mark(self, entry: _Entry) -> None:
        self._marked[entry] = None
        for watcher in tuple(self.watchers):
            watcher()

    def to_read(self) -> list[Wanted]:
        return [(entry.topic, entry.position) for entry in self._marked]

    def watch(self, reads: list[PartitionRead]) -> None:
        for read in reads:
            self._entries[read.topic, read.entry.partition_index].watch(read.partition)

    def report(self, reads: list[PartitionRead]) -> list[tuple[TopicKey, FetchedPartition]]:
        """Those of the reads that tell the client something new."""
        news = []
        for read in reads:
            result = read.load()
            entry = self._entries[read.topic, result.partition_index]
            offsets = result.high_watermark, result.last_stable_offset, result.log_start_offset
            must_repeat = result.error_code or read.is_urgent
            if read.batches or must_repeat or offsets != entry.reported:
                news.append((read.topic, result))
            entry.reported = offsets
            if read.batches:
                if self.next_epoch > 1:
                    # To the back, so that a busy partition cannot keep the others from the reply.
                    self._marked[entry] = self._marked.pop(entry)
            elif not must_repeat and read.is_at_end:
                del self._marked[entry]
        return news


class FetchSessions:
    def __init__(self, max_sessions: int, clock: Clock) -> None:
        self._max_sessions = max_sessions
        self._clock = clock
        self._sessions: OrderedDict[int, FetchSession] = OrderedDict()  # Least recently used first.
        self._partition_count = 0

    def open(self, wanted: list[Wanted], *, uses_topic_ids: bool) -> FetchSession | None:
        """None if there is no room. The client then goes on with full fetches."""
        if _has_overlong_name(wanted) or not self._make_room(len(wanted)):
            return None
        session_id = NO_SESSION
        while session_id == NO_SESSION or session_id in self._sessions:
            session_id = int.from_bytes(os.urandom(4)) >> 1
        session = self._sessions[session_id] = FetchSession(session_id, uses_topic_ids)
        self.update(session, wanted, [])
        return session

    def resume(self, session_id: int, epoch: int, *, uses_topic_ids: bool) -> FetchSession:
        session = self._sessions.get(session_id)
        if session is None:
            raise RefusalError(Error.FETCH_SESSION_ID_NOT_FOUND)
        if epoch != session.next_epoch:
            raise RefusalError(Error.INVALID_FETCH_SESSION_EPOCH)
        if uses_topic_ids != session.uses_topic_ids:
            raise RefusalError(Error.FETCH_SESSION_TOPIC_ID_ERROR)
        session.next_epoch = epoch % _LAST_EPOCH + 1
        return session

    def update(
        self,
        session: FetchSession,
        wanted: list[Wanted],
        forgotten: list[tuple[TopicKey, int]],
    ) -> None:
        self._partition_count -= len(session)
        session.update(wanted, forgotten)
        self._partition_count += len(session)
        session.used_at_ms = self._clock.monotonic_ms()
        self._sessions.move_to_end(session.id)
        if self._partition_count > MAX_PARTITIONS_IN_SESSIONS or _has_overlong_name(wanted):
            self.close(session.id)
            raise RefusalError(Error.FETCH_SESSION_ID_NOT_FOUND)
        if not session and session.next_epoch > 1:
            self.close(session.id)

    def close(self, session_id: int) -> None:
        with suppress(KeyError):
            session = self._sessions.pop(session_id)
            self._partition_count -= len(session)
            session.close()

    def _make_room(self, partition_count: int) -> bool:
        stale_ms = self._clock.monotonic_ms() - _EVICTABLE_AFTER_MS
        while (
            len(self._sessions) >= self._max_sessions
            or self._partition_count + partition_count > MAX_PARTITIONS_IN_SESSIONS
        ):
            oldest = next(iter(self._sessions.values()), None)
            if oldest is None or oldest.used_at_ms > stale_ms:
                return False
            self.close(oldest.id)
        return True


def _has_overlong_name(wanted: list[Wanted]) -> bool:
    """Sessions are bounded by a count, which bounds memory only if their names are short."""
    return any(len(topic) > _MAX_KEPT_NAME_CHARS for topic, _ in wanted)
