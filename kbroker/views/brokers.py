"""Brokers, their replicas and the moves between them, as JSON. What cannot be learned is None, and
`unknown` says why in sentences."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field

from kbroker.client import replicas
from kbroker.client.broker_answers import PATIENCE_S, ask_brokers
from kbroker.protocol.messages.describe_log_dirs import DescribeLogDirsRequest
from kbroker.protocol.messages.list_partition_reassignments import MovingPartition
from kbroker.protocol.messages.metadata import MetadataPartition
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import ClientError
from kbroker.rpc.router import TopicPartition
from kbroker.system.scheduler import Pacer
from kbroker.views.overview import Json, broker_list, states


@dataclass
class _Details:
    """What takes Describe on the cluster."""

    sizes: dict[int, dict[TopicPartition, int]] = field(default_factory=dict)  # By broker.
    free_bytes: dict[int, int] = field(default_factory=dict)
    silent: dict[int, str] = field(default_factory=dict)
    moves: dict[TopicPartition, MovingPartition] | None = None
    unknown: list[str] = field(default_factory=list)

    def size_of(self, key: TopicPartition, node: int) -> int | None:
        return self.sizes[node].get(key, 0) if node in self.sizes else None


async def status(cluster: ClusterClient, *, may_describe: bool, of_node: int | None = None) -> Json:
    """`partitions` has those with a problem or, with `of_node`, all that the node holds."""
    described, partitions = await replicas.describe_cluster(cluster), await states(cluster)
    details = await _details(cluster) if may_describe else _Details()
    if not may_describe:
        details.unknown.append("Sizes and moves take the right Describe on the cluster.")
    if details.moves is None:
        details.unknown.append("A partition that is moving may be shown as under-replicated.")
    listed, moves, behind, pacer = [], [], Counter[int](), Pacer()
    for key, state in partitions.items():
        move = (details.moves or {}).get(key)
        row = _partition_json(key, state, move)
        behind.update(row["out_of_sync"])
        if of_node in state.replica_nodes or (of_node is None and row["problem"]):
            node = state.leader_id if of_node is None else of_node
            listed.append(row | {"bytes": details.size_of(key, node)})
        if move:
            moves.append(_move_json(key, state, move, details))
        await pacer.breathe()
    brokers = broker_list(described, partitions)
    for each in brokers:
        node = each["broker"]
        each["state"] = "silent" if node in details.silent else each["state"]
        each["is_controller"] = node == described.controller_id
        each["out_of_sync"] = behind[node]
        each["bytes"] = sum(details.sizes[node].values()) if node in details.sizes else None
        each["free_bytes"] = details.free_bytes.get(node)
    down = [
        f"Broker {each['broker']} is down, so the size of its replicas is unknown."
        for each in brokers
        if each["state"] == "down"
    ]
    return {
        "brokers": brokers,
        "partitions": sorted(listed, key=lambda row: row["leader"] is not None),
        "moves": None if details.moves is None else moves,
        "unknown": [*down, *details.silent.values(), *details.unknown],
    }


async def plan_move(cluster: ClusterClient, key: TopicPartition, target: list[int]) -> Json:
    """The replicas before and after the move, and what to know before it starts."""
    partitions = (await cluster.topics([key[0]]))[key[0]].partitions
    if key[1] >= len(partitions):
        raise ClientError(f"topic {key[0]!r} has no partition {key[1]}")
    if not target or len(set(target)) < len(target):
        raise ClientError("name at least one broker, and none twice")
    known = {each.broker_id: each for each in (await replicas.describe_cluster(cluster)).brokers}
    if strangers := set(target) - known.keys():
        raise ClientError(f"there is no broker {min(strangers)}")
    state, move = partitions[key[1]], (await replicas.moves(cluster)).get(key)
    current = replicas.origin_of(move) if move else state.replica_nodes
    warnings = [
        f"Broker {node} is down, and its replica cannot catch up until it is back."
        for node in target
        if known[node].is_fenced
    ]
    if len(target) != len(current):
        warnings.append(f"The number of replicas changes from {len(current)} to {len(target)}.")
    if state.leader_id < 0:
        warnings.append("The partition has no leader to copy from, so the move will wait for one.")
    if move:
        warnings.append("This replaces the move that is under way.")
    return {"topic": key[0], "partition": key[1], "old": current, "new": target} | {
        "warnings": warnings
    }


async def elect_preferred(cluster: ClusterClient) -> Json:
    """`left` counts the partitions whose preferred leader is not in sync."""
    partitions = await states(cluster)
    due = [key for key, state in partitions.items() if state.leader_id != state.replica_nodes[0]]
    elected = await replicas.elect(cluster, due)
    waiting = (partitions[key] for key in set(due).difference(elected))
    left = sum(state.replica_nodes[0] not in state.isr_nodes for state in waiting)
    return {"elected": len(elected), "left": left}


async def _details(cluster: ClusterClient) -> _Details:
    replies, silent = await ask_brokers(cluster, cluster.brokers, DescribeLogDirsRequest(None))
    details, pacer = _Details(silent=silent), Pacer()
    for node, reply in sorted(replies.items()):
        if reply.error_code or any(folder.error_code for folder in reply.results):
            details.unknown.append(f"Broker {node} could not describe its disk.")
            continue
        details.free_bytes[node] = sum(folder.usable_bytes for folder in reply.results)
        sizes = details.sizes[node] = {}
        for topic in (topic for folder in reply.results for topic in folder.topics):
            sizes |= {(topic.name, p.partition_index): p.partition_size for p in topic.partitions}
            await pacer.breathe()
    try:
        async with asyncio.timeout(PATIENCE_S):
            details.moves = await replicas.moves(cluster)
    except (TimeoutError, ClientError):
        details.unknown.append(
            "The metadata store did not answer, so moves are unknown, and the rest may be stale."
        )
    return details


def _partition_json(
    key: TopicPartition, state: MetadataPartition, move: MovingPartition | None
) -> Json:
    due = replicas.origin_of(move) if move else state.replica_nodes
    out_of_sync = [node for node in due if node not in state.isr_nodes]
    problem = None
    if state.leader_id < 0:
        problem = "offline"
    elif out_of_sync:
        problem = "under-replicated"
    elif state.leader_id != state.replica_nodes[0] and not move:
        problem = "leader not preferred"
    return {
        "topic": key[0],
        "partition": key[1],
        "leader": state.leader_id if state.leader_id >= 0 else None,
        "replicas": state.replica_nodes,
        "out_of_sync": out_of_sync,
        "problem": problem,
    }


def _move_json(
    key: TopicPartition, state: MetadataPartition, move: MovingPartition, details: _Details
) -> Json:
    return {
        "topic": key[0],
        "partition": key[1],
        "old": replicas.origin_of(move),
        "new": replicas.target_of(move),
        "bytes": details.size_of(key, state.leader_id),
        "copies": [
            {"broker": n, "bytes": details.size_of(key, n), "in_sync": n in state.isr_nodes}
            for n in move.adding_replicas
        ],
    }
