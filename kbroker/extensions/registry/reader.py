"""Replays `_schemas` into this node's state, up to the committed end, when a caller asks."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

from kbroker.controller.controller import Controller
from kbroker.extensions.registry.receipts import Receipts, receipt_of
from kbroker.extensions.registry.settings import SCHEMAS_TOPIC
from kbroker.extensions.registry.state import RegistryState
from kbroker.extensions.registry.store_errors import check_leader, store_error
from kbroker.extensions.registry.topic import committed_end, led_partition, read_log
from kbroker.log.batch_bodies import open_batch
from kbroker.protocol.batch import BatchHeader
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.fetch import FetchedPartition
from kbroker.protocol.messages.read_schema_log import ReadSchemaLogRequest, ReadSchemaLogResponse
from kbroker.protocol.records import Record, current_record
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.rpc.errors import BrokerError, ClientError
from kbroker.rpc.fetch import committed_batches
from kbroker.rpc.internal_client import InternalClient
from kbroker.system.scheduler import Pacer, Scheduler, resolve
from kbroker.system.steps import Steps, paced

RETRY_S = 0.05
_DOING = f"read {SCHEMAS_TOPIC}"


@dataclass(eq=False)
class Replay:
    """What the records below `offset` amount to."""

    topic_id: bytes | None
    state: RegistryState = field(default_factory=RegistryState)
    receipts: Receipts = field(default_factory=Receipts)
    offset: int = 0
    last_epoch: int = -1  # Of the last batch.
    leader_epoch: int = -1  # In which the log was last seen to hold those records.
    removed_below: int = 0  # That leader's mark of removed tombstones.


@dataclass(eq=False)
class SchemaLogReader:
    patience_s = 10.0  # A caller gives up after this long without progress.

    _node_id: int
    _scheduler: Scheduler
    _controller: Controller
    _replicas: ReplicaManager
    _brokers: InternalClient

    def __post_init__(self) -> None:
        self.replay = Replay(None)
        self._loading: Replay | None = None  # Nobody sees it until it has reached the end.
        self._image = self._controller.image
        self._waiters: list[asyncio.Future[ClientError | None]] = []
        self._is_reading = False
        self._batch_count = 0
        self._problem: ClientError | None = None

    @property
    def topic_id(self) -> bytes | None:
        return topic.id if (topic := self._image.topics.get(SCHEMAS_TOPIC)) else None

    def on_metadata_changed(self) -> None:
        if self.replay.topic_id not in (None, self.topic_id):
            self.replay = Replay(None)

    async def catch_up(self) -> None:
        """Concurrent callers share one read, which begins after all of them have arrived."""
        if self._is_current():
            return
        waiter: asyncio.Future[ClientError | None] = asyncio.get_running_loop().create_future()
        self._waiters.append(waiter)
        if not self._is_reading:
            self._is_reading = True
            self._scheduler.spawn(self._serve_waiters()).add_done_callback(self._on_done)
        try:
            seen = -1
            while not waiter.done() and seen != self._batch_count:
                seen = self._batch_count
                await asyncio.wait([waiter], timeout=self.patience_s)
            if not waiter.done():
                silent = BrokerError(Error.REQUEST_TIMED_OUT, _DOING, "its leader does not answer")
                raise store_error(self._problem or silent)
            if problem := waiter.result():
                raise store_error(problem)
        finally:
            waiter.cancel()

    def _is_current(self) -> bool:
        """Whether that is known without asking anybody."""
        replay, topic_id = self.replay, self.topic_id
        if topic_id != replay.topic_id:
            return False
        if topic_id is None:
            return not self._controller.has_shared_store
        with suppress(ApiError):
            partition = led_partition(self._replicas, topic_id)
            end = committed_end(partition)
            return (replay.leader_epoch, replay.offset) == (partition.leader_epoch, end)
        return False

    async def _serve_waiters(self) -> None:
        while waiters := [each for each in self._waiters if not each.done()]:
            self._waiters = list(waiters)
            try:
                await self._read_to_end()
                self._problem = None
            except ClientError as error:
                self._problem = error
            if self._problem and self._problem.is_retriable:
                await asyncio.sleep(RETRY_S)
            else:
                for waiter in waiters:
                    resolve(waiter, self._problem)
        self._waiters, self._loading, self._is_reading = [], None, False

    def _on_done(self, task: asyncio.Task[None]) -> None:
        if task.cancelled() or task.exception():
            self._is_reading = False
            while self._waiters:
                resolve(self._waiters.pop(), ClientError("the broker is stopping"))

    async def _read_to_end(self) -> None:
        if self.topic_id is None and self._controller.has_shared_store:
            try:
                await self._controller.refresh()  # Another node may just have made the topic.
            except ApiError as error:
                raise BrokerError(error.code, f"find {SCHEMAS_TOPIC}", error.message) from None
        end: int | None = None
        while topic_id := self.topic_id:
            replay = self._loading or self.replay
            if replay.topic_id != topic_id:
                replay = self._loading = Replay(topic_id)
                end = None
            found = await self._read(topic_id, replay)
            # Later writes are not waited for, but a new leader's log may be shorter.
            end = found.high_watermark if end is None else min(end, found.high_watermark)
            if found.is_diverged or not await self._apply(replay, found):
                self._loading, end = Replay(topic_id), None
            elif replay.offset >= end and topic_id == self.topic_id:
                self.replay, self._loading = replay, None
                return
        self.on_metadata_changed()

    async def _read(self, topic_id: bytes, replay: Replay) -> ReadSchemaLogResponse:
        request = ReadSchemaLogRequest(
            topic_id, replay.offset, replay.last_epoch, replay.leader_epoch
        )
        state = self._image.state_of(topic_id, 0)
        if state and state.leader == self._node_id:
            try:
                found = await paced(read_log(self._replicas, request), self._replicas.threads)
            except ApiError as error:
                found = ReadSchemaLogResponse(error.code, error.message)
        else:
            found = await self._brokers.ask(state.leader if state else -1, request)
        check_leader(found.error_code, _DOING, found.error_message)
        return found

    async def _apply(self, replay: Replay, found: ReadSchemaLogResponse) -> bool:
        """Returns False if compaction may have removed the tombstone of a record that the state
        has. The state must then be loaded anew."""
        is_loaded, pacer = replay is not self._loading, Pacer(is_awaited=True)
        seen = replay.leader_epoch, replay.removed_below
        is_cleaned_anew = seen != (found.leader_epoch, found.removed_below)
        if not is_loaded and is_cleaned_anew and 0 < replay.offset < found.removed_below:
            return False
        replay.leader_epoch, replay.removed_below = found.leader_epoch, found.removed_below
        fetched = FetchedPartition(0, records=found.batches)
        for header, batch in committed_batches((SCHEMAS_TOPIC, 0), fetched):
            records: list[Record] = []
            if batch is not None:
                records = await paced(_records_of(header, batch), self._replicas.threads, pacer)
            end = header.last_offset + 1
            if replay.offset + header.record_count < end:
                if is_loaded:
                    return False
                replay.receipts.complete_from = end
            receipt = receipt_of(records[-1]) if records else None
            for record in records:
                replay.state.apply(record.key, record.value)
                if not (receipt and is_loaded):  # No request may see half of a command.
                    await pacer.breathe()
            if receipt:
                replay.receipts.add(header.last_offset, receipt)
            replay.offset, replay.last_epoch = end, header.leader_epoch
            self._batch_count += 1
            await pacer.breathe()
        if not found.batches and replay.offset < found.high_watermark:
            if is_loaded:
                return False
            replay.offset = replay.receipts.complete_from = found.high_watermark
        return True


def _records_of(header: BatchHeader, batch: memoryview) -> Steps[list[Record]]:
    """A batch that cannot be read is not skipped, or its ids would be given out again."""
    records = []
    try:
        scanner = yield from open_batch(header, batch)
        while not scanner.is_done:
            while scanner.next_record():
                records.append(current_record(scanner, header))
            yield None
    except ApiError as error:
        raise ClientError(f"cannot {_DOING} at offset {header.base_offset}: {error}") from None
    return records
