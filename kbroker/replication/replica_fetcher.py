"""Copies the partitions that one other broker leads, over one connection."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from math import inf

from kbroker.config.broker import BrokerConfig
from kbroker.controller.image import MetadataImage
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
    inherit_marks,
    marks_for,
    take_in,
)
from kbroker.replication.partition import Partition
from kbroker.rpc.connection import BrokerConnection
from kbroker.rpc.errors import ClientError
from kbroker.rpc.peers import PeerConnections
from kbroker.system.backoff import ExponentialBackoff
from kbroker.system.bulk import list_in_steps
from kbroker.system.scheduler import Pacer, Scheduler
from kbroker.system.steps import paced

logger = logging.getLogger(__name__)

_VERSION = 15  # The first that carries the follower's broker epoch.
_BACKOFF = ExponentialBackoff(10, 1000)
_REPLY_MARGIN_S = 10
_LAST_SESSION_EPOCH = 2**31 - 1

_Key = tuple[bytes, int]


@dataclass(slots=True, eq=False)
class _Entry:
    key: _Key
    partition: Partition
    leader_epoch: int
    pause_ms: int = 0
    is_asked_for: bool = False  # Until then, a reply is about the entry that it replaced.


class ReplicaFetcher:
    def __init__(
        self,
        leader: int,
        image: MetadataImage,
        peers: PeerConnections,
        cut: Callable[[Partition, Truncation], Awaitable[None]],
        config: BrokerConfig,
        scheduler: Scheduler,
    ) -> None:
        self._leader = leader
        self._image = image
        self._peers = peers
        self._cut = cut
        self._config = config
        self._scheduler = scheduler
        self._entries: dict[_Key, _Entry] = {}
        self._moved: dict[_Entry, None] = {}  # The leader's session has an older position.
        self._resting: dict[_Entry, float] = {}  # After an error, until then.
        self._forgotten: set[_Key] = set()
        self._session_id = self._session_epoch = 0
        self._connection: BrokerConnection | None = None
        self._is_waiting = self._has_news = False
        self._interrupted = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def add(self, partition: Partition) -> None:
        key = partition.log.topic_id, partition.index
        known = self._entries.get(key)
        if known and (known.partition, known.leader_epoch) == (partition, partition.leader_epoch):
            return
        self.remove(partition)
        entry = self._entries[key] = _Entry(key, partition, partition.leader_epoch)
        self._moved[entry] = None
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
            self._resting.pop(entry, None)
            self._forgotten.add(entry.key)

    def start_over(self) -> None:
        """Has each position sent again, under this broker's new epoch."""
        self._moved |= {
            entry: None for entry in self._entries.values() if entry not in self._resting
        }
        self._interrupt()

    def _interrupt(self) -> None:
        """A parked fetch knows nothing of a new partition, whose writes would wait for its end."""
        self._interrupted.set()
        if self._connection and self._is_waiting:
            self._connection.close()

    async def _run(self) -> None:
        pause_ms = 0
        try:
            while self._entries:
                try:
                    await self._fetch()
                    pause_ms = 0
                except ClientError as error:
                    self._disconnect()
                    if not self._interrupted.is_set():
                        if _BACKOFF.reaches_max_after(pause_ms):
                            logger.warning("cannot follow broker %d: %s", self._leader, error)
                        await self._pause(pause_ms := _BACKOFF.after(pause_ms))
        finally:
            self._disconnect()
            self._task = None

    async def _fetch(self) -> None:
        self._interrupted.clear()
        self._connection = self._connection or await self._peers.connect(self._leader)
        pacer = Pacer()
        rest_ms = await self._wake_rested(pacer)
        if len(self._resting) == len(self._entries):
            await self._pause(min(rest_ms, _BACKOFF.max_ms))
            return
        self._interrupted.clear()
        request = await self._request(pacer)
        # An entry that came meanwhile is not in it, and must not wait for its end.
        has_news = self._interrupted.is_set()
        wait_ms = 0 if has_news else round(max(0, min(rest_ms, self._config.replica_wait_ms)))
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
        await self._take(response)

    async def _request(self, pacer: Pacer) -> FetchRequest:
        config = self._config
        due = list(self._moved if self._session_epoch else self._entries.values())
        gone, self._forgotten, self._moved = self._forgotten, set(), {}
        wanted, forgotten = defaultdict(list), defaultdict(list)
        for entry in due:
            await pacer.breathe()
            partition = entry.partition
            # The offset of a fetch is a promise that all before it is safe here.
            while self._holds(entry) and not _is_durable(partition):
                await partition.storage.until_durable()
            if not self._holds(entry) or entry in self._resting:
                continue
            if partition.storage.is_offline:
                self.remove(partition)
                gone.add(entry.key)
                continue
            gone.discard(entry.key)
            entry.is_asked_for, log = True, partition.log
            position = FetchPartition(
                partition.index,
                entry.leader_epoch,
                log.end_offset,
                partition.last_epoch,
                log.start_offset,
                config.replica_partition_bytes,
            )
            wanted[log.topic_id].append(position)
        for topic_id, index in gone if self._session_epoch else ():
            forgotten[topic_id].append(index)
        topics = await paced(list_in_steps(FetchTopic("", *each) for each in wanted.items()))
        forgotten_topics = await paced(
            list_in_steps(ForgottenTopic("", *each) for each in forgotten.items())
        )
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

    def _holds(self, entry: _Entry) -> bool:
        return self._entries.get(entry.key) is entry

    async def _take(self, response: FetchResponse) -> None:
        self._session_id = response.session_id
        self._session_epoch = self._session_id and self._session_epoch % _LAST_SESSION_EPOCH + 1
        cuts, pacer = [], Pacer()
        for topic in response.responses:
            for fetched in topic.partitions:
                await pacer.breathe()
                entry = self._entries.get((topic.topic_id, fetched.partition_index))
                if entry and not entry.is_asked_for:
                    self._session_epoch = 0  # The leader takes this reply as heard.
                elif entry and (cut := await self._take_one(entry, fetched, pacer)):
                    cuts.append((entry, cut))
        for entry, cut in cuts:
            if self._holds(entry):  # Or its leader has changed meanwhile.
                await self._cut(entry.partition, cut)
                self._session_epoch = 0  # Or it would not be told the offsets that it dropped.

    async def _take_one(
        self, entry: _Entry, fetched: FetchedPartition, pacer: Pacer
    ) -> Truncation | None:
        log = entry.partition.log
        if fetched.error_code not in (Error.NONE, Error.OFFSET_OUT_OF_RANGE):
            self._rest(entry)  # Most often, one side has yet to learn of a new leader.
            return None
        storage = entry.partition.storage
        if marks := await paced(marks_for(entry.partition, fetched), pacer=pacer):
            await inherit_marks(storage, marks)
        if not self._holds(entry) or entry.partition.storage is not storage:
            self._session_epoch = 0  # The leader takes all of its reply as heard.
            return None
        before = log.start_offset, log.end_offset
        try:
            cut = await paced(take_in(entry.partition, fetched), pacer=pacer)
        except BadBatchError as error:
            if entry.pause_ms < _BACKOFF.max_ms:
                logger.warning("broker %d's copy of %s: %s", self._leader, log.folder, error)
            self._rest(entry)
            return None
        if not self._holds(entry):
            self._session_epoch = 0  # The leader takes all of its reply as heard.
            return None
        entry.pause_ms = 0
        if cut or before != (log.start_offset, log.end_offset) or entry.partition.has_failed:
            self._moved[entry] = None
            if not self._session_id:
                # To the back, so that a busy partition cannot keep the others from the reply.
                self._entries[entry.key] = self._entries.pop(entry.key)
        return cut

    def _rest(self, entry: _Entry) -> None:
        entry.pause_ms = _BACKOFF.after(entry.pause_ms)
        self._resting[entry] = self._scheduler.clock.monotonic_ms() + entry.pause_ms
        self._forgotten.add(entry.key)

    async def _wake_rested(self, pacer: Pacer) -> float:
        """Returns the time until the next has rested."""
        now_ms = self._scheduler.clock.monotonic_ms()
        for entry in list(self._resting):
            if self._resting.get(entry, inf) <= now_ms:
                del self._resting[entry]
                self._moved[entry] = None
            await pacer.breathe()
        return min(self._resting.values(), default=inf) - now_ms

    async def _pause(self, delay_ms: float) -> None:
        timer = self._scheduler.call_later(delay_ms, self._interrupted.set)
        try:
            await self._interrupted.wait()
        finally:
            timer.cancel()

    def _disconnect(self) -> None:
        """The next fetch is a full one, which also closes the old session."""
        if self._connection:
            self._connection.close()
        self._connection, self._session_epoch = None, 0


def _is_durable(partition: Partition) -> bool:
    storage = partition.storage
    return storage.is_offline or storage.durable_offset >= partition.log.end_offset
