"""A share-partition (KIP-932): one share group's view of a partition that this broker leads."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf

from kbroker.config.group import GroupConfig
from kbroker.log.time_lookup import first_at_or_after
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.queue_state import (
    QueueBlock,
    QueueHead,
    QueueStateRequest,
    QueueStateResponse,
)
from kbroker.protocol.messages.share_acknowledge import Acknowledgement
from kbroker.protocol.messages.share_fetch import SharedPartition
from kbroker.replication.local_reads import end_in_epoch
from kbroker.replication.partition import Partition
from kbroker.share import state_blocks
from kbroker.share.acquisition import AcquireLimits, Acquisition
from kbroker.share.in_flight_records import RENEW, InFlightRecords, Instant, RecordState
from kbroker.share.persister import FATAL_ERRORS, Persister
from kbroker.share.tag_filter import TagFilter
from kbroker.system.backlog import Backlog
from kbroker.system.clock import Timer
from kbroker.system.scheduler import Scheduler, resolve
from kbroker.system.steps import paced

logger = logging.getLogger(__name__)

_RETRY_MS = 100
_VERIFY_INTERVAL_MS = 60_000  # Only a write shows that the group's offsets were altered.
_WRITE_TIMEOUT_MS = 10_000  # Longer than a coordinator's failover.
_CLIENT_ERRORS = {  # What members are told when the coordinator gives a fatal error.
    Error.FENCED_LEADER_EPOCH: Error.NOT_LEADER_OR_FOLLOWER,
    Error.FENCED_STATE_EPOCH: Error.NOT_LEADER_OR_FOLLOWER,
    Error.GROUP_ID_NOT_FOUND: Error.UNKNOWN_TOPIC_OR_PARTITION,
}


@dataclass(eq=False)
class SharePartition:
    """Acquisition locks are kept only in memory. All other state goes to the coordinator, one
    write at a time, and an acknowledgement is confirmed only once it is committed there."""

    group_id: str
    partition: Partition
    _config_of: Callable[[str], GroupConfig]
    _persister: Persister
    _scheduler: Scheduler
    _on_change: Callable[["SharePartition"], None]  # Called after each write, and at the close.
    _write_backlog: Backlog

    def __post_init__(self) -> None:
        self.in_flight = InFlightRecords(0)
        self.error = Error.NONE  # Why it is closed.
        self.problem: str | None = None  # Why its dead letters cannot be written.
        self.is_serving = False  # True only while this broker is known to own the state.
        self.watchers: dict[Callable[[], None], None] = {}
        self._head = QueueHead(leader_epoch=self.partition.leader_epoch)
        self._is_write_wanted = False
        self._may_write = asyncio.Event()
        self._next_write: asyncio.Future[Error] | None = None
        self._this_write: asyncio.Future[Error] | None = None
        self._timer: tuple[float, Timer] | None = None
        self._needs_verifying = False
        self._written_ms = self._now().monotonic_ms
        self._threads = self.partition.log.files.disk.threads
        self._tags = TagFilter(self._scheduler, self._threads, self.notify_watchers)
        self.partition.watchers[self._on_partition_change] = None
        self._write_backlog.run(self._may_write.set)
        self._task = self._scheduler.spawn(self._run())

    @property
    def config(self) -> GroupConfig:
        return self._config_of(self.group_id)

    @property
    def is_idle(self) -> bool:
        """Whether closing it would lose and delay nothing."""
        is_stored = not (self._is_write_wanted or self._this_write)
        return (
            is_stored
            and len(self.in_flight.entries) == self.in_flight.counts[RecordState.AVAILABLE]
        )

    @property
    def readable_below(self) -> int:
        partition = self.partition
        return (
            partition.last_stable_offset
            if self.config.reads_committed
            else partition.high_watermark
        )

    def acquire(self, member_id: str, limits: AcquireLimits) -> SharedPartition | None:
        in_flight, log, config = self.in_flight, self.partition.log, self.config
        if not self.is_serving or limits.records <= 0:
            return None
        before = in_flight.end_offset, len(in_flight.entries)
        if in_flight.start_offset < log.start_offset:
            in_flight.skip_to(log.start_offset)
        acquisition = Acquisition(in_flight, log, config, limits, self._tags)
        try:
            acquisition.fill(self.readable_below)
            records = acquisition.load()
        except OSError as error:
            raise self.partition.storage.fail_read(error) from None
        in_flight.archive(acquisition.compacted)
        in_flight.end_offset = acquisition.end_offset
        if not acquisition.runs:
            is_stale = self._now().monotonic_ms - self._written_ms >= _VERIFY_INTERVAL_MS
            if is_stale or before != (in_flight.end_offset, len(in_flight.entries)):
                self.write_state()  # The write's end wakes the fetch to try again.
            return None
        in_flight.acquire(
            member_id, acquisition.runs, until_ms := self._now().monotonic_ms + config.lock_ms
        )
        self._wake_by(until_ms)
        self.partition.traffic.bytes_out += len(records)
        return SharedPartition(
            self.partition.index, records=records, acquired_records=acquisition.runs
        )

    def available_bytes(self, enough: int) -> int:
        """For `min_bytes`. A redelivery counts as enough, as does a size that is unknown."""
        in_flight, log = self.in_flight, self.partition.log
        if in_flight.available or in_flight.end_offset < log.start_offset:
            return enough
        try:
            found = log.read(in_flight.end_offset, self.readable_below, enough, waits=False)
        except OSError:
            return enough
        return 0 if found is None else enough if found.is_cut_short else found.size

    def acknowledge(
        self, member_id: str, batches: Sequence[Acknowledgement]
    ) -> asyncio.Future[Error] | None:
        """Returns the outcome of the state's write, or None if only locks were renewed."""
        if not self._head.token:
            raise ApiError(Error.INVALID_RECORD_STATE, "The member holds no lock here.")
        self.in_flight.acknowledge(member_id, batches, config := self.config, now := self._now())
        self._wake_by(now.monotonic_ms + min([config.lock_ms, *filter(None, config.backoff_ms)]))
        if all(set(batch.acknowledge_types) == {RENEW} for batch in batches):
            return None
        self.notify_watchers()
        return self.write_state()

    def release_all(self, member_id: str) -> None:
        acquired = self.in_flight.counts[RecordState.ACQUIRED]
        self.in_flight.release_all(member_id, self.config, self._now())
        if acquired != self.in_flight.counts[RecordState.ACQUIRED]:
            self._wake_by(self.in_flight.next_deadline_ms)
            self.write_state()

    def verify(self) -> None:
        """Stops serving until a write shows that nobody has replaced the stored state."""
        self.is_serving, self._needs_verifying = False, True
        self.write_state()

    def write_state(self) -> asyncio.Future[Error]:
        """Asks for a write. Callers share the future, so they must not cancel it."""
        if not self._is_write_wanted:
            self._is_write_wanted = True
            self._write_backlog.run(self._may_write.set)
        self._next_write = self._next_write or asyncio.get_running_loop().create_future()
        if self.error:
            resolve(self._next_write, self.error)
        return self._next_write

    def close(self, error: Error) -> None:
        if self.error:
            return
        self.error, self.is_serving = error, False
        self.partition.watchers.pop(self._on_partition_change, None)
        self._task.cancel()
        if self._timer:
            self._timer[1].cancel()
        for write in filter(None, (self._this_write, self._next_write)):
            resolve(write, error)
        self._on_change(self)
        self.notify_watchers()

    def notify_watchers(self) -> None:
        for watcher in tuple(self.watchers):
            watcher()

    def _on_partition_change(self) -> None:
        partition = self.partition
        if partition.error:
            self.close(partition.error)
        elif partition.leader_epoch != self._head.leader_epoch:
            self._head.leader_epoch = partition.leader_epoch  # Another broker may have led.
            self.verify()
        elif self.watchers:
            self.notify_watchers()

    async def _run(self) -> None:
        try:
            await self._may_write.wait()
            self._may_write.clear()
            await self._load_state()
            while True:
                await self._may_write.wait()
                self._may_write.clear()
                if self._is_write_wanted:
                    await self._write()
        except ApiError as error:
            self.close(_CLIENT_ERRORS.get(error.code, error.code))

    async def _load_state(self) -> None:
        while (
            found := await self._ask(QueueHead(leader_epoch=self._head.leader_epoch))
        ).error_code:
            await self._scheduler.sleep(_RETRY_MS)
        head = found.head
        end_offset = await self._first_offset() if head.end_offset < 0 else head.end_offset
        if (kept := end_in_epoch(self.partition.log, head.log_epoch)) is not None:
            end_offset = min(end_offset, kept)
        self.in_flight = state_blocks.restore(found.blocks, end_offset, self._now())
        self._head.token = head.token
        self._wake_by(self.in_flight.next_deadline_ms)
        self._is_write_wanted = False  # The load may have used up an earlier request's turn.
        self.write_state()

    async def _first_offset(self) -> int:
        partition, config = self.partition, self.config
        if config.offset_reset == "earliest":
            return partition.log.start_offset
        if (age_ms := config.reset_age_ms) is None:
            return partition.high_watermark
        search = first_at_or_after(partition.log, max(0, self._now().wall_ms - age_ms))
        found = await paced(partition.reading(search), self._threads)
        return min(found.offset, partition.high_watermark) if found else partition.high_watermark

    async def _write(self) -> None:
        in_flight, began_ms = self.in_flight, self._now().monotonic_ms
        self._this_write, self._next_write = self.write_state(), None
        self._is_write_wanted = False
        self._written_ms = began_ms
        while True:
            self._needs_verifying, self._head.sequence = False, self._head.sequence + 1
            token, sequence, epoch = self._head.token, self._head.sequence, self._head.leader_epoch
            # Offsets that were set ahead of the log are no sign that it has lost records.
            log_epoch = epoch if in_flight.end_offset <= self.partition.log.end_offset else -1
            extent = in_flight.start_offset, in_flight.end_offset, len(in_flight.entries)
            changes = state_blocks.take_changes(in_flight)
            found = await self._ask(QueueHead(token, sequence, epoch, log_epoch, *extent), changes)
            if not found.error_code:
                break
            self.is_serving = False
            in_flight.changed_blocks.update(block.number for block in changes)
            if self._now().monotonic_ms - began_ms > _WRITE_TIMEOUT_MS:
                cause = found.error_message or Error(found.error_code).name
                logger.warning("share group %r waits for its coordinator: %s", self.group_id, cause)
                self._end_write(Error.REQUEST_TIMED_OUT)
                self.write_state()
                return
            await self._scheduler.sleep(_RETRY_MS)
        self._end_write(Error.NONE)
        self.is_serving = not self._needs_verifying
        self._on_change(self)
        self.notify_watchers()

    def _end_write(self, error: Error) -> None:
        assert self._this_write
        resolve(self._this_write, error)
        self._this_write = None

    async def _ask(self, head: QueueHead, changes: Sequence[QueueBlock] = ()) -> QueueStateResponse:
        place = self.partition.log.topic_id, self.partition.index
        found = await self._persister.ask(
            QueueStateRequest(self.group_id, *place, head, [*changes])
        )
        if found.error_code in FATAL_ERRORS:
            raise ApiError(Error(found.error_code))
        return found

    def _wake_by(self, deadline_ms: float) -> None:
        """One timer serves all locks and back-offs, so that a fetch needs none of its own."""
        if deadline_ms < (self._timer[0] if self._timer else inf):
            if self._timer:
                self._timer[1].cancel()
            delay_ms = deadline_ms - self._now().monotonic_ms
            self._timer = deadline_ms, self._scheduler.call_later(delay_ms, self._expire)

    def _expire(self) -> None:
        self._timer, in_flight = None, self.in_flight
        before = in_flight.counts.copy()
        in_flight.expire(self.config, self._now())
        self._wake_by(in_flight.next_deadline_ms)
        if in_flight.counts != before:
            self.write_state()
            self.notify_watchers()

    def _now(self) -> Instant:
        clock = self._scheduler.clock
        return Instant(clock.monotonic_ms(), clock.now_ms())
