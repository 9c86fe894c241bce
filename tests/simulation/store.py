"""A metadata store in place of etcd: a log with snapshots, and sessions that expire."""

import asyncio
import json
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import count

from kbroker.cluster.etcd_backend import EtcdBackend
from kbroker.controller.controller import Controller
from kbroker.controller.etcd_gateway import ATTEMPT_S, RETRY_FOR_S
from kbroker.controller.etcd_store import EtcdHead
from kbroker.controller.local_store import LocalStore
from kbroker.controller.record_serde import encode_records, from_json
from kbroker.controller.store import StoreTail, StoreUnavailableError
from kbroker.system.scheduler import resolve
from kbroker.system.steps import unpaced

STORE_HOST = "store"
# The seed picks one. They are far fewer than in etcd, so that short runs trim the log too.
_ENTRIES_BEFORE_SNAPSHOT = 2, 4, 12
_ENTRIES_PER_READ = 8
_ROUND_PAUSE_S = 0.1
_LATENCY_S = 0.002
_LATENESS_S = 6, 10  # Mostly longer than a writer retries.
_NO_ANSWER = object()


class SimulatedStore:
    """The server. It runs in a process of its own, so a request outlives its sender."""

    def __init__(self, loop, network, timeline):
        self.head = None
        # Each is the number of such faults that are under way.
        self.outages = self.slowdowns = self.lost_answers = self.late_writes = 0
        self._loop, self._network, self._timeline = loop, network, timeline
        self._process = loop.new_process(STORE_HOST)
        self._rng = loop.rng("store")
        self.entries_before_snapshot = self._rng.choice(_ENTRIES_BEFORE_SNAPSHOT)
        self._unanswered_hosts = []
        self._entries = {}  # By position: the writer and the encoded records.
        self._snapshot = b""
        self._sessions = {}  # By id: the granted time and the deadline.
        self._numbers = count(1)
        self._watchers = {}
        self._process.spawn(self._expire_sessions())

    def send(self, host, operation, is_write):
        """Returns the future of the answer, which may never come."""
        answer, delay_s = self._loop.create_future(), self._latency_s()
        if self._is_cut(host, STORE_HOST):
            return answer
        if is_write and self.late_writes:
            delay_s += self._rng.uniform(*_LATENESS_S)
        self._later(delay_s, self._serve, host, operation, is_write, answer)
        return answer

    @contextmanager
    def losing_answers_to(self, host):
        """The host's writes take effect, and it is not told."""
        self._unanswered_hosts.append(host)
        yield
        self._unanswered_hosts.remove(host)

    def watch(self, host, has_changed):
        self._watchers[host] = has_changed

    def new_writer(self):
        return next(self._numbers)

    # The operations. Each takes effect at one instant.

    def begin(self, cluster_id, history, position, text):
        if self.head is None:
            self.head = EtcdHead(cluster_id, history, position, position, {"position": position})
            self._snapshot = text

    def read_from(self, position):
        end = self.head.end
        if position < end and position not in self._entries:
            if position:
                self._timeline.count("metadata caught up from a snapshot")
            return StoreTail([_decode(self._snapshot)], self.head.snapshot["position"], True, True)
        page_end = min(end, position + _ENTRIES_PER_READ)
        entries = [_decode(self._entries[each][1]) for each in range(position, page_end)]
        return StoreTail(entries, page_end, has_more=page_end < end)

    def append(self, end, writer, text):
        """Whether the entry at `end` is this writer's, or None if it was trimmed."""
        if end == self.head.end:
            self._entries[end] = writer, text
            self.head = replace(self.head, end=end + 1)
            self._announce()
        return self._entries[end][0] == writer if end in self._entries else None

    def has_entry_of(self, end, writer):
        return end in self._entries and self._entries[end][0] == writer

    def save_snapshot(self, end, text):
        previous = self.head.snapshot["position"]
        if end == self.head.end > previous:
            self._entries = {at: entry for at, entry in self._entries.items() if at >= previous}
            self.head, self._snapshot = replace(self.head, snapshot={"position": end}), text

    def open_session(self, granted_s):
        session = str(next(self._numbers))
        self._sessions[session] = granted_s, self._loop.time() + granted_s
        return session

    def renew_session(self, session):
        if granted_s := self.times_of(session)[0]:
            self._sessions[session] = granted_s, self._loop.time() + granted_s
        return bool(granted_s)

    def close_session(self, session):
        if self._sessions.pop(session, None):
            self._announce()

    def times_of(self, session):
        """The granted time and the time that is left."""
        granted_s, deadline_s = self._sessions.get(session, (0, self._loop.time()))
        return granted_s, deadline_s - self._loop.time()

    def sessions(self):
        return set(self._sessions)

    async def _expire_sessions(self):
        while True:
            await asyncio.sleep(0.5)
            for session in list(self._sessions):
                if self.outages:  # etcd renews every lease when it has a leader again.
                    self.renew_session(session)
                elif self.times_of(session)[1] <= 0:
                    self._timeline.note(f"session {session} has expired")
                    self._timeline.count("session expired")
                    self.close_session(session)

    def _serve(self, host, operation, is_write, answer):
        if self.outages:
            return
        result = operation()
        is_lost = is_write and (self.lost_answers or host in self._unanswered_hosts)
        if not (is_lost or self._is_cut(STORE_HOST, host)):
            self._later(self._latency_s(), resolve, answer, result)

    def _announce(self):
        for host, has_changed in self._watchers.items():
            if not self._is_cut(STORE_HOST, host):
                self._later(self._latency_s(), has_changed.set)

    def _is_cut(self, source, target):
        return self.outages or self._network.is_blocked(source, target)

    def _latency_s(self):
        return self._rng.uniform(0, ATTEMPT_S * 0.6 if self.slowdowns else _LATENCY_S)

    def _later(self, delay_s, callback, *arguments):
        self._process.run(self._loop.call_later, delay_s, callback, *arguments)


