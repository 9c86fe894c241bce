"""Admin calls for topics: creating, growing, measuring and deleting them."""

from collections.abc import Mapping

from kbroker.protocol.messages.create_partitions import (
    CreatePartitionsRequest,
    CreatePartitionsTopic,
)
from kbroker.protocol.messages.create_topics import CreateTopicsRequest, NewTopic, NewTopicConfig
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker.protocol.messages.describe_log_dirs import DescribeLogDirsRequest
from kbroker.rpc.cluster_client import ClusterClient, retried
from kbroker.rpc.errors import check, check_at_leader
from kbroker.rpc.router import CLIENT_TIMEOUT_MS, TopicPartition
from kbroker.system.scheduler import Pacer

BROKERS_DEFAULT = -1


async def create(
    cluster: ClusterClient,
    name: str,
    partitions: int = BROKERS_DEFAULT,
    replicas: int = BROKERS_DEFAULT,
    configs: Mapping[str, str] = {},
) -> int:
    """Returns the number of partitions, once the topic can be found."""
    replicas = min(replicas, 2**15 - 1)  # The field is no wider, and the broker refuses that too.
    settings = [NewTopicConfig(*each) for each in configs.items()]
    request = CreateTopicsRequest(
        [NewTopic(name, partitions, replicas, [], settings)], CLIENT_TIMEOUT_MS
    )
    (outcome,) = (await cluster.call(request)).topics
    check(outcome.error_code, f"create topic {name!r}", outcome.error_message)
    return await await_topic(cluster, name)


@retried
async def await_topic(cluster: ClusterClient, name: str) -> int:
    (topic,) = (await cluster.metadata([name])).topics
    check_at_leader(topic.error_code, f"find topic {name!r}")
    return len(topic.partitions)


async def grow(cluster: ClusterClient, name: str, partitions: int) -> None:
    request = CreatePartitionsRequest(
        [CreatePartitionsTopic(name, partitions, None)], CLIENT_TIMEOUT_MS
    )
    (outcome,) = (await cluster.call(request)).results
    check(outcome.error_code, f"add partitions to {name!r}", outcome.error_message)


async def delete(cluster: ClusterClient, name: str) -> None:
    request = DeleteTopicsRequest(topic_names=[name], timeout_ms=CLIENT_TIMEOUT_MS)
    (outcome,) = (await cluster.call(request)).responses
    check(outcome.error_code, f"delete topic {name!r}", outcome.error_message)


async def sizes(cluster: ClusterClient) -> dict[TopicPartition, int]:
    """The size in bytes of each partition's largest replica."""
    found: dict[TopicPartition, int] = {}
    pacer = Pacer()
    for reply in await cluster.ask_each_broker(DescribeLogDirsRequest(None)):
        for topic in (topic for folder in reply.results for topic in folder.topics):
            for each in topic.partitions:
                key = topic.name, each.partition_index
                found[key] = max(found.get(key, 0), each.partition_size)
                await pacer.breathe()
    return found
