"""ListOffsets and DeleteRecords: where partitions start and end, and moving their start."""

from collections.abc import Iterable

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.delete_records import (
    DeleteRecordsPartition,
    DeleteRecordsRequest,
    DeleteRecordsTopic,
)
from kbroker.rpc.cluster_client import ClusterClient, retried
from kbroker.rpc.errors import check_at_leader
from kbroker.rpc.list_offsets import EARLIEST, LATEST, list_offsets
from kbroker.rpc.router import CLIENT_TIMEOUT_MS, Offsets, TopicPartition

_EXTENTS_PER_REQUEST = 500  # The HTTP API asks from the broker's loop, which it must not hold.


async def starts(cluster: ClusterClient, partitions: Iterable[TopicPartition]) -> Offsets:
    return await list_offsets(cluster, list(partitions), EARLIEST, False)


async def ends(
    cluster: ClusterClient, partitions: Iterable[TopicPartition], *, committed: bool = False
) -> Offsets:
    """The high watermarks or, with `committed`, the last stable offsets."""
    return await list_offsets(cluster, list(partitions), LATEST, committed)


async def extents(
    cluster: ClusterClient, partitions: Iterable[TopicPartition]
) -> tuple[Offsets, Offsets]:
    """The start and end offsets of the partitions that `cluster.queryable` keeps."""
    keys = cluster.queryable(partitions)
    all_starts: Offsets = {}
    all_ends: Offsets = {}
    for first in range(0, len(keys), _EXTENTS_PER_REQUEST):
        some = keys[first : first + _EXTENTS_PER_REQUEST]
        all_starts |= await starts(cluster, some)
        all_ends |= await ends(cluster, some)
    return all_starts, all_ends


async def at_time(
    cluster: ClusterClient, partitions: list[TopicPartition], time_ms: int
) -> Offsets:
    """The offset of the first record at or after that time, or else the end offset."""
    # The ends come first, so that what is written meanwhile lies past them.
    fallbacks = await ends(cluster, partitions)
    found = await list_offsets(cluster, partitions, max(time_ms, 0), False)
    return {key: fallbacks[key] if offset < 0 else offset for key, offset in found.items()}


@retried
async def delete_before(cluster: ClusterClient, offsets: Offsets) -> None:
    def request(led: dict[str, list[int]]) -> DeleteRecordsRequest:
        topics = [
            DeleteRecordsTopic(name, [DeleteRecordsPartition(n, offsets[name, n]) for n in indexes])
            for name, indexes in led.items()
        ]
        return DeleteRecordsRequest(topics, CLIENT_TIMEOUT_MS)

    for reply in await cluster.ask_leaders(offsets, request):
        for topic in reply.topics:
            for each in topic.partitions:
                hint = "only a topic whose cleanup.policy has 'delete' can be purged"
                is_policy = each.error_code == Error.POLICY_VIOLATION
                doing = f"purge {topic.name}-{each.partition_index}"
                check_at_leader(each.error_code, doing, hint if is_policy else None)
