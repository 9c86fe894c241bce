"""What a leader knows of its followers in one epoch, for the ISR and the high watermark."""

from dataclasses import dataclass
from enum import Enum, auto

from kbroker.controller.elections import is_under_min_isr
from kbroker.controller.image import MetadataImage
from kbroker.controller.records import NO_NODE, PartitionRecord
from kbroker.log.log import Log
from kbroker.protocol.messages.fetch import FetchPartition

_UNKNOWN = -1


class Resumption(Enum):
    """What becomes of a follower's log."""

    CONTINUE = auto()
    COPY_ANEW = auto()
    WAIT = auto()  # It may have to be copied anew, but the metadata may still let it lead.


@dataclass(slots=True)
class FollowerState:
    broker_epoch: int = _UNKNOWN
    start_offset: int = _UNKNOWN
    end_offset: int = _UNKNOWN  # The end of what it has made durable.
    last_leader_end: int = _UNKNOWN  # The leader's log end offset at the follower's last fetch.
    sent_high_watermark: int = _UNKNOWN
    # It keeps up, so the high watermark waits for it. Otherwise it might never join under load.
    is_joining: bool = False
    behind_since: tuple[int, float] | None = None  # An offset that it lacks, and since when.
    # Set once it has fetched with an empty log. Only what compaction removes from then on can be
    # missing from its copy, so this stands in for the log's own mark.
    removed_below: int | None = None
    progress: tuple[int, float] | None = None  # Its end offset, and since when it has been there.
    is_stalled: bool = False


