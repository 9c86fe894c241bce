"""Kafka's ReplicationQuotaManager: the rate at which replicas outside the ISR catch up (KIP-73).

Unlike in Kafka, the bytes of in-sync replicas do not count. So producers cannot use up the rate.
"""

import logging

from kbroker.config.broker import BrokerConfig
from kbroker.config.description import Layers
from kbroker.config.replication_rates import ReplicationRates
from kbroker.config.topic import TopicConfig
from kbroker.config.value_types import LONG_MAX
from kbroker.controller.records import PartitionRecord
from kbroker.errors import ConfigError
from kbroker.system.clock import Clock

logger = logging.getLogger(__name__)

_MIN_BURST_S = 2
# A refused peer asks again after its fetch's wait, and nothing that was earned meanwhile is lost.
_WAITS_PER_BURST = 4
_CHUNKS_PER_S = 4
_MAX_DEBT_S = 10  # Kafka's window. A batch of any size is followed by the next within this time.


class ReplicationQuota:
    """A token bucket for one direction, which the other brokers share."""

    def __init__(self, clock: Clock, wait_ms: int) -> None:
        self.rate = LONG_MAX  # In bytes a second.
        self._clock = clock
        self._burst_s = max(_MIN_BURST_S, _WAITS_PER_BURST * wait_ms / 1000)
        self._balance, self._since_ms = 0.0, 0.0
        self._refused: dict[int, float] = {}  # Peers in their turn's order, with their last try.

    @property
    def chunk_bytes(self) -> int:
        """The most to read from one partition at once, unless its first batch is larger."""
        return self.rate // _CHUNKS_PER_S

    def set_rate(self, rate: int) -> None:
        """A new rate starts without the old one's debt or savings."""
        if (rate := max(rate, 1)) != self.rate:
            self.rate, self._balance, self._since_ms = rate, 1, self._clock.monotonic_ms()

    def available_to(self, peer: int) -> float:
        """The bytes that may pass now, if positive. While another peer's turn comes first, this
        one gets only what exceeds half of the burst, so that a busy peer starves no other."""
        now_ms, refused = self._refill(), self._refused
        for node, tried_ms in list(refused.items()):
            if now_ms - tried_ms > self._burst_s * 1000 and node != peer:
                del refused[node]
        is_next = next(iter(refused), peer) == peer
        available = self._balance - (0 if is_next else self.rate * self._burst_s / 2)
        if available > 0:
            refused.pop(peer, None)
        else:
            refused[peer] = now_ms
        return available

    def charge(self, size: int) -> None:
        self._refill()
        self._balance = max(self._balance - size, -self.rate * _MAX_DEBT_S)

    def _refill(self) -> float:
        now_ms = self._clock.monotonic_ms()
        earned = self.rate * (now_ms - self._since_ms) / 1000
        self._balance = min(self._balance + earned, self.rate * self._burst_s)
        self._since_ms = now_ms
        return now_ms


class ReplicationQuotas:
    def __init__(self, config: BrokerConfig, clock: Clock) -> None:
        self._node_id = config.node_id
        self._leader = ReplicationQuota(clock, config.replica_wait_ms)
        self._follower = ReplicationQuota(clock, config.replica_wait_ms)
        self._given: dict[str, str] = {}

    def configure(self, layers: Layers) -> None:
        names = ReplicationRates.declared
        given = {n: values[n] for _, values in reversed(layers) for n in names if n in values}
        if given == self._given:
            return
        self._given = given
        for name, quota in zip(names, (self._leader, self._follower), strict=True):
            try:
                quota.set_rate(names[name].parse(given[name]) if name in given else LONG_MAX)
            except ConfigError as error:  # An older release stored it unchecked.
                logger.warning("replication is not throttled: %s", error)
                quota.set_rate(LONG_MAX)

    def of(self, state: PartitionRecord, config: TopicConfig) -> ReplicationQuota | None:
        """The quota for this broker's replica, if it or one of its followers is catching up."""
        if not config.has_throttled_replicas:
            return None
        if state.leader == self._node_id:
            quota, listed = self._leader, config.throttled_leaders
            is_catching_up = len(state.isr) < len(state.replicas)
        else:
            quota, listed = self._follower, config.throttled_followers
            is_catching_up = self._node_id not in state.isr
        is_listed = "*" in listed or f"{state.index}:{self._node_id}" in listed
        return quota if is_listed and is_catching_up and quota.rate < LONG_MAX else None
