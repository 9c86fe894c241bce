"""Admin calls for brokers, leader elections and partition reassignments (KIP-455)."""

from collections.abc import Iterable, Mapping
from typing import Any

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.alter_partition_reassignments import (
    AlterPartitionReassignmentsRequest,
    PartitionMove,
    TopicMoves,
)
from kbroker.protocol.messages.common import by_topic
from kbroker.protocol.messages.describe_cluster import (
    DescribeClusterRequest,
    DescribeClusterResponse,
)
from kbroker.protocol.messages.elect_leaders import PREFERRED, UNCLEAN, ElectLeadersRequest
from kbroker.protocol.messages.list_partition_reassignments import (
    ListPartitionReassignmentsRequest,
    MovingPartition,
)
from kbroker.protocol.messages.unregister_broker import UnregisterBrokerRequest
from kbroker.rpc.cluster_client import ClusterClient, retried
from kbroker.rpc.errors import check
from kbroker.rpc.router import TopicPartition


async def describe_cluster(cluster: ClusterClient) -> DescribeClusterResponse:
    request = DescribeClusterRequest(include_fenced_brokers=True)
    response: DescribeClusterResponse = await _ask(cluster, request, "describe the cluster")
    return response


async def moves(cluster: ClusterClient) -> dict[TopicPartition, MovingPartition]:
    response = await _ask(cluster, ListPartitionReassignmentsRequest(), "list the moves")
    return {(t.name, p.partition_index): p for t in response.topics for p in t.partitions}


def origin_of(move: MovingPartition) -> list[int]:
    """The replicas that the partition returns to if the move is cancelled."""
    return [node for node in move.replicas if node not in move.adding_replicas]


def target_of(move: MovingPartition) -> list[int]:
    return [node for node in move.replicas if node not in move.removing_replicas]


async def reassign(cluster: ClusterClient, plan: Mapping[TopicPartition, list[int] | None]) -> None:
    """None in place of a partition's replicas cancels its move."""
    topics = [
        TopicMoves(each.topic, [PartitionMove(i, plan[each.topic, i]) for i in each.partitions])
        for each in by_topic(plan)
    ]
    response = await _ask(
        cluster, AlterPartitionReassignmentsRequest(topics=topics), "move replicas"
    )
    for topic in response.responses:
        for each in topic.partitions:
            check(each.error_code, f"move {topic.name}-{each.partition_index}", each.error_message)


async def elect(
    cluster: ClusterClient, partitions: Iterable[TopicPartition], *, unclean: bool = False
) -> list[TopicPartition]:
    """Returns the partitions whose leader changed. A preferred leader must be in the ISR."""
    request = ElectLeadersRequest(UNCLEAN if unclean else PREFERRED, by_topic(partitions))
    elected = []
    for topic in (await _ask(cluster, request, "elect leaders")).replica_election_results:
        for each in topic.partition_result:
            code, key = each.error_code, (topic.topic, each.partition_id)
            if code not in (Error.ELECTION_NOT_NEEDED, Error.PREFERRED_LEADER_NOT_AVAILABLE):
                check(code, f"elect a leader of {key[0]}-{key[1]}", each.error_message)
                elected.append(key)
    return elected


async def unregister(cluster: ClusterClient, node_id: int) -> None:
    response = await cluster.call(UnregisterBrokerRequest(node_id))
    check(response.error_code, f"unregister broker {node_id}", response.error_message)


@retried
async def _ask(cluster: ClusterClient, request: object, doing: str) -> Any:
    """The request must be idempotent."""
    response = await cluster.call(request)
    check(response.error_code, doing, getattr(response, "error_message", None))
    return response
