"""The delivery state of a share-partition's in-flight records (KIP-932). It does no I/O.

    new or AVAILABLE -> ACQUIRED -> accepted: acknowledged
                                 -> released: AVAILABLE, after WAITING if the group has a back-off
                                 -> rejected, or out of attempts: archived, after REJECTED or
                                    EXHAUSTED if a dead letter must be written first

Kafka's ACKNOWLEDGED and ARCHIVED records have no entry here, and the records of one fetch share
one. So a request costs Python work for each run of offsets, and not for each record.
"""

from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from heapq import heappop, heappush
from itertools import groupby, takewhile
from math import inf
from typing import NamedTuple

from kbroker.config.group import GroupConfig
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.share_acknowledge import Acknowledgement
from kbroker.protocol.messages.share_fetch import AcquiredRecords

GAP, ACCEPT, RELEASE, REJECT, RENEW = range(5)
BLOCK_OFFSETS = 1024
MAX_IN_FLIGHT = 100_000


class RecordState(IntEnum):
    """These codes are stored."""

    AVAILABLE = 0
    ACQUIRED = 1
    WAITING = 2
    REJECTED = 3
    EXHAUSTED = 4


class Instant(NamedTuple):
    monotonic_ms: float
    wall_ms: int


@dataclass(eq=False, slots=True)
class InFlightState:
    state: RecordState
    delivery_count: int
    size: int  # How many records were first delivered with these.
    due_ms: int = 0  # When a back-off ends, by the wall clock.


@dataclass(eq=False, slots=True)
class _AcquisitionLock:
    member_id: str
    offsets: range
    until_ms: float
    held: int


