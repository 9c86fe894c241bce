"""Sets and removes the throttle of a reassignment, as `kafka-reassign-partitions` does (KIP-73)."""

from collections.abc import Iterable

from kbroker.client import configs
from kbroker.config.replication_rates import ReplicationRates
from kbroker.protocol.resources import ResourceType
from kbroker.rpc.cluster_client import ClusterClient

_ALL_BROKERS = ""
_LISTS = "leader.replication.throttled.replicas", "follower.replication.throttled.replicas"


async def throttle(cluster: ClusterClient, topics: Iterable[str], rate: int) -> None:
    """The lists name every replica, since only those outside the ISR are throttled."""
    for topic in sorted(set(topics)):
        await configs.alter(cluster, ResourceType.TOPIC, topic, dict.fromkeys(_LISTS, "*"))
    rates = dict.fromkeys(ReplicationRates.declared, str(rate))
    await configs.alter(cluster, ResourceType.BROKER, _ALL_BROKERS, rates)


async def remove(cluster: ClusterClient, topics: Iterable[str]) -> None:
    """Also clears the lists that an interrupted command left on other topics."""
    rates = dict.fromkeys(ReplicationRates.declared)
    await configs.alter(cluster, ResourceType.BROKER, _ALL_BROKERS, rates)
    throttled = set(topics)  # The broker that describes them may be a moment behind.
    described = await configs.describe(cluster, ResourceType.TOPIC, await cluster.topics())
    for topic, settings in described.items():
        if topic in throttled or any(each.name in _LISTS and each.value for each in settings):
            await configs.alter(cluster, ResourceType.TOPIC, topic, dict.fromkeys(_LISTS))
