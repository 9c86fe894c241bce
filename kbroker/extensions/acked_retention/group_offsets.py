"""Asks coordinators for consumer groups' committed offsets and share groups' start offsets."""

from collections.abc import Iterable

from kbroker.controller.image import OFFSETS_TOPIC
from kbroker.protocol.messages.describe_share_group_offsets import (
    DescribeShareGroupOffsetsRequest,
    WantedShareGroup,
    WantedStarts,
)
from kbroker.protocol.messages.offset_fetch import OffsetFetchRequest, OffsetFetchTopic
from kbroker.replication.partition import Partition
from kbroker.rpc.errors import ClientError
from kbroker.rpc.internal_client import InternalClient


async def lowest_offset(
    brokers: InternalClient, groups: Iterable[str], partition: Partition
) -> int:
    """A group that has committed nothing, or cannot be asked, has passed nothing."""
    passed = partition.high_watermark
    for group_id in groups:
        if passed <= partition.log.start_offset:
            break
        try:
            passed = min(passed, await _position(brokers, group_id, partition))
        except ClientError:
            return 0
    return passed


async def _position(brokers: InternalClient, group_id: str, partition: Partition) -> int:
    name, indexes = partition.topic, [partition.index]
    commits = OffsetFetchRequest(group_id, [OffsetFetchTopic(name, partition_indexes=indexes)])
    reply = await brokers.ask_coordinator(OFFSETS_TOPIC, group_id, commits)
    offset: int = max((p.committed_offset for t in reply.topics for p in t.partitions), default=-1)
    if offset >= 0:
        return offset
    wanted = WantedShareGroup(group_id, [WantedStarts(name, indexes)])
    starts = DescribeShareGroupOffsetsRequest([wanted])
    (group,) = (await brokers.ask_coordinator(OFFSETS_TOPIC, group_id, starts)).groups
    return max((p.start_offset for t in group.topics for p in t.partitions), default=-1)