class StoreClient:
    """One broker's `SharedMetadataStore`, with the timeouts and retries of `EtcdStore`."""

    is_shared = True

    def __init__(self, store, host, config, timeline):
        self._store, self._host, self._timeline = store, host, timeline
        self._session_s = config.session_timeout_ms / 1000
        self._wants_snapshot = False
        self._has_changed = asyncio.Event()
        store.watch(host, self._has_changed)

    def __str__(self):
        return "the simulated store"

    async def close(self):
        """As in etcd, the session is left to expire."""

    async def read_head(self):
        return await self._call(lambda: self._store.head)

    async def begin(self, cluster_id, history, position, snapshot):
        begin = partial(self._store.begin, cluster_id, history, position, _encode(snapshot))
        await self._call(begin, is_write=True)

    async def read_from(self, position):
        head, tail = await self._call(lambda: (self._store.head, self._store.read_from(position)))
        since_snapshot = head.end - head.snapshot["position"]
        self._wants_snapshot = since_snapshot >= self._store.entries_before_snapshot
        return tail

    async def append(self, end, records):
        store, writer, text = self._store, self._store.new_writer(), _encode(records)
        has_given_up = False

        def append():
            if has_given_up and store.head.end == end:
                self._timeline.count("metadata committed after its writer gave up")
            return store.append(end, writer, text)

        try:
            has_won = await self._call(append, is_write=True)
        except StoreUnavailableError:
            has_given_up = True
            if store.has_entry_of(end, writer):
                self._timeline.count("metadata committed without an answer")
            raise
        if has_won is None:
            raise StoreUnavailableError("the entry in its place was trimmed")
        if not has_won:
            self._timeline.count("metadata write lost a race")
        return has_won

    def wants_snapshot(self):
        return self._wants_snapshot

    async def save_snapshot(self, end, records):
        # The faults of writes spare it, or they would seldom reach the entry that follows.
        await self._call(partial(self._store.save_snapshot, end, _encode(records)))
        self._wants_snapshot = False

    async def open_session(self):
        return await self._call(partial(self._store.open_session, self._session_s))

    async def keep_session(self, session, interval_s):
        renew = partial(self._store.renew_session, session)
        while True:
            await asyncio.sleep(interval_s)
            with suppress(StoreUnavailableError):
                if not await self._call(renew, retry_for_s=0, attempt_s=self._session_s / 5):
                    return

    async def close_session(self, session):
        await self._call(partial(self._store.close_session, session), retry_for_s=0)

    async def granted_time_s(self, session):
        return (await self._call(partial(self._store.times_of, session)))[0]

    async def is_overdue(self, session):
        granted_s, left_s = await self._call(partial(self._store.times_of, session), retry_for_s=0)
        return 3 * left_s <= 2 * granted_s

    async def sessions(self):
        return await self._call(self._store.sessions)

    async def changed(self):
        await self._has_changed.wait()
        self._has_changed.clear()

    async def _call(self, operation, is_write=False, retry_for_s=RETRY_FOR_S, attempt_s=ATTEMPT_S):
        loop = asyncio.get_running_loop()
        deadline_s = loop.time() + retry_for_s
        while True:
            answer = self._store.send(self._host, operation, is_write)
            timer = loop.call_later(attempt_s, resolve, answer, _NO_ANSWER)
            if (result := await answer) is not _NO_ANSWER:
                timer.cancel()
                return result
            if loop.time() >= deadline_s:
                raise StoreUnavailableError("the store does not answer")
            await asyncio.sleep(_ROUND_PAUSE_S)


class SimulatedBackend(EtcdBackend):
    """Checks the data directory and keeps a copy of the metadata, as with etcd."""

    def __init__(self, client, config, disk, directory):
        super().__init__(config, directory, disk)
        self.store = client
        self.controller = Controller(client, LocalStore(disk, directory.metadata_folder))


def _encode(records):
    return unpaced(encode_records(records))


def _decode(text):
    return [from_json(each) for each in json.loads(text)]
