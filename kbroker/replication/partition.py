"""Kafka's Partition: one replica's role, its log, and its high watermark."""

from bisect import insort
from collections import deque
from collections.abc import Callable, Sequence
from math import inf
from operator import itemgetter
from typing import Literal, TypeVar

from kbroker.controller.image import MetadataImage
from kbroker.controller.records import PartitionRecord
from kbroker.log.batch_metadata import BatchMetadata
from kbroker.log.log import Log
from kbroker.log.log_manager import LoadedLog, LogManager
from kbroker.observe.event_bus import APPEND, EventBus
from kbroker.observe.metrics import TopicMetrics
from kbroker.protocol.batch import BatchHeader, read_header
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.markers import EndTransactionMarker
from kbroker.protocol.messages.fetch import FetchedPartition
from kbroker.replication.follower_states import FollowerStates
from kbroker.replication.hooks import BatchCheck
from kbroker.replication.partition_role import ERRORS, HOSTED, TRANSITIONS, Role, RoleEvent
from kbroker.replication.replication_quota import ReplicationQuota
from kbroker.rpc.router import INTERNAL_TIMEOUT_MS
from kbroker.system.clock import Timer
from kbroker.system.steps import Steps, rechecking

ANY_EPOCH = -1
_FOLLOWER, _NO_ERROR = Role.FOLLOWER, Error.NONE  # Globals are cheaper to read than members.

T = TypeVar("T")
Committed = Callable[[Error], None]


