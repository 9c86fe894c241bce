"""One replica of a partition: the leader, a follower, or neither."""

from bisect import insort
from collections import deque
from collections.abc import Callable, Sequence
from math import inf
from operator import itemgetter
from typing import TypeVar

from kbroker.controller.image import MetadataImage
from kbroker.controller.records import PartitionRecord
from kbroker.log.durable_log import DurableLog, LogResources
from kbroker.log.log import Log
from kbroker.observe.event_bus import APPEND, EventBus
from kbroker.observe.metrics import TopicMetrics
from kbroker.protocol.batch import LOG_APPEND_TIME, NO_TIMESTAMP, BatchHeader, read_header
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.markers import EndTransactionMarker
from kbroker.replication.follower_states import FollowerStates
from kbroker.rpc.timeouts import INTERNAL_TIMEOUT_MS
from kbroker.system.clock import Timer
from kbroker.system.steps import Steps, rechecking

ANY_EPOCH = -1
# How long the broker's own writes wait for followers. Kafka's `offsets.commit.timeout.ms`.

T = TypeVar("T")
Committed = Callable[[Error], None]


class Partition:
    """A record is committed, and so acknowledged and readable, once it is below the high
    watermark. That never passes what is durable here and on each follower in sync, so no reader
    sees what a power cut or a new leader takes back."""

    def __init__(
        self,
        topic: str,
        index: int,
        log: Log,
        shared: LogResources,
        ask_review: Callable[["Partition"], None],
        traffic: TopicMetrics,
        bus: EventBus,
    ) -> None:
        """`ask_review` is called when the cluster may have to hear of this replica."""
        self.topic = topic
        self.index = index
        self.ask_review = ask_review
        self.traffic = traffic  # Of its whole topic.
        self._bus = bus
        self._shared = shared
        self.use(log)
        self.is_hosted = False  # Otherwise it only stands for a partition of other brokers.
        self.has_lost_records = False  # Its damaged folder was set aside at the start.
        self.is_following = False
        self.is_handing_over = self.has_sent_writer_away = False
        self.followers: FollowerStates | None = None  # While it leads other replicas.
        self.leader_epoch = ANY_EPOCH
        self.high_watermark = 0
        self.last_stable_offset = 0  # Where `read_committed` readers stop.
        self.on_marker: Callable[[EndTransactionMarker], None] | None = None
        self.error = Error.NOT_LEADER_OR_FOLLOWER  # Why it does not lead, or NONE.
        # Called when anything that a fetch reports has changed.
        self.watchers: set[Callable[[], None]] = set()
        self._waiters: deque[tuple[int, Committed, float]] = deque()  # Each with its deadline.
        self._expiry: tuple[float, Timer] | None = None

    def use(self, log: Log) -> None:
        self.log = log
        self._leaders_watermark = 0  # As far as this log reaches. A sync may be due below it.
        self.storage = DurableLog(log, self._shared, self._on_storage_change)
        self.is_cut = False  # While its files are cut, until it is given a new log.

    @property
    def has_failed(self) -> bool:
        return self.storage.failure is not None

    @property
    def last_epoch(self) -> int:
        """That of the last batch."""
        return self.log.epochs.epoch_at(self.log.end_offset - 1)

    def lead(self, state: PartitionRecord, image: MetadataImage) -> None:
        is_new_epoch = self.error or state.leader_epoch != self.leader_epoch
        if self.storage.is_offline or not (is_new_epoch or len(state.replicas) > 1):
            return
        if is_new_epoch:
            self.leader_epoch, self.followers = state.leader_epoch, None
            if self.log.epochs.latest != state.leader_epoch:  # A revived log goes on in its epoch.
                self.log.epochs.begin(state.leader_epoch, self.log.end_offset)
            self.error, self.is_following = Error.NONE, False
        if len(state.replicas) > 1:
            self.followers = self.followers or FollowerStates(image, state, self.log.end_offset)
            self.followers.update(state, self.log.config.min_insync_replicas)
        self.advance()
        self.notify_watchers()

    def follow(self, leader_epoch: int) -> None:
        """Also for a partition without a leader."""
        if not self.storage.is_offline and (self.leader_epoch != leader_epoch or not self.error):
            self.leader_epoch = leader_epoch
            self.log.epochs.drop_from(self.log.end_offset)
            self.retire(Error.NOT_LEADER_OR_FOLLOWER)
        self.is_following = not self.storage.is_offline

    def set_high_watermark(self, offset: int) -> None:
        """For a replica that does not lead."""
        self._leaders_watermark = min(offset, self.log.end_offset)
        offset = max(self.log.start_offset, min(offset, self.storage.durable_offset))
        if offset != self.high_watermark:
            self.high_watermark = offset
            self._find_stable_offset()
            self.notify_watchers()

    def recount_followers(self) -> None:
        """Call when brokers come or go. A fetch may have come before the news of its broker."""
        if self.followers:
            self.followers.recount()
            self.advance()
            self.notify_watchers()

    def check_replicas(self) -> None:
        """For a write that is to be acknowledged only once it is committed."""
        if self.followers and self.followers.are_too_few:
            message = "Fewer replicas are in sync than min.insync.replicas asks for."
            raise ApiError(Error.NOT_ENOUGH_REPLICAS, message)

    def retire(self, error: Error) -> None:
        """Stops serving, and gives `error` to all that wait."""
        self.error, self.followers, self.is_following = error, None, False
        while self._waiters:
            self._waiters.popleft()[1](error)
        self.notify_watchers()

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

    def append(
        self, batch: memoryview, header: BatchHeader, rest: Sequence[BatchHeader] = ()
    ) -> tuple[int, int]:
        """Returns the base offset, and the append time if the topic sets one. Like Kafka, it
        answers a resent batch with the original's offset and timestamp, of whatever kind.
        `rest` is as for `Log.append`, and must go on with the first batch's sequence."""
        if self.is_handing_over:
            self.has_sent_writer_away = True
            raise ApiError(Error.NOT_LEADER_OR_FOLLOWER)
        if header.producer_id >= 0 and (original := self.log.producers.find_duplicate(header)):
            if rest:  # Each needs its own answer.
                raise ApiError(Error.DUPLICATE_SEQUENCE_NUMBER)
            return original.base_offset, original.timestamp
        room = self._shared.room
        room.allowance -= len(batch)
        if room.allowance < 0 and not room.renew(len(batch)):
            if header.producer_id >= 0:
                self.log.producers.note_turned_away(header)
            raise ApiError(Error.KAFKA_STORAGE_ERROR, "The broker's disk is full.")
        append_time = header.max_timestamp if header.attributes & LOG_APPEND_TIME else NO_TIMESTAMP
        return self.append_own(batch, header, rest), append_time

    def append_own(
        self, batch: memoryview, header: BatchHeader, rest: Sequence[BatchHeader] = ()
    ) -> int:
        """For what the broker itself writes, which has no sequence to check."""
        if self.error:
            raise ApiError(self.error)
        base_offset = self.storage.append(batch, header, rest)
        count = self.log.end_offset - base_offset
        if self.followers:
            self.notify_watchers()  # Their fetches do not wait for the high watermark.
        self.advance()
        traffic = self.traffic
        traffic.bytes_in += len(batch)
        traffic.records_in += count
        if APPEND in self._bus.wanted:
            place = {"topic": self.topic, "partition": self.index, "offset": base_offset}
            self._bus.publish(APPEND, **place, records=count, bytes=len(batch))
        return base_offset

    def append_marker(self, marker: EndTransactionMarker, now_ms: int) -> None:
        self.log.producers.check_marker(marker)
        self.check_replicas()
        batch = marker.to_batch(now_ms)
        self.append_own(batch, read_header(batch))
        if self.on_marker:
            self.on_marker(marker)

    def delete_before(self, offset: int) -> None:
        """Follow with a checkpoint, which stores the new start and frees the space."""
        self.log.advance_start(offset)
        self._find_stable_offset()
        self.notify_watchers()

    def removable_below(self) -> int:
        """Compaction keeps the tombstones and markers that a follower is about to fetch."""
        end_offset = self.log.end_offset
        return self.followers.fetched_below(end_offset) if self.followers else end_offset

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
            deadline = self._shared.scheduler.clock.monotonic_ms() + timeout_ms
            self._expire_by(deadline)
        if not self._waiters or self._waiters[-1][0] <= end_offset:
            self._waiters.append((end_offset, callback, deadline))
        else:
            insort(self._waiters, (end_offset, callback, deadline), key=itemgetter(0))

    def advance(self) -> None:
        """Moves a leader's high watermark as far as it can go."""
        end_offset = self.storage.durable_offset
        if self.followers:
            end_offset = self.followers.committed_end(end_offset)
        if end_offset <= self.high_watermark or self.error:
            return
        self.high_watermark = end_offset
        self._find_stable_offset()
        waiters = self._waiters
        while waiters and waiters[0][0] <= end_offset:
            waiters.popleft()[1](Error.NONE)
        if self.watchers:
            self.notify_watchers()

    def _expire_by(self, deadline: float) -> None:
        """One timer serves all waiters, so that a write costs none."""
        if self._expiry:
            if self._expiry[0] <= deadline:
                return
            self._expiry[1].cancel()
        scheduler = self._shared.scheduler
        delay_ms = deadline - scheduler.clock.monotonic_ms()
        self._expiry = deadline, scheduler.call_later(delay_ms, self._expire)

    def _expire(self) -> None:
        self._expiry, now_ms = None, self._shared.scheduler.clock.monotonic_ms()
        late = [callback for _, callback, deadline in self._waiters if deadline <= now_ms]
        self._waiters = deque(each for each in self._waiters if each[2] > now_ms)
        if (deadline := min((each[2] for each in self._waiters), default=inf)) < inf:
            self._expire_by(deadline)
        for callback in late:
            callback(Error.REQUEST_TIMED_OUT)

    def _on_storage_change(self) -> None:
        if self.storage.is_offline:
            self.retire(Error.KAFKA_STORAGE_ERROR)
            self.ask_review(self)
        elif self.is_following:
            self.set_high_watermark(max(self.high_watermark, self._leaders_watermark))
        else:
            self.advance()

    def _find_stable_offset(self) -> None:
        log = self.log
        offset = log.producers.last_stable_offset(self.high_watermark)
        self.last_stable_offset = offset if offset > log.start_offset else log.start_offset

    def notify_watchers(self) -> None:
        for watcher in tuple(self.watchers):
            watcher()
