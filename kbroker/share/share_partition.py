"""One share group's records in one partition that this broker leads."""

import asyncio
import logging
from collections.abc import Callable, Sequence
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
from kbroker.share.persister import FINAL, Persister
from kbroker.share.tag_filter import TagFilter
from kbroker.system.backlog import Backlog
from kbroker.system.clock import Timer
from kbroker.system.scheduler import Scheduler, resolve
from kbroker.system.steps import paced

logger = logging.getLogger(__name__)

_PAUSE_MS = 100
_TRUST_MS = 60_000  # Only a write shows that the group's offsets were altered.
_PATIENCE_MS = 10_000  # An acknowledgement rides out a coordinator's failover.


class SharePartition:
    """Locks live here alone. All else goes to the coordinator, one write at a time, and an
    acknowledgement is confirmed only once it is committed there."""

    def __init__(
        self,
        group_id: str,
        partition: Partition,
        config_of: Callable[[str], GroupConfig],
        persister: Persister,
        scheduler: Scheduler,
        on_change: Callable[["SharePartition"], None],
        turns: Backlog,
    ) -> None:
        """`on_change` is called after each write, and when it closes."""
        self.group_id = group_id
        self.partition = partition
        self.ledger = InFlightRecords(0)
        self.error = Error.NONE  # Why it is closed.
        self.problem: str | None = None  # With its dead letters.
        self.is_serving = False  # Only while it is known to be the state's owner.
        self.watchers: set[Callable[[], None]] = set()
        self._config_of = config_of
        self._persister = persister
        self._scheduler = scheduler
        self._on_change = on_change
        self._head = QueueHead(leader_epoch=partition.leader_epoch)
        self._is_write_wanted = False
        self._turn = asyncio.Event()  # Set when it may ask the coordinator.
        self._turns = turns
        self._next_write: asyncio.Future[Error] | None = None
        self._this_write: asyncio.Future[Error] | None = None
        self._timer: tuple[float, Timer] | None = None
        self._is_in_doubt = False
        self._written_ms = self._now().monotonic_ms
        self._threads = partition.log.files.disk.threads
        self._tags = TagFilter(scheduler, self._threads, self.notify_watchers)
        partition.watchers.add(self._on_partition_change)
        turns.run(self._turn.set)
        self._task = scheduler.spawn(self._run())

    @property
    def config(self) -> GroupConfig:
        return self._config_of(self.group_id)

    @property
    def is_idle(self) -> bool:
        """Whether nothing would be lost or held up if it were closed."""
        is_stored = not (self._is_write_wanted or self._this_write)
        return is_stored and len(self.ledger.entries) == self.ledger.counts[RecordState.READY]

    @property
    def readable_below(self) -> int:
        partition = self.partition
        return (
            partition.last_stable_offset
            if self.config.reads_committed
            else partition.high_watermark
        )

    def take(self, member_id: str, limits: AcquireLimits) -> SharedPartition | None:
        ledger, log, config = self.ledger, self.partition.log, self.config
        if not self.is_serving or limits.records <= 0:
            return None
        before = ledger.end_offset, len(ledger.entries)
        if ledger.start_offset < log.start_offset:
            ledger.skip_to(log.start_offset)
        acquisition = Acquisition(ledger, log, config, limits, self._tags)
        try:
            acquisition.fill(self.readable_below)
            records = acquisition.load()
        except OSError as error:
            raise self.partition.storage.fail_read(error) from None
        ledger.settle(acquisition.gone)
        ledger.end_offset = acquisition.end_offset
        if not acquisition.runs:
            is_stale = self._now().monotonic_ms - self._written_ms >= _TRUST_MS
            if is_stale or before != (ledger.end_offset, len(ledger.entries)):
                self.store()  # Its end wakes the fetch for another look.
            return None
        ledger.lock(
            member_id, acquisition.runs, until_ms := self._now().monotonic_ms + config.lock_ms
        )
        self._wake_by(until_ms)
        self.partition.traffic.bytes_out += len(records)
        return SharedPartition(
            self.partition.index, records=records, acquired_records=acquisition.runs
        )

    def bytes_at_hand(self, enough: int) -> int:
        """Records that come again count as enough, and so does what `take` must look into."""
        ledger, log = self.ledger, self.partition.log
        if ledger.ready or ledger.end_offset < log.start_offset:
            return enough
        try:
            found = log.read(ledger.end_offset, self.readable_below, enough, waits=False)
        except OSError:
            return enough
        return 0 if found is None else enough if found.is_cut_short else found.size

    def acknowledge(
        self, member_id: str, batches: Sequence[Acknowledgement]
    ) -> asyncio.Future[Error] | None:
        """Returns what says whether it was stored, if there is anything to store."""
        if not self._head.token:
            raise ApiError(Error.INVALID_RECORD_STATE, "The member holds no lock here.")
        self.ledger.acknowledge(member_id, batches, config := self.config, now := self._now())
        self._wake_by(now.monotonic_ms + min([config.lock_ms, *filter(None, config.backoff_ms)]))
        if all(set(batch.acknowledge_types) == {RENEW} for batch in batches):
            return None
        self.notify_watchers()
        return self.store()

    def release_all(self, member_id: str) -> None:
        locked = self.ledger.counts[RecordState.LOCKED]
        self.ledger.release_all(member_id, self.config, self._now())
        if locked != self.ledger.counts[RecordState.LOCKED]:
            self._wake_by(self.ledger.next_deadline_ms)
            self.store()

    def verify(self) -> None:
        """It serves again after a write has shown that nobody has replaced its state."""
        self.is_serving, self._is_in_doubt = False, True
        self.store()

    def store(self) -> asyncio.Future[Error]:
        """The future is shared, and must not be cancelled."""
        if not self._is_write_wanted:
            self._is_write_wanted = True
            self._turns.run(self._turn.set)
        self._next_write = self._next_write or asyncio.get_running_loop().create_future()
        if self.error:
            resolve(self._next_write, self.error)
        return self._next_write

    def close(self, error: Error) -> None:
        if self.error:
            return
        self.error, self.is_serving = error, False
        self.partition.watchers.discard(self._on_partition_change)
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
            self._head.leader_epoch = partition.leader_epoch  # Another may have led in between.
            self.verify()
        elif self.watchers:
            self.notify_watchers()

    async def _run(self) -> None:
        try:
            await self._turn.wait()
            self._turn.clear()
            await self._claim()
            while True:
                await self._turn.wait()
                self._turn.clear()
                if self._is_write_wanted:
                    await self._write()
        except ApiError as refusal:
            is_taken = refusal.code in (Error.FENCED_LEADER_EPOCH, Error.FENCED_STATE_EPOCH)
            is_unread = refusal.code == Error.GROUP_ID_NOT_FOUND
            error = Error.UNKNOWN_TOPIC_OR_PARTITION if is_unread else refusal.code
            self.close(Error.NOT_LEADER_OR_FOLLOWER if is_taken else error)

    async def _claim(self) -> None:
        while (
            found := await self._ask(QueueHead(leader_epoch=self._head.leader_epoch))
        ).error_code:
            await self._scheduler.sleep(_PAUSE_MS)
        head = found.head
        end_offset = await self._first_offset() if head.end_offset < 0 else head.end_offset
        if (kept := end_in_epoch(self.partition.log, head.log_epoch)) is not None:
            end_offset = min(end_offset, kept)
        self.ledger = state_blocks.restore(found.blocks, end_offset, self._now())
        self._head.token = head.token
        self._wake_by(self.ledger.next_deadline_ms)
        self._is_write_wanted = False  # An earlier wish may have used up its turn on the claim.
        self.store()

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
        ledger, began_ms = self.ledger, self._now().monotonic_ms
        self._this_write, self._next_write = self.store(), None
        self._is_write_wanted = False
        self._written_ms = began_ms
        while True:
            self._is_in_doubt, self._head.sequence = False, self._head.sequence + 1
            token, sequence, epoch = self._head.token, self._head.sequence, self._head.leader_epoch
            # Offsets that were set ahead of the log are no sign that it has lost records.
            log_epoch = epoch if ledger.end_offset <= self.partition.log.end_offset else -1
            extent = ledger.start_offset, ledger.end_offset, len(ledger.entries)
            changes = state_blocks.take_changes(ledger)
            found = await self._ask(QueueHead(token, sequence, epoch, log_epoch, *extent), changes)
            if not found.error_code:
                break
            self.is_serving = False
            ledger.changed_blocks.update(block.number for block in changes)
            if self._now().monotonic_ms - began_ms > _PATIENCE_MS:
                cause = found.error_message or Error(found.error_code).name
                logger.warning("share group %r waits for its coordinator: %s", self.group_id, cause)
                self._end_write(Error.REQUEST_TIMED_OUT)
                self.store()
                return
            await self._scheduler.sleep(_PAUSE_MS)
        self._end_write(Error.NONE)
        self.is_serving = not self._is_in_doubt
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
        if found.error_code in FINAL:
            raise ApiError(Error(found.error_code))
        return found

    def _wake_by(self, deadline_ms: float) -> None:
        """One timer serves all locks and waits, so that a fetch costs none."""
        if deadline_ms < (self._timer[0] if self._timer else inf):
            if self._timer:
                self._timer[1].cancel()
            delay_ms = deadline_ms - self._now().monotonic_ms
            self._timer = deadline_ms, self._scheduler.call_later(delay_ms, self._pass_time)

    def _pass_time(self) -> None:
        self._timer, ledger = None, self.ledger
        before = ledger.counts.copy()
        ledger.pass_time(self.config, self._now())
        self._wake_by(ledger.next_deadline_ms)
        if ledger.counts != before:
            self.store()
            self.notify_watchers()

    def _now(self) -> Instant:
        clock = self._scheduler.clock
        return Instant(clock.monotonic_ms(), clock.now_ms())