class InFlightRecords:
    def __init__(self, end_offset: int) -> None:
        self.end_offset = end_offset  # No record from here on has been delivered.
        self.entries: dict[int, InFlightState] = {}  # In offset order.
        self.available: list[int] = []  # Sorted.
        self.archiving: deque[int] = deque()  # These await their dead letters.
        self.counts = Counter[RecordState]()
        self.changed_blocks: set[int] = set()
        self._locks: dict[InFlightState, _AcquisitionLock] = {}
        # A heap of the WAITING runs: the deadline, the first offset and the end offset.
        self._waits: list[tuple[float, int, int, InFlightState]] = []

    @property
    def start_offset(self) -> int:
        return next(iter(self.entries), self.end_offset)

    @property
    def next_deadline_ms(self) -> float:
        locks = min((lock.until_ms for lock in self._locks.values()), default=inf)
        return min(locks, self._waits[0][0]) if self._waits else locks

    def capacity(self, config: GroupConfig) -> int:
        """How many new records may be acquired. Kafka counts every offset from the start offset,
        which would let one record in back-off, or a rare tag, stall the rest."""
        if config.backoff_ms or config.tags:
            used = len(self.entries) - self.counts[RecordState.WAITING]
        else:
            used = self.end_offset - self.start_offset
        return min(config.max_locks - used, MAX_IN_FLIGHT - len(self.entries))

    def acquire(self, member_id: str, runs: Iterable[AcquiredRecords], until_ms: float) -> None:
        """Each run is new, or is next in `available`."""
        for run in runs:
            offsets = range(run.first_offset, run.last_offset + 1)
            before = self.entries.get(offsets[0])
            if before:
                del self.available[: len(offsets)]
                self.counts[RecordState.AVAILABLE] -= len(offsets)
            entry = InFlightState(
                RecordState.ACQUIRED, run.delivery_count, before.size if before else len(offsets)
            )
            self._hold(entry, _AcquisitionLock(member_id, offsets, until_ms, len(offsets)))

    def acknowledge(
        self, member_id: str, batches: Sequence[Acknowledgement], config: GroupConfig, now: Instant
    ) -> None:
        """Applies all of the acknowledgements, or raises and applies none."""
        steps: list[tuple[range, InFlightState, int]] = []
        for batch in batches:
            for offsets, ack_type in self._ack_types(batch):
                if ack_type == RENEW and not config.allows_renewal:
                    raise _wrong_state("The group does not allow locks to be renewed.")
                for run, entry in self.runs_in(offsets):
                    lock = self._locks.get(entry) if entry else None
                    if entry is None or lock is None or lock.member_id != member_id:
                        raise _wrong_state(f"The member holds no lock on offset {run[0]}.")
                    if steps and run[0] < steps[-1][0].stop:
                        raise _wrong_state(f"Offset {run[0]} is acknowledged twice.")
                    steps.append((run, entry, ack_type))
        for run, entry, ack_type in steps:
            self._unlock(run, entry, ack_type, config, now)

    def release_all(self, member_id: str, config: GroupConfig, now: Instant) -> None:
        held = [entry for entry, lock in self._locks.items() if lock.member_id == member_id]
        self._release(held, config, now)

    def expire(self, config: GroupConfig, now: Instant) -> None:
        ended = [e for e, lock in self._locks.items() if lock.until_ms <= now.monotonic_ms]
        self._release(ended, config, now)
        while self._waits and self._waits[0][0] <= now.monotonic_ms:
            _, first, end, waited = heappop(self._waits)
            for run, entry in self.runs_in(range(first, end)):
                if entry is waited:
                    self.counts[RecordState.WAITING] -= len(run)
                    self.add(
                        run,
                        InFlightState(RecordState.AVAILABLE, waited.delivery_count, waited.size),
                        now,
                    )

    def add(self, offsets: range, entry: InFlightState, now: Instant) -> None:
        """Sets the state of records that are not acquired."""
        self._set(offsets, entry)
        if entry.state is RecordState.AVAILABLE:
            at = bisect_left(self.available, offsets[0])
            self.available[at:at] = offsets
        elif entry.state is RecordState.WAITING:
            deadline_ms = now.monotonic_ms + entry.due_ms - now.wall_ms
            heappush(self._waits, (deadline_ms, offsets.start, offsets.stop, entry))
        else:
            self.archiving += offsets

    def archive(self, offsets: Iterable[int]) -> None:
        """Archives records that are neither acquired nor in `archiving`."""
        for offset in offsets:
            entry = self.entries.pop(offset)
            self.counts[entry.state] -= 1
            self.changed_blocks.add(offset // BLOCK_OFFSETS)
            if entry.state is RecordState.AVAILABLE:
                del self.available[bisect_left(self.available, offset)]

    def skip_to(self, log_start: int) -> None:
        """Archives the idle records that retention has deleted."""
        self.end_offset = max(self.end_offset, log_start)
        below = takewhile(log_start.__gt__, self.entries)
        idle = RecordState.AVAILABLE, RecordState.WAITING
        self.archive([offset for offset in below if self.entries[offset].state in idle])

    def runs_in(self, offsets: range) -> list[tuple[range, InFlightState | None]]:
        runs, first = [], offsets.start
        for entry, alike in groupby(map(self.entries.get, offsets)):
            end = first + len(list(alike))
            runs.append((range(first, end), entry))
            first = end
        return runs

    def _ack_types(self, batch: Acknowledgement) -> list[tuple[range, int]]:
        """The acknowledge type of each run. As in Kafka, offsets below the start are ignored."""
        start, first, end = self.start_offset, batch.first_offset, batch.last_offset + 1
        if end <= start:
            return []
        if self.entries and end > self.end_offset:
            raise ApiError(Error.INVALID_REQUEST, "The offsets have not been delivered.")
        if end - max(first, start) > len(self.entries):
            raise _wrong_state("The member holds no lock on some of the offsets.")
        if len(batch.acknowledge_types) == 1:
            return [(range(max(first, start), end), batch.acknowledge_types[0])]
        ack_types = []
        for ack_type, alike in groupby(batch.acknowledge_types):
            end = first + len(list(alike))
            ack_types.append((range(max(first, start), end), ack_type))
            first = end
        return ack_types

    def _release(self, locked: list[InFlightState], config: GroupConfig, now: Instant) -> None:
        for held in locked:
            for run, entry in self.runs_in(self._locks[held].offsets):
                if entry is held:
                    self._unlock(run, held, RELEASE, config, now)

    def _unlock(
        self, run: range, entry: InFlightState, ack_type: int, config: GroupConfig, now: Instant
    ) -> None:
        lock, delivery_count = self._locks[entry], entry.delivery_count
        self.counts[RecordState.ACQUIRED] -= len(run)
        lock.held -= len(run)
        if not lock.held:
            del self._locks[entry]
        if ack_type == RENEW:
            renewed = _AcquisitionLock(
                lock.member_id, run, now.monotonic_ms + config.lock_ms, len(run)
            )
            self._hold(InFlightState(RecordState.ACQUIRED, delivery_count, entry.size), renewed)
        elif ack_type == RELEASE and delivery_count < config.delivery_limit:
            waits = config.backoff_ms or (0,)
            wait_ms = waits[min(delivery_count, len(waits)) - 1]
            state = RecordState.WAITING if wait_ms else RecordState.AVAILABLE
            self.add(
                run, InFlightState(state, delivery_count, entry.size, now.wall_ms + wait_ms), now
            )
        elif ack_type in (RELEASE, REJECT) and config.dead_letter_topic:
            state = RecordState.REJECTED if ack_type == REJECT else RecordState.EXHAUSTED
            self.add(run, InFlightState(state, delivery_count, entry.size), now)
        else:
            deque(map(self.entries.pop, run), maxlen=0)
            self._note_change(run)

    def _hold(self, entry: InFlightState, lock: _AcquisitionLock) -> None:
        self._locks[entry] = lock
        self._set(lock.offsets, entry)

    def _set(self, offsets: range, entry: InFlightState) -> None:
        self.entries.update(dict.fromkeys(offsets, entry))
        self.counts[entry.state] += len(offsets)
        self._note_change(offsets)

    def _note_change(self, offsets: range) -> None:
        first, last = offsets[0] // BLOCK_OFFSETS, offsets[-1] // BLOCK_OFFSETS
        self.changed_blocks.update(range(first, last + 1))


def _wrong_state(message: str) -> ApiError:
    return ApiError(Error.INVALID_RECORD_STATE, message)
