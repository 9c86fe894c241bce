"""ListOffsets: a partition's start, its end, or its offset at a time."""

from kbroker.protocol.messages.list_offsets import (
    ListOffsetsPartition,
    ListOffsetsRequest,
    ListOffsetsTopic,
)
from kbroker.rpc.cluster_client import ClusterClient, Offsets, TopicPartition
from kbroker.rpc.errors import check_at_leader
from kbroker.rpc.timeouts import CLIENT_TIMEOUT_MS

LATEST, EARLIEST = -1, -2
_CONSUMER = -1


async def list_offsets(
    cluster: ClusterClient, partitions: list[TopicPartition], time_ms: int, committed: bool
) -> Offsets:
    def request(share: dict[str, list[int]]) -> ListOffsetsRequest:
        topics = [
            ListOffsetsTopic(name, [ListOffsetsPartition(n, timestamp=time_ms) for n in indexes])
            for name, indexes in share.items()
        ]
        return ListOffsetsRequest(_CONSUMER, committed, topics, CLIENT_TIMEOUT_MS)

    async def attempt() -> Offsets:
        found = {}
        for reply in await cluster.ask_leaders(partitions, request):
            for topic in reply.topics:
                for each in topic.partitions:
                    check_at_leader(each.error_code, f"look at {topic.name}-{each.partition_index}")
                    found[topic.name, each.partition_index] = each.offset
        return {key: found[key] for key in partitions}

    return await cluster.retrying(attempt)
