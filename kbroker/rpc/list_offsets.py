"""ListOffsets: a partition's start, its end, or its offset at a time."""

from kbroker.protocol.messages.list_offsets import (
    ListOffsetsPartition,
    ListOffsetsRequest,
    ListOffsetsTopic,
)
from kbroker.rpc.cluster_client import ClusterClient, retried
from kbroker.rpc.errors import check_at_leader
from kbroker.rpc.router import IndexesByTopic, Offsets, TopicPartition

LATEST, EARLIEST = -1, -2
_CONSUMER = -1


def list_offsets_request(
    partitions: IndexesByTopic, time_ms: int, committed: bool, timeout_ms: int
) -> ListOffsetsRequest:
    topics = [
        ListOffsetsTopic(name, [ListOffsetsPartition(n, timestamp=time_ms) for n in indexes])
        for name, indexes in partitions.items()
    ]
    return ListOffsetsRequest(_CONSUMER, committed, topics, timeout_ms)


@retried
async def list_offsets(
    cluster: ClusterClient, partitions: list[TopicPartition], time_ms: int, committed: bool
) -> Offsets:
    def request(led: IndexesByTopic) -> ListOffsetsRequest:
        return list_offsets_request(led, time_ms, committed, cluster.timeout_ms)

    found = {}
    for reply in await cluster.ask_leaders(partitions, request):
        for topic in reply.topics:
            for each in topic.partitions:
                check_at_leader(each.error_code, f"look at {topic.name}-{each.partition_index}")
                found[topic.name, each.partition_index] = each.offset
    return {key: found[key] for key in partitions}
