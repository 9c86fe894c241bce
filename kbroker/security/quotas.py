"""Client quotas: byte rates per user and client id, and their throttle times (KIP-13, KIP-55)."""

from collections.abc import Mapping
from math import ceil

from kbroker.config.broker import BrokerConfig
from kbroker.config.value_types import INT_MAX
from kbroker.system.clock import Clock

USER, CLIENT = "user", "client-id"
PRODUCED, FETCHED = "producer_byte_rate", "consumer_byte_rate"
MAX_METERS = 100_000

# Pairs of a type and a name, sorted. None names the default.
Entity = tuple[tuple[str, str | None], ...]
Rates = Mapping[Entity, Mapping[str, float]]


class QuotaMeter:
    """A token bucket that tracks how far one user or client is ahead of its rate."""

    __slots__ = ("_allowance_ms", "_clock", "_least_owed", "_owed", "_since_ms", "bytes_per_ms")

    def __init__(self, bytes_per_ms: float, allowance_ms: int, clock: Clock) -> None:
        self.bytes_per_ms = bytes_per_ms
        self._allowance_ms = allowance_ms
        self._clock = clock
        self._owed, self._since_ms = 0.0, clock.monotonic_ms()
        self._least_owed = 0.0  # It is negative while the client saves up for a large batch.

    @property
    def allowance_bytes(self) -> float:
        """How far the client may be ahead of its rate."""
        return self.bytes_per_ms * self._allowance_ms

    def available_bytes(self) -> float:
        """The bytes that the client may use now, negative if the client is too far ahead."""
        now_ms = self._clock.monotonic_ms()
        earned = (now_ms - self._since_ms) * self.bytes_per_ms
        self._owed, self._since_ms = max(self._least_owed, self._owed - earned), now_ms
        return self.allowance_bytes - self._owed

    def charge(self, size: int) -> int:
        """Counts bytes that have passed, and returns the milliseconds to wait."""
        excess = size - self.available_bytes()
        self._owed += size
        if size > self.allowance_bytes:
            self._least_owed = 0.0
        return self._time_to_earn(excess)

    def wait_for(self, size: int) -> int:
        """Returns the milliseconds until `size` bytes are allowed, and charges nothing.

        Kafka never serves a batch that is larger than the allowance. Here the client may earn it
        in advance, so that its consumer is slow but not stuck.
        """
        excess = size - self.available_bytes()
        self._least_owed = min(self._least_owed, self.allowance_bytes - size)
        return self._time_to_earn(excess)

    def _time_to_earn(self, size: float) -> int:
        return ceil(min(size / self.bytes_per_ms, INT_MAX)) if size > 0 else 0


class ClientQuotaManager:
    def __init__(self, rates: Rates, config: BrokerConfig, clock: Clock) -> None:
        self.rates = rates
        self._clock = clock
        self._allowance_ms = max(1, config.quota_windows - 1) * config.quota_window_s * 1000
        self._meters: dict[tuple[str, int], QuotaMeter] = {}  # Least recently used first.

    def meter(self, kind: str, user: str, client: str) -> QuotaMeter | None:
        """Returns None if no quota applies."""
        for entity in _by_precedence(user, client):
            if rate := self.rates.get(entity, {}).get(kind):
                break
        else:
            return None
        names = {USER: user, CLIENT: client}
        # A hash, since a name may be long. A default gives each user or client a rate of its own.
        key = kind, hash(tuple((part, names[part]) for part, _ in entity))
        meter = self._meters.pop(key, None) or QuotaMeter(0, self._allowance_ms, self._clock)
        meter.bytes_per_ms = rate / 1000
        if len(self._meters) >= MAX_METERS:
            del self._meters[next(iter(self._meters))]
        self._meters[key] = meter
        return meter

    def charge(self, kind: str, user: str, client: str, size: int) -> int:
        """Returns the milliseconds to wait."""
        meter = self.meter(kind, user, client)
        return meter.charge(size) if meter else 0


def _by_precedence(user: str, client: str) -> list[Entity]:
    clients: list[Entity] = [((CLIENT, client),), ((CLIENT, None),)]
    with_users = [(*each, (USER, name)) for name in (user, None) for each in (*clients, ())]
    return [*with_users, *clients]
