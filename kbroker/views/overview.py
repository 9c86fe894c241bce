"""The cluster, its topics and its groups, as JSON."""

from collections import Counter
from typing import Any

from kbroker.client import configs, offsets, replicas, topics
from kbroker.config.description import ConfigSource
from kbroker.config.listeners import Address
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.describe_cluster import DescribeClusterResponse
from kbroker.protocol.messages.list_partition_reassignments import ListPartitionReassignmentsRequest
from kbroker.protocol.messages.metadata import MetadataPartition
from kbroker.protocol.resources import ResourceType
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.router import TopicPartition
from kbroker.system.scheduler import Pacer

Json = dict[str, Any]


async def states(cluster: ClusterClient) -> dict[TopicPartition, MetadataPartition]:
    found = await cluster.topics()
    return {(name, p.partition_index): p for name, t in found.items() for p in t.partitions}


def broker_list(
    described: DescribeClusterResponse, partitions: dict[TopicPartition, MetadataPartition]
) -> list[Json]:
    leaders = Counter(state.leader_id for state in partitions.values())
    held = Counter(node for state in partitions.values() for node in state.replica_nodes)
    return [
        {
            "broker": each.broker_id,
            "address": str(Address(each.host, each.port)),
            "rack": each.rack,
            "state": "down" if each.is_fenced else "up",
            "leaders": leaders[each.broker_id],
            "replicas": held[each.broker_id],
        }
        for each in sorted(described.brokers, key=lambda each: each.broker_id)
    ]


async def cluster_status(cluster: ClusterClient) -> Json:
    described = await replicas.describe_cluster(cluster)
    # Not retried, since the status matters most while the metadata store is down.
    listing = await cluster.call(ListPartitionReassignmentsRequest())
    moving = {(t.name, p.partition_index) for t in listing.topics for p in t.partitions}
    partitions = await states(cluster)
    brokers = broker_list(described, partitions)
    troubled = [
        {
            "topic": key[0],
            "partition": key[1],
            "leader": state.leader_id if state.leader_id >= 0 else None,
            "replicas": state.replica_nodes,
            "in_sync": state.isr_nodes,
            "problem": problem,
        }
        for key, state in sorted(partitions.items(), key=lambda each: each[1].leader_id >= 0)
        if (problem := _problem(state, key in moving))
    ]
    is_fine = listing.error_code in (Error.NONE, Error.CLUSTER_AUTHORIZATION_FAILED)
    return {
        "cluster_id": described.cluster_id,
        "controller": described.controller_id,
        "brokers": brokers,
        "partitions": len(partitions),
        "problems": troubled,
        "store_problem": None
        if is_fine
        else listing.error_message or f"error {listing.error_code}",
    }


async def topic_list(cluster: ClusterClient, *, with_internal: bool) -> list[Json]:
    found = {
        n: t for n, t in (await cluster.topics()).items() if with_internal or not t.is_internal
    }
    keys = {name: [(name, n) for n in range(len(t.partitions))] for name, t in found.items()}
    sizes = await topics.sizes(cluster)
    starts, ends = await offsets.extents(cluster, (key for own in keys.values() for key in own))

    def describe(name: str) -> Json:
        own = keys[name]
        return {
            "topic": name,
            "partitions": len(own),
            "replicas": len(found[name].partitions[0].replica_nodes),
            "offsets": sum(ends[key] - starts[key] for key in own if key in ends),
            "bytes": sum(sizes.get(key, 0) for key in own),
            "written": sum(ends[key] for key in own) if ends.keys() >= set(own) else None,
            "offline": sum(key not in ends for key in own),
            "unmeasured": sum(key not in sizes for key in own),
        }

    listed, pacer = [], Pacer()
    for name in keys:
        listed.append(describe(name))
        await pacer.breathe()
    return listed


async def topic_partitions(cluster: ClusterClient, name: str) -> list[Json]:
    partitions = (await cluster.topics([name]))[name].partitions
    keys, sizes = [(name, n) for n in range(len(partitions))], await topics.sizes(cluster)
    starts, ends = await offsets.extents(cluster, keys)
    return [
        {
            "partition": key[1],
            "leader": each.leader_id,
            "replicas": each.replica_nodes,
            "in_sync": each.isr_nodes,
            "start": starts.get(key),
            "end": ends.get(key),
            "bytes": sizes.get(key, 0),
            "measured": key in sizes,
        }
        for key, each in zip(keys, partitions, strict=True)
    ]


async def topic_settings(cluster: ClusterClient, name: str) -> tuple[Json, Json]:
    """All of the topic's configs, and its overrides alone."""
    described = (await configs.describe(cluster, ResourceType.TOPIC, [name]))[name]
    own = {each.name: each.value for each in described if each.config_source == ConfigSource.TOPIC}
    return {each.name: each.value for each in described}, own


def _problem(state: MetadataPartition, is_moving: bool) -> str | None:
    if state.leader_id < 0:
        return "without a leader"
    if is_moving:
        return "moving"
    return "under-replicated" if len(state.isr_nodes) < len(state.replica_nodes) else None
