"""Connection quotas: `max.connections` and `max.connections.per.ip`."""

from collections import Counter

from kbroker.config.limits import ConnectionLimits
from kbroker.system.descriptors import BROKERS, descriptors_for_connections


class ConnectionQuotas:
    def __init__(self, counts: ConnectionLimits) -> None:
        self._by_host: Counter[str] = Counter()
        self.connection_count = 0
        self.configure(counts)

    def configure(self, counts: ConnectionLimits) -> None:
        self._counts = counts
        pairs = (entry.rpartition(":") for entry in counts.address_overrides)
        self._overrides = {host.strip("[]"): int(count) for host, _, count in pairs}
        if "localhost" in self._overrides:
            self._overrides |= dict.fromkeys(["127.0.0.1", "::1"], self._overrides["localhost"])

    def rejection_reason(self, host: str, *, is_inter_broker: bool) -> str | None:
        """As in Kafka, a dedicated inter-broker listener is exempt from the total."""
        most = self._overrides.get(host, self._counts.max_per_address)
        if self._by_host[host] >= most:
            return f"its address has {most} already, and max.connections.per.ip allows no more"
        if is_inter_broker:
            return None
        if self.connection_count >= self._counts.max_connections:
            return f"max.connections is {self._counts.max_connections}"
        in_process = sum(each.connection_count for each in BROKERS | {self})
        if in_process >= descriptors_for_connections():
            return (
                f"{in_process} are open, and the logs need the other descriptors; raise ulimit -n"
            )
        return None

    def count(self, host: str, change: int) -> None:
        self.connection_count += change
        self._by_host[host] += change
        if not self._by_host[host]:
            del self._by_host[host]
