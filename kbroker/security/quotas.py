"""Byte rates per user and client id, and how long one that is ahead of its rate must wait."""

from collections.abc import Mapping
from math import ceil

from kbroker.config.broker import BrokerConfig
from kbroker.config.kinds import INT_MAX
from kbroker.system.clock import Clock

USER, CLIENT = "user", "client-id"
PRODUCED, FETCHED = "producer_byte_rate", "consumer_byte_rate"
MAX_METERS = 100_000

# Pairs of a type and a name, sorted. None names the default.
Entity = tuple[tuple[str, str | None], ...]
Rates = Mapping[Entity, Mapping[str, float]]


class Throttle:
    def __init__(self, rates: Rates, config: BrokerConfig, clock: Clock) -> None:
        self.rates = rates
        self._clock = clock
        self._allowance_ms = max(1, config.quota_windows - 1) * config.quota_window_s * 1000
        # The bytes that each has not earned yet, and when. Least recently used first.
        self._meters: dict[tuple[str, int], tuple[float, float]] = {}

    def charge(self, kind: str, user: str, client: str, size: int) -> int:
        """Returns the milliseconds to wait."""
        for entity in _strongest_first(user, client):
            if rate := self.rates.get(entity, {}).get(kind):
                break
        else:
            return 0
        names = {USER: user, CLIENT: client}
        # A hash, since a name may be long. A default gives each user or client a rate of its own.
        key = kind, hash(tuple((part, names[part]) for part, _ in entity))
        now_ms, per_ms = self._clock.monotonic_ms(), rate / 1000
        owed, since_ms = self._meters.pop(key, (0.0, now_ms))
        owed = max(0.0, owed - (now_ms - since_ms) * per_ms) + size
        if len(self._meters) >= MAX_METERS:
            del self._meters[next(iter(self._meters))]
        self._meters[key] = owed, now_ms
        return min(max(0, ceil(owed / per_ms - self._allowance_ms)), INT_MAX)


def _strongest_first(user: str, client: str) -> list[Entity]:
    clients: list[Entity] = [((CLIENT, client),), ((CLIENT, None),)]
    with_users = [(*each, (USER, name)) for name in (user, None) for each in (*clients, ())]
    return [*with_users, *clients]