class FollowerStates:
    def __init__(self, image: MetadataImage, state: PartitionRecord, epoch_start: int) -> None:
        self.by_id: dict[int, FollowerState] = {}
        self.epoch_start = epoch_start
        self.is_under_min_isr = False
        self.lagging: set[int] = set()
        self.outdated: set[int] = set()  # They must leave `last_known_elr`, and be copied anew.
        self._image = image
        self._state = state
        # Followers that may be in the ISR already, because a proposed change has had no answer.
        self._proposed: set[int] = set()
        self._counted: list[FollowerState] = []

    def update(self, state: PartitionRecord, min_isr: int) -> None:
        for node in set(state.replicas) - {state.leader}:
            if node not in self.by_id or (node in self._state.isr and node not in state.isr):
                self.by_id[node] = FollowerState()  # It must fetch again to count.
        self._state = state
        self.lagging &= set(state.isr)
        self.outdated &= set(state.last_known_elr)
        self.is_under_min_isr = bool(state.elr or state.last_known_elr) or is_under_min_isr(
            state, min_isr
        )
        self.recount()

    def recount(self) -> None:
        isr, is_live_at = self._state.isr, self._image.is_live_at
        self._counted = []
        for node, follower in self.by_id.items():
            follower.is_joining &= node not in isr and is_live_at(node, follower.broker_epoch)
            if node in isr or follower.is_joining or node in self._proposed:
                self._counted.append(follower)

    def committed_end(self, durable_offset: int) -> int:
        if self.is_under_min_isr:
            return _UNKNOWN
        for follower in self._counted:
            if follower.end_offset < durable_offset:
                durable_offset = follower.end_offset
        return durable_offset

    def can_resume(self, node: int, broker_epoch: int, position: FetchPartition, log: Log) -> bool:
        """Whether the follower's log, with what follows in this one, reads the same as this one."""
        if position.log_start_offset > log.start_offset and position.last_fetched_epoch < 0:
            return False  # It has no batch to show that it shares the history that it deleted.
        follower, removed_below = self.by_id[node], log.marks.removed_below
        if broker_epoch == follower.broker_epoch and follower.removed_below is not None:
            removed_below = follower.removed_below
        return position.fetch_offset >= removed_below or _is_empty(position)

    def settle(self, node: int, broker_epoch: int, log: Log, index: int) -> Resumption:
        """Decides about a follower that seems unable to resume. An electable one keeps its log."""
        state = self._image.state_of(log.topic_id, index)
        is_current = state is not None and state.leader_epoch == self._state.leader_epoch
        if not (state and is_current and self._image.is_live_at(node, broker_epoch)):
            return Resumption.WAIT  # Its registration says whether its disk is trusted.
        if node in state.isr or node in state.elr:
            return Resumption.CONTINUE  # It was given every committed record.
        if node in state.last_known_elr:
            self.outdated.add(node)
            return Resumption.WAIT
        if node in self._proposed:
            return Resumption.WAIT
        self.by_id[node] = FollowerState()
        self.recount()
        return Resumption.COPY_ANEW

    def is_in_sync(self, node: int) -> bool:
        """Whether the high watermark waits for it."""
        return node in self._state.isr or self.by_id[node].is_joining or node in self._proposed

    def fetched_below(self, end_offset: int, is_throttled: bool = False) -> int:
        """Returns the lowest position among the followers that are up and making progress. A
        throttled one may wait long for its turn, and must not have to start again for that."""
        for node, follower in self.by_id.items():
            is_fetching = self._image.is_live_at(node, follower.broker_epoch)
            is_stalled = follower.is_stalled and not is_throttled
            if is_fetching and not is_stalled and follower.end_offset != _UNKNOWN:
                end_offset = min(end_offset, follower.end_offset)
        return end_offset

    def note_removal(self, removed_below: int) -> None:
        for follower in self.by_id.values():
            if follower.removed_below is not None:
                follower.removed_below = max(follower.removed_below, removed_below)

    def note_fetch(
        self, node: int, broker_epoch: int, position: FetchPartition, log: Log, high_watermark: int
    ) -> bool:
        """Notes a fetch that does not diverge. Returns whether the follower may join the ISR."""
        follower, offset = self.by_id[node], position.fetch_offset
        if (broker_epoch, offset) < (follower.broker_epoch, follower.end_offset):
            return False  # It was left behind on a closed connection.
        if broker_epoch != follower.broker_epoch:  # What its last run kept up with is long past.
            follower.last_leader_end, follower.is_joining = _UNKNOWN, False
            follower.removed_below = follower.progress = None
            follower.is_stalled = False
            self.recount()
        if _is_empty(position):
            follower.removed_below = 0
        if offset != follower.end_offset:
            follower.is_stalled = False
        keeps_up = offset >= high_watermark or _UNKNOWN != follower.last_leader_end <= offset
        follower.broker_epoch, follower.last_leader_end = broker_epoch, log.end_offset
        follower.start_offset, follower.end_offset = position.log_start_offset, offset
        # As the next leader, one that starts earlier would bring deleted records back.
        if node in self._state.isr or position.log_start_offset < log.start_offset:
            return False
        if keeps_up and not follower.is_joining and offset >= self.epoch_start:
            follower.is_joining, follower.behind_since = True, None
            self.recount()
        return follower.is_joining and offset >= high_watermark

    def propose(self, high_watermark: int) -> dict[int, int]:
        """Returns the followers that may join the ISR, with their broker epochs. They count as in
        the ISR until `withdraw` is called."""
        due = {
            node: follower.broker_epoch
            for node, follower in self.by_id.items()
            if follower.is_joining and follower.end_offset >= high_watermark
        }
        self._proposed |= due.keys()
        return due

    def withdraw(self) -> None:
        self._proposed.clear()
        self.recount()

    def check_lag(self, end_offset: int, now_ms: float, max_lag_ms: int) -> None:
        """A follower lags if it lacks what the leader had that long ago. Call it often."""
        self.lagging = set()
        for node, follower in self.by_id.items():
            if follower.progress is None or follower.progress[0] != follower.end_offset:
                follower.progress = follower.end_offset, now_ms
            follower.is_stalled = now_ms - follower.progress[1] >= max_lag_ms
            if follower.end_offset >= end_offset:
                follower.behind_since = None
            elif follower.behind_since is None or follower.end_offset >= follower.behind_since[0]:
                follower.behind_since = end_offset, now_ms
            elif now_ms - follower.behind_since[1] >= max_lag_ms:
                if node in self._state.isr:
                    self.lagging.add(node)
                elif follower.is_joining:
                    self.by_id[node] = FollowerState()
                    self.recount()

    def low_watermark(self, start_offset: int) -> int:
        """Returns the offset below which no live replica holds a record (KIP-107)."""
        live = self._image.live
        return min([start_offset, *(f.start_offset for n, f in self.by_id.items() if n in live)])

    def in_rack(self, rack: str, offset: int) -> int:
        """Picks a follower for a consumer in that rack, unless the leader is there (KIP-392)."""
        brokers = self._image.brokers
        near = [n for n in self._state.isr if n in self._image.live and brokers[n].rack == rack]
        if self._state.leader in near:
            return NO_NODE
        able = [n for n in near if self.by_id[n].start_offset <= offset <= self.by_id[n].end_offset]
        return max(able, key=lambda node: self.by_id[node].end_offset, default=NO_NODE)


def _is_empty(position: FetchPartition) -> bool:
    return position.fetch_offset <= max(0, position.log_start_offset)