class Partition:
    """A record is committed, and so acknowledged and readable, once it is below the high
    watermark. That never passes what is durable here and on each in-sync follower, so no
    reader sees a record that a power cut or a new leader removes."""

    def __init__(
        self,
        topic: str,
        index: int,
        log: Log,
        logs: LogManager,
        ask_review: Callable[["Partition"], None],
        traffic: TopicMetrics,
        bus: EventBus,
    ) -> None:
        """`ask_review` is called when the ISR or this replica's state may need reporting."""
        self.topic = topic
        self.index = index
        self.ask_review = ask_review
        self.traffic = traffic  # Shared by all partitions of the topic.
        self.bus = bus
        self._logs = logs
        self._use(log)
        self.role = Role.REMOTE  # Only `_transition` changes it.
        self.error = ERRORS[self.role]  # Why it does not lead, or NONE.
        self.has_lost_records = False  # Its damaged folder was set aside at start-up.
        self.batch_checks: Sequence[BatchCheck] = ()  # Those of extensions, for its topic.
        self.quick_check: Callable[[bytes, int], bool] | None = None  # It can stand for them all.
        self.followers: FollowerStates | None = None  # While it leads other replicas.
        self.throttle: ReplicationQuota | None = None  # While it or a follower catches up.
        self.leader_epoch = ANY_EPOCH
        self.high_watermark = 0
        self.last_stable_offset = 0  # Where `read_committed` readers stop.
        self.on_marker: Callable[[EndTransactionMarker], None] | None = None
        # Called when anything that a fetch reports has changed.
        self.watchers: dict[Callable[[], None], None] = {}
        # What fetches without records share, by whether they read committed. Nothing that a fetch
        # reports has changed for as long as its entry is here.
        self.empty_entries: list[FetchedPartition | None] = [None, None]
        self._waiters: deque[tuple[int, Committed, float]] = deque()  # Each with its deadline.
        self._expiry: tuple[float, Timer] | None = None

    @property
    def is_hosted(self) -> bool:
        return self.role in HOSTED

    @property
    def has_failed(self) -> bool:
        return self.storage.failure is not None

    @property
    def last_epoch(self) -> int:
        """The leader epoch of the last batch."""
        return self.log.epochs.epoch_at(self.log.end_offset - 1)

    def open(self, loaded: LoadedLog | None) -> None:
        """Takes the log that was recovered from its folder, or None if it has no folder yet."""
        self._transition(RoleEvent.OPEN)
        if loaded:
            loaded.log.reconfigure(self.log.config)  # It may have changed during the recovery.
            self._use(loaded.log)
            self.has_lost_records |= loaded.has_lost_records
            self.storage.resume(loaded.recovery_point, loaded.safe_offset)
            if loaded.failure:
                self.storage.fail(loaded.failure)

    def lead(self, state: PartitionRecord, image: MetadataImage) -> None:
        is_new_epoch = self.error or state.leader_epoch != self.leader_epoch
        if not (self._transition(RoleEvent.LEAD) and (is_new_epoch or len(state.replicas) > 1)):
            return
        if is_new_epoch:
            self.leader_epoch, self.followers = state.leader_epoch, None
            if self.log.epochs.latest != state.leader_epoch:  # A reopened log stays in its epoch.
                self.log.epochs.begin(state.leader_epoch, self.log.end_offset)
        if len(state.replicas) > 1:
            self.followers = self.followers or FollowerStates(image, state, self.log.end_offset)
            self.followers.update(state, self.log.config.min_insync_replicas)
        self.advance_high_watermark()
        self.notify_watchers()

    def follow(self, leader_epoch: int) -> None:
        is_new_epoch = not self.error or self.leader_epoch != leader_epoch
        if self._transition(RoleEvent.FOLLOW) and is_new_epoch:
            self.leader_epoch = leader_epoch
            self.log.epochs.drop_from(self.log.end_offset)
            self._stop_serving()

    def resign(self) -> None:
        self._transition(RoleEvent.RESIGN)

    def suspend(self) -> None:
        if self._transition(RoleEvent.SUSPEND):
            self._stop_serving()

    def close(
        self, event: Literal[RoleEvent.TRUNCATE, RoleEvent.MOVE_AWAY, RoleEvent.DELETE]
    ) -> bool:
        """Stops all work on the log's files, and returns True, unless its role ignores `event`."""
        if is_closed := self._transition(event):
            self.storage.retire()
            self._stop_serving()
        return is_closed

    def _transition(self, event: RoleEvent) -> bool:
        if role := TRANSITIONS[event].get(self.role):
            self.role, self.error = role, ERRORS[role]
        return role is not None

    def _stop_serving(self) -> None:
        self.followers, error = None, self.error
        while self._waiters:
            self._waiters.popleft()[1](error)
        self.notify_watchers()

    def _use(self, log: Log) -> None:
        self.log = log
        self.storage = self._logs.durable(log, self._on_storage_change)
        self._leaders_watermark = 0  # As far as this log reaches. A sync may be due below it.

    def set_high_watermark(self, offset: int) -> None:
        """Takes the leader's high watermark, as far as this replica's log is durable."""
        self._leaders_watermark = min(offset, self.log.end_offset)
        offset = max(self.log.start_offset, min(offset, self.storage.durable_offset))
        if offset != self.high_watermark:
            self.high_watermark = offset
            self._find_stable_offset()
            self.notify_watchers()

    def recount_followers(self) -> None:
        """Call when brokers come or go. A follower may fetch before its registration is known."""
        if self.followers:
            self.followers.recount()
            self.advance_high_watermark()
            self.notify_watchers()

    def check_replicas(self) -> None:
        """Enforces `min.insync.replicas`, for a write that is acknowledged once it is committed."""
        if self.followers and self.followers.is_under_min_isr:
            message = "Fewer replicas are in sync than min.insync.replicas asks for."
            raise ApiError(Error.NOT_ENOUGH_REPLICAS, message)

    def check_epoch(self, client_epoch: int) -> None:
        if client_epoch in (ANY_EPOCH, self.leader_epoch):
            return
        is_stale = client_epoch < self.leader_epoch
        raise ApiError(Error.FENCED_LEADER_EPOCH if is_stale else Error.UNKNOWN_LEADER_EPOCH)

    def reading(self, steps: Steps[T]) -> Steps[T]:
        """Runs steps that read the log, for as long as this replica leads it in this epoch."""
        log, storage, leader_epoch = self.log, self.storage, self.leader_epoch

        def check() -> None:
            if self.error or self.log is not log or self.leader_epoch != leader_epoch:
                raise ApiError(self.error or Error.NOT_LEADER_OR_FOLLOWER)

        try:
            check()
            return (yield from rechecking(steps, check))
        except OSError as error:
            raise storage.fail_read(error) from error

    def append_unchecked(
        self, batch: memoryview, header: BatchHeader, run: list[BatchMetadata] | None = None
    ) -> int:
        """Returns the base offset. A producer's batches must go through `ReplicaManager.append`;
        only markers and coordinators' records come here directly."""
        if self.error:
            raise ApiError(self.error)
        base_offset = self.storage.append(batch, header, run)
        count = self.log.end_offset - base_offset
        if self.followers:
            self.notify_watchers()  # Their fetches do not wait for the high watermark.
        if not self.log.config.syncs_writes:  # Otherwise the end of the sync moves it.
            self.advance_high_watermark()
        traffic = self.traffic
        traffic.bytes_in += len(batch)
        traffic.records_in += count
        if APPEND in self.bus.wanted:
            place = {"topic": self.topic, "partition": self.index, "offset": base_offset}
            self.bus.publish(APPEND, **place, records=count, bytes=len(batch))
        return base_offset

    def append_marker(self, marker: EndTransactionMarker, now_ms: int) -> None:
        self.log.producers.check_marker(marker)
        self.check_replicas()
        batch = marker.to_batch(now_ms)
        self.append_unchecked(batch, read_header(batch))
        if self.on_marker:
            try:
                self.on_marker(marker)
            except Exception as error:
                self._logs.scheduler.fail(error)  # The coordinator now differs from its log.
                raise

    def delete_before(self, offset: int) -> None:
        """Follow with a checkpoint, which stores the new start and frees the space."""
        self.log.advance_start(offset)
        self._find_stable_offset()
        self.notify_watchers()

    def adopt_start_offset(self, offset: int) -> None:
        """Deletes the committed records that another replica has deleted."""
        if (offset := min(offset, self.high_watermark)) > self.log.start_offset:
            self.delete_before(offset)
            self.storage.queue_checkpoint()

    def removable_below(self) -> int:
        """Compaction keeps the tombstones and markers that a follower is about to fetch."""
        log = self.log
        if not self.followers:
            return log.end_offset
        return self.followers.fetched_below(log.end_offset, log.config.has_throttled_replicas)

    def note_removal(self, removed_below: int) -> None:
        if self.followers:
            self.followers.note_removal(removed_below)

    def when_committed(
        self, end_offset: int, callback: Committed, timeout_ms: int = INTERNAL_TIMEOUT_MS
    ) -> None:
        """Calls back, perhaps at once, when the high watermark reaches `end_offset` or never will.
        Callbacks for one offset keep their order. Only a wait for followers times out."""
        if self.error or end_offset <= self.high_watermark:
            callback(self.error)
            return
        deadline = inf
        if self.followers:
            deadline = self._logs.scheduler.clock.monotonic_ms() + timeout_ms
            self._expire_by(deadline)
        if not self._waiters or self._waiters[-1][0] <= end_offset:
            self._waiters.append((end_offset, callback, deadline))
        else:
            insort(self._waiters, (end_offset, callback, deadline), key=itemgetter(0))

    def advance_high_watermark(self) -> None:
        """Moves a leader's high watermark as far as it can go."""
        end_offset = self.storage.durable_offset
        if self.followers:
            end_offset = self.followers.committed_end(end_offset)
        if end_offset <= self.high_watermark or self.error:
            return
        self.high_watermark = end_offset
        self._find_stable_offset()
        waiters = self._waiters
        try:
            while waiters and waiters[0][0] <= end_offset:
                waiters.popleft()[1](_NO_ERROR)
            if self.watchers:
                self.notify_watchers()
        except Exception as error:
            self._logs.scheduler.fail(error)  # Committed state is half applied.
            raise

    def _expire_by(self, deadline: float) -> None:
        """One timer serves all waiters, so that a write costs none."""
        if self._expiry:
            if self._expiry[0] <= deadline:
                return
            self._expiry[1].cancel()
        scheduler = self._logs.scheduler
        delay_ms = deadline - scheduler.clock.monotonic_ms()
        self._expiry = deadline, scheduler.call_later(delay_ms, self._expire)

    def _expire(self) -> None:
        self._expiry, now_ms = None, self._logs.scheduler.clock.monotonic_ms()
        late = [callback for _, callback, deadline in self._waiters if deadline <= now_ms]
        self._waiters = deque(each for each in self._waiters if each[2] > now_ms)
        if (deadline := min((each[2] for each in self._waiters), default=inf)) < inf:
            self._expire_by(deadline)
        for callback in late:
            callback(Error.REQUEST_TIMED_OUT)

    def _on_storage_change(self) -> None:
        if self.storage.is_offline:
            if self._transition(RoleEvent.FAIL):
                self._stop_serving()
                self.ask_review(self)
        elif self.role is _FOLLOWER:
            self.set_high_watermark(max(self.high_watermark, self._leaders_watermark))
        else:
            self.advance_high_watermark()

    def _find_stable_offset(self) -> None:
        log = self.log
        offset = log.producers.last_stable_offset(self.high_watermark)
        self.last_stable_offset = offset if offset > log.start_offset else log.start_offset
        self.empty_entries = [None, None]

    def notify_watchers(self) -> None:
        self.empty_entries = [None, None]
        for watcher in tuple(self.watchers):
            watcher()
