"""Kafka's ReplicaFetcherThread: copies the partitions that one broker leads, on one connection."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from math import inf

from kbroker.config.broker import BrokerConfig
from kbroker.controller.image import MetadataImage
from kbroker.log.compaction_marks import CompactionMarks
from kbroker.log.durable_log import DurableLog
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.fetch import (
    FetchedPartition,
    FetchPartition,
    FetchRequest,
    FetchResponse,
    FetchTopic,
    ForgottenTopic,
    ReplicaState,
)
from kbroker.replication.fetch_results import (
    BadBatchError,
    Truncation,
    apply_fetched,
    inherit_marks,
    marks_for,
)
from kbroker.replication.follower_throttle import FollowerThrottle
from kbroker.replication.partition import Partition
from kbroker.rpc.connection import BrokerConnection
from kbroker.rpc.errors import ClientError
from kbroker.rpc.peers import PeerConnections
from kbroker.system.backoff import ExponentialBackoff
from kbroker.system.bulk import list_in_steps
from kbroker.system.scheduler import Pacer, Scheduler
from kbroker.system.steps import Steps, paced

logger = logging.getLogger(__name__)

_VERSION = 15  # The first that carries the follower's broker epoch.
_BACKOFF = ExponentialBackoff(10, 1000)
_REPLY_MARGIN_S = 10
_LAST_SESSION_EPOCH = 2**31 - 1

_APPLICABLE = Error.NONE, Error.OFFSET_OUT_OF_RANGE

_Key = tuple[bytes, int]


@dataclass(slots=True, eq=False)
class _Entry:
    key: _Key
    partition: Partition
    leader_epoch: int
    backoff_ms: int = 0
    is_asked_for: bool = False  # Until then, a reply is about the entry that it replaced.


@dataclass(slots=True)
class _Leftovers:
    """The parts of a response that must wait for the disk."""

    compacted: list[tuple[_Entry, FetchedPartition, DurableLog, CompactionMarks]]
    truncations: list[tuple[_Entry, Truncation]]


@dataclass(eq=False, repr=False)
class ReplicaFetcher:
    _leader: int
    _image: MetadataImage
    _peers: PeerConnections
    _truncate: Callable[[Partition, Truncation], Awaitable[None]]
    _config: BrokerConfig
    _scheduler: Scheduler

    def __post_init__(self) -> None:
        self._entries: dict[_Key, _Entry] = {}
        self._moved: dict[_Entry, None] = {}  # The leader's session has an older position.
        self._delayed: dict[_Entry, float] = {}  # After an error, with the time to retry.
        self._forgotten: dict[_Key, None] = {}
        self._throttle = FollowerThrottle(
            self._leader, self._scheduler.clock, self._config.max_replica_lag_ms, self._resend
        )
        self._session_id = self._session_epoch = 0
        self._connection: BrokerConnection | None = None
        self._is_waiting = self._has_news = False
        self._interrupted = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def add(self, partition: Partition) -> None:
        key = partition.log.topic_id, partition.index
        known = self._entries.get(key)
        if known and (known.partition, known.leader_epoch) == (partition, partition.leader_epoch):
            self._has_news |= self._throttle.update(known, partition.throttle)
            return
        self.remove(partition)
        entry = self._entries[key] = _Entry(key, partition, partition.leader_epoch)
        self._moved[entry] = None
        self._throttle.update(entry, partition.throttle)
        self._has_news = True

    def wake(self) -> None:
        """Call after `add`."""
        if self._has_news:
            self._has_news = False
            if self._task is None:
                self._task = self._scheduler.spawn(self._run())
            self._interrupt()

    def remove(self, partition: Partition) -> None:
        if entry := self._entries.pop((partition.log.topic_id, partition.index), None):
            self._moved.pop(entry, None)
            self._delayed.pop(entry, None)
            self._throttle.remove(entry)
            self._forgotten[entry.key] = None

    def start_over(self) -> None:
        """Sends every position again, under this broker's new epoch."""
        self._moved |= {
            entry: None for entry in self._entries.values() if entry not in self._delayed
        }
        self._interrupt()

    def _resend(self, entry: _Entry) -> None:
        if entry in self._throttle.held:
            self._forgotten[entry.key] = None
        else:
            self._moved[entry] = None

    def _interrupt(self) -> None:
        """Ends the delayed fetch, which lacks a new partition and would hold up its writes."""
        self._interrupted.set()
        if self._connection and self._is_waiting:
            self._connection.close()

    async def _run(self) -> None:
        backoff_ms = 0
        try:
            while self._entries:
                try:
                    await self._fetch()
                    backoff_ms = 0
                except ClientError as error:
                    self._disconnect()
                    if not self._interrupted.is_set():
                        if _BACKOFF.reaches_max_after(backoff_ms):
                            logger.warning("cannot follow broker %d: %s", self._leader, error)
                        backoff_ms = _BACKOFF.after(backoff_ms)
                        await self._scheduler.wait(self._interrupted, backoff_ms)
        finally:
            self._disconnect()
            self._task = None

    async def _fetch(self) -> None:
        self._interrupted.clear()
        self._connection = self._connection or await self._peers.connect(self._leader)
        pacer = Pacer(is_awaited=True)
        delay_ms = await self._resume_delayed(pacer) if self._delayed else inf
        idle = len(self._delayed)
        if held := self._throttle.held:
            self._throttle.admit()
            idle += len(held) - sum(entry in held for entry in self._delayed)
            delay_ms = min(delay_ms, self._config.replica_wait_ms)
        if idle == len(self._entries):
            await self._scheduler.wait(self._interrupted, min(delay_ms, _BACKOFF.max_ms))
            return
        self._interrupted.clear()
        request = await self._request(pacer)
        # An entry that came meanwhile is not in it, and must not wait for its end.
        has_news = self._interrupted.is_set()
        wait_ms = 0 if has_news else round(max(0, min(delay_ms, self._config.replica_wait_ms)))
        request.max_wait_ms = wait_ms
        self._interrupted.clear()
        self._is_waiting = True
        try:
            response = await self._connection.call(
                request, wait_ms / 1000 + _REPLY_MARGIN_S, _VERSION
            )
        finally:
            self._is_waiting = False
        # After an interruption, the reply may be about an entry that another has replaced.
        if response.error_code or self._interrupted.is_set():
            raise ClientError(f"it refuses the fetch with error {response.error_code}")
        await self._apply_response(response)

    async def _request(self, pacer: Pacer) -> FetchRequest:
        config, throttle = self._config, self._throttle
        due = list(self._moved if self._session_epoch else self._entries.values())
        gone, self._forgotten, self._moved = self._forgotten, {}, {}
        wanted, forgotten = defaultdict(list), defaultdict(list)
        for entry in due:
            if pacer.is_due:
                await pacer.breathe()
            partition = entry.partition
            # The offset of a fetch is a promise that all before it is safe here. A response's
            # partitions share their sync, so the first wait is most often the only one.
            while not _is_durable(partition) and self._is_current(entry):
                await partition.storage.until_durable()
            if not self._is_current(entry) or entry in self._delayed or entry in throttle.held:
                continue
            if partition.storage.is_offline:
                self.remove(partition)
                gone[entry.key] = None
                continue
            gone.pop(entry.key, None)
            entry.is_asked_for, log = True, partition.log
            position = FetchPartition(
                partition.index,
                entry.leader_epoch,
                log.end_offset,
                partition.last_epoch,
                log.start_offset,
                config.replica_partition_bytes,
            )
            if entry in throttle.entries:
                position.partition_max_bytes = throttle.max_bytes(
                    entry, config.replica_partition_bytes
                )
            wanted[log.topic_id].append(position)
        for topic_id, index in gone if self._session_epoch else ():
            forgotten[topic_id].append(index)
        topics = await paced(list_in_steps(FetchTopic("", *each) for each in wanted.items()))
        leaving = (ForgottenTopic("", *each) for each in forgotten.items())
        forgotten_topics = await paced(list_in_steps(leaving)) if forgotten else []
        own = self._image.brokers.get(config.node_id)
        return FetchRequest(
            replica_state=ReplicaState(config.node_id, own.epoch if own else -1),
            min_bytes=1,
            max_bytes=config.replica_fetch_bytes,
            session_id=self._session_id,
            session_epoch=self._session_epoch,
            topics=topics,
            forgotten_topics_data=forgotten_topics,
        )

    def _is_current(self, entry: _Entry) -> bool:
        return self._entries.get(entry.key) is entry

    async def _apply_response(self, response: FetchResponse) -> None:
        self._session_id = response.session_id
        self._session_epoch = self._session_id and self._session_epoch % _LAST_SESSION_EPOCH + 1
        left, pacer = _Leftovers([], []), Pacer(is_awaited=True)
        await paced(self._apply_partitions(response, left), pacer=pacer)
        for entry, fetched, storage, marks in left.compacted:
            await pacer.breathe()
            if self._is_current(entry):
                await inherit_marks(storage, marks)
            await paced(self._apply_partition(entry, fetched, storage, left), pacer=pacer)
        for entry, truncation in left.truncations:
            if self._is_current(entry):  # Otherwise its leader has changed meanwhile.
                await self._truncate(entry.partition, truncation)
                self._session_epoch = 0  # A full fetch brings the truncated offsets again.

    def _apply_partitions(self, response: FetchResponse, left: _Leftovers) -> Steps[None]:
        for topic in response.responses:
            for fetched in topic.partitions:
                yield None
                entry = self._entries.get((topic.topic_id, fetched.partition_index))
                if entry is None:
                    continue
                storage = entry.partition.storage
                if not entry.is_asked_for:
                    self._session_epoch = 0  # The leader's session assumes that it was applied.
                elif fetched.error_code not in _APPLICABLE:
                    self._delay(entry)  # Most often, one side has yet to learn of a new leader.
                elif fetched.records and (
                    marks := (yield from marks_for(entry.partition, fetched))
                ):
                    left.compacted.append((entry, fetched, storage, marks))
                else:
                    yield from self._apply_partition(entry, fetched, storage, left)

    def _apply_partition(
        self, entry: _Entry, fetched: FetchedPartition, storage: DurableLog, left: _Leftovers
    ) -> Steps[None]:
        partition, log = entry.partition, storage.log
        if not self._is_current(entry) or partition.storage is not storage:
            self._session_epoch = 0  # The leader's session assumes that the reply was applied.
            return
        before = log.start_offset, log.end_offset
        try:
            truncation = yield from apply_fetched(partition, fetched)
        except BadBatchError as error:
            if entry.backoff_ms < _BACKOFF.max_ms:
                logger.warning("broker %d's copy of %s: %s", self._leader, log.folder, error)
            self._delay(entry)
            return
        if not self._is_current(entry):
            self._session_epoch = 0  # The leader's session assumes that the reply was applied.
            return
        entry.backoff_ms = 0
        if truncation:
            left.truncations.append((entry, truncation))
        elif entry in self._throttle.entries:
            is_behind = log.end_offset < fetched.high_watermark
            self._throttle.note_response(entry, len(fetched.records or b""), is_behind)
        if truncation or before != (log.start_offset, log.end_offset) or partition.has_failed:
            self._moved[entry] = None
            if not self._session_id:
                # To the back, so that a busy partition cannot keep the others from the reply.
                self._entries[entry.key] = self._entries.pop(entry.key)

    def _delay(self, entry: _Entry) -> None:
        entry.backoff_ms = _BACKOFF.after(entry.backoff_ms)
        self._delayed[entry] = self._scheduler.clock.monotonic_ms() + entry.backoff_ms
        self._forgotten[entry.key] = None
        self._throttle.note_error(entry)

    async def _resume_delayed(self, pacer: Pacer) -> float:
        """Resumes the entries whose back-off is over. Returns the time until the next one's is."""
        now_ms = self._scheduler.clock.monotonic_ms()
        for entry in list(self._delayed):
            if self._delayed.get(entry, inf) <= now_ms:
                del self._delayed[entry]
                self._moved[entry] = None
            await pacer.breathe()
        return min(self._delayed.values(), default=inf) - now_ms

    def _disconnect(self) -> None:
        """The next fetch is a full one, which also closes the old session."""
        if self._connection:
            self._connection.close()
        self._connection, self._session_epoch = None, 0


def _is_durable(partition: Partition) -> bool:
    storage = partition.storage
    return storage.is_offline or storage.durable_offset >= partition.log.end_offset
