"""Incremental fetch sessions (KIP-227): a fetch costs what changed, not what is subscribed."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from operator import attrgetter

from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.fetch import FetchPartition
from kbroker.replication.fetch_pass import Wanted
from kbroker.replication.partition import Partition
from kbroker.replication.partition_read import PartitionRead, TopicKey
from kbroker.system import seams
from kbroker.system.clock import Clock
from kbroker.system.steps import Steps

NO_SESSION = 0
MAX_PARTITIONS_IN_SESSIONS = 200_000
_EVICTABLE_AFTER_MS = 120_000
_LAST_EPOCH = 2**31 - 1
_MAX_KEPT_NAME_CHARS = 249  # No topic has a longer name.
_ENTRIES_PER_STEP = 128
_PARTITIONS_PER_STEP = 256
_AS_WANTED = attrgetter("topic", "position")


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
            self.watched.watchers.pop(self._on_change, None)
        self.watched = partition
        if partition:
            partition.watchers[self._on_change] = None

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
        self.is_closed = False
        self.size = 0  # The number of its partitions.
        # Sessions are bounded by a count, which bounds memory only if their names are short.
        self.has_overlong_name = False
        self.changes = 0  # How often its partitions have changed.
        self.watchers: dict[Callable[[], None], None] = {}
        self._entries: dict[tuple[TopicKey, int], _Entry] = {}
        # The entries that may have something to report, in the order in which they are read.
        self._marked: dict[_Entry, None] = {}

    def want(self, wanted: list[Wanted]) -> None:
        for topic, position in wanted:
            entry = self._entries.get((topic, position.partition))
            if entry is None:
                entry = self._entries[topic, position.partition] = _Entry(self, topic, position)
                self.size += 1
                self.has_overlong_name |= len(topic) > _MAX_KEPT_NAME_CHARS
            entry.position = position
            self._marked[entry] = None

    def forget(self, keys: list[tuple[TopicKey, int]]) -> None:
        for key in keys:
            if entry := self._entries.pop(key, None):
                entry.watch(None)
                self._marked.pop(entry, None)
                self.size -= 1

    def close(self) -> Steps[None]:
        """The session is empty from the first step on."""
        self.is_closed, self.size = True, 0
        entries, self._entries, self._marked = self._entries, {}, {}
        while entries:
            entries.popitem()[1].watch(None)
            if not len(entries) % _ENTRIES_PER_STEP:
                yield None

    def mark(self, entry: _Entry) -> None:
        self.changes += 1
        self._marked[entry] = None
        for watcher in tuple(self.watchers):
            watcher()

    def to_read(self) -> Iterator[Wanted]:
        return map(_AS_WANTED, list(self._marked))

    def watch(self, reads: list[PartitionRead], is_answer: bool) -> None:
        for read in reads:
            entry = self._entries.get((read.topic, read.position.partition))
            if entry is None:
                continue
            if entry.watched is not read.partition:
                entry.watch(read.partition)
            if read.is_at_end and not is_answer and entry.position is read.position:
                result = read.entry
                offsets = result.high_watermark, result.last_stable_offset, result.log_start_offset
                if offsets == entry.reported:
                    self._marked.pop(entry, None)  # A wake-up need not read it again.

    def report(self, reads: list[PartitionRead]) -> Steps[list[PartitionRead]]:
        """Returns the loaded reads that tell the client something new."""
        news = []
        for count, read in enumerate(reads, 1):
            if not count % _ENTRIES_PER_STEP:
                yield None
            result = read.entry
            entry = self._entries.get((read.topic, result.partition_index))
            if entry is None or entry.position is not read.position:
                continue  # Another request has closed or changed the session in a pause.
            offsets = result.high_watermark, result.last_stable_offset, result.log_start_offset
            must_repeat = result.error_code or read.is_urgent
            if read.batches or must_repeat or offsets != entry.reported:
                news.append(read)
            entry.reported = offsets
            if read.batches:
                if self.next_epoch > 1:
                    # To the back, so that a busy partition cannot keep the others from the reply.
                    self._marked[entry] = self._marked.pop(entry, None)
            elif not must_repeat and read.is_at_end and entry.watched:
                # An entry that is no longer watched has changed since it was read.
                self._marked.pop(entry, None)
        return news


class FetchSessionCache:
    def __init__(self, max_sessions: int, clock: Clock) -> None:
        self._max_sessions = max_sessions
        self._clock = clock
        self._sessions: OrderedDict[int, FetchSession] = OrderedDict()  # Least recently used first.
        self._partition_count = 0

    def __getitem__(self, session_id: int) -> FetchSession:
        return self._sessions[session_id]

    def open(self, wanted: list[Wanted], *, uses_topic_ids: bool) -> Steps[FetchSession | None]:
        """Returns None if the cache is full. The client then goes on with full fetches."""
        if not (yield from self._evict_for(len(wanted))):
            return None
        session_id = NO_SESSION
        while session_id == NO_SESSION or session_id in self._sessions:
            session_id = int.from_bytes(seams.random_bytes(4)) >> 1
        session = self._sessions[session_id] = FetchSession(session_id, uses_topic_ids)
        try:
            yield from self.update(session, wanted, [])
        except ApiError:
            return None
        return session

    def resume(self, session_id: int, epoch: int, *, uses_topic_ids: bool) -> FetchSession:
        session = self._sessions.get(session_id)
        if session is None:
            raise ApiError(Error.FETCH_SESSION_ID_NOT_FOUND)
        if epoch != session.next_epoch:
            raise ApiError(Error.INVALID_FETCH_SESSION_EPOCH)
        if uses_topic_ids != session.uses_topic_ids:
            raise ApiError(Error.FETCH_SESSION_TOPIC_ID_ERROR)
        session.next_epoch = epoch % _LAST_EPOCH + 1
        return session

    def update(
        self, session: FetchSession, wanted: list[Wanted], forgotten: list[tuple[TopicKey, int]]
    ) -> Steps[None]:
        session.used_at_ms = self._clock.monotonic_ms()
        self._sessions.move_to_end(session.id)
        fits = True
        for start in range(0, len(wanted), _ENTRIES_PER_STEP):
            if start:
                yield None
            before = session.size
            leaving = min(before, len(forgotten)) if forgotten else 0
            is_full = self._partition_count - leaving > MAX_PARTITIONS_IN_SESSIONS
            if not (session.is_closed or is_full):
                session.want(wanted[start : start + _ENTRIES_PER_STEP])
                self._partition_count += session.size - before
            if session.is_closed or is_full or session.has_overlong_name:
                fits = False
                break
        for start in range(0, len(forgotten), _ENTRIES_PER_STEP) if forgotten else ():
            yield None
            before = session.size
            session.forget(forgotten[start : start + _ENTRIES_PER_STEP])
            self._partition_count += session.size - before
        if not fits or session.is_closed or self._partition_count > MAX_PARTITIONS_IN_SESSIONS:
            yield from self.close(session.id)
            raise ApiError(Error.FETCH_SESSION_ID_NOT_FOUND)
        if not session.size and session.next_epoch > 1:
            yield from self.close(session.id)

    def close(self, session_id: int) -> Steps[None]:
        if (session := self._sessions.pop(session_id, None)) is not None:
            self._partition_count -= session.size
            yield from session.close()

    def _evict_for(self, partition_count: int) -> Steps[bool]:
        stale_ms = self._clock.monotonic_ms() - _EVICTABLE_AFTER_MS
        while (
            len(self._sessions) >= self._max_sessions
            or self._partition_count + partition_count > MAX_PARTITIONS_IN_SESSIONS
        ):
            oldest = next(iter(self._sessions.values()), None)
            if oldest is None or oldest.used_at_ms > stale_ms:
                return False
            yield from self.close(oldest.id)
        return True


class PartitionWatch:
    """Watches the partitions of a fetch that has no session, from the moment that each is read."""

    def __init__(self) -> None:
        self.watchers: dict[Callable[[], None], None] = {}
        self.changes = 0
        self._partitions: list[Partition] = []

    def watch(self, reads: list[PartitionRead], is_answer: bool) -> None:
        on_change = self._on_change
        for read in () if is_answer else reads:
            if (partition := read.partition) and on_change not in partition.watchers:
                partition.watchers[on_change] = None
                self._partitions.append(partition)

    def release_some(self) -> bool:
        """Stops watching one step's partitions. Returns whether that was all of them."""
        on_change = self._on_change
        for partition in self._partitions[-_PARTITIONS_PER_STEP:]:
            del partition.watchers[on_change]
        del self._partitions[-_PARTITIONS_PER_STEP:]
        return not self._partitions

    def close(self) -> Steps[None]:
        while not self.release_some():
            yield None

    def _on_change(self) -> None:
        self.changes += 1
        for watcher in tuple(self.watchers):
            watcher()
