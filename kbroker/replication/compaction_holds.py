"""The holds that keep this broker from compacting logs while a backup reads them.

A backup reads each log up to an end that it fixed at its start, and compaction could replace a
record before that end with one past it. So no pass begins on a held log. A pass that is already
running does no harm: it knows only records that were committed before the hold, and the backup
fixes its ends afterwards.

Holds live in memory. A backup that meets a gap asks whether its hold still covers that gap, so one
that an expiry or a restart has ended is always noticed.
"""

import logging
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary, ref

from kbroker.controller.image import INTERNAL_TOPICS
from kbroker.log.log import Log
from kbroker.protocol.errors import ApiError, Error
from kbroker.replication.partition import Partition
from kbroker.system.clock import Clock
from kbroker.system.ids import new_id
from kbroker.system.steps import Steps

logger = logging.getLogger(__name__)

MAX_HOLDS = 64
MAX_LEASE_MS = 5 * 60_000
# Renewed or overlapping holds must not let a log grow for good.
MAX_DELAY_MS = 6 * 3_600_000


@dataclass
class _Hold:
    expires_at_ms: float
    # Each replica's log and its end, as of the grant.
    ends: dict[Partition, tuple[ref[Log], int]] = field(default_factory=dict)


class CompactionHolds:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._holds: dict[bytes, _Hold] = {}
        self._delayed_since_ms = WeakKeyDictionary[Partition, float]()

    def grant(self, partitions: list[Partition], lease_ms: int) -> Steps[bytes]:
        """Returns the new hold's id."""
        self._drop_expired()
        if len(self._holds) >= MAX_HOLDS:
            message = f"The broker already has {MAX_HOLDS} holds on compaction."
            raise ApiError(Error.POLICY_VIOLATION, message)
        hold_id = new_id()
        hold = self._holds[hold_id] = _Hold(self._expiry_of(lease_ms))
        for partition in partitions:
            if partition.is_hosted and partition.topic not in INTERNAL_TOPICS:
                hold.ends[partition] = ref(partition.log), partition.log.end_offset
            yield None
        return hold_id

    def renew(self, hold_id: bytes, lease_ms: int) -> bool:
        """Returns whether the hold goes on. One that has ended never comes back."""
        self._drop_expired()
        if hold := self._holds.get(hold_id):
            hold.expires_at_ms = self._expiry_of(lease_ms)
            self._drop_expired()
        return hold_id in self._holds

    def held_below(self, hold_id: bytes, partition: Partition) -> int:
        """Returns the end of what the hold covers. A follower may have copied later records, or a
        replaced log, from a leader that was not held."""
        log, end_offset = self._holds[hold_id].ends.get(partition, (None, 0))
        return end_offset if log and log() is partition.log else 0

    def admit_pass(self, partition: Partition) -> bool:
        """Whether a pass that is due may begin. It must then begin without a pause."""
        self._drop_expired()
        if covering := [hold for hold in self._holds.values() if partition in hold.ends]:
            now_ms = self._clock.monotonic_ms()
            if now_ms - self._delayed_since_ms.setdefault(partition, now_ms) < MAX_DELAY_MS:
                return False
            logger.warning("%s has waited too long for backups; compacting", partition.log.folder)
            for hold in covering:
                del hold.ends[partition]
        self._delayed_since_ms.pop(partition, None)
        return True

    def _expiry_of(self, lease_ms: int) -> float:
        return self._clock.monotonic_ms() + min(lease_ms, MAX_LEASE_MS)

    def _drop_expired(self) -> None:
        now_ms = self._clock.monotonic_ms()
        self._holds = {
            key: hold for key, hold in self._holds.items() if now_ms < hold.expires_at_ms
        }
