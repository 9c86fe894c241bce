"""Consumer lag: how far a group's committed or start offsets are behind the logs' ends."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from kbroker.client import groups, offsets
from kbroker.client.groups import GroupDescription, MemberDescription
from kbroker.protocol.messages.describe_share_group_offsets import PartitionStart
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.router import Offsets, TopicPartition


class Lag(NamedTuple):
    topic: str
    partition: int
    committed: int | None  # Of a share group, its start offset: all before it is settled.
    end: int | None  # None for a leaderless partition. Its lag is unknown, and 0 stands for it.
    lag: int  # The offsets past the commit that the log still has, or all without a commit.
    member: MemberDescription | None


async def lags(
    cluster: ClusterClient, name: str, group: GroupDescription | None, topics: Iterable[str] = ()
) -> list[Lag]:
    """For `topics`, or else for all of each topic that the group is assigned or has committed."""
    owners = {key: each for each in (group.members if group else ()) for key in each.partitions}
    is_share = group is not None and group.protocol == groups.SHARE
    shared = await groups.share_start_offsets(cluster, name) if is_share else {}
    commits = start_offsets(shared) if is_share else await committed_offsets(cluster, name)
    if not (keys := await cluster.partitions(topics)):
        existing = await cluster.topics()
        read = sorted({topic for topic, _ in (*owners, *commits, *shared)} & existing.keys())
        keys = [(topic, n) for topic in read for n in range(len(existing[topic].partitions))]
    starts, ends = await offsets.extents(cluster, filter(cluster.has_leader, keys))
    found = []
    for key in keys:
        offset = commits.get(key)
        behind = max(0, ends.get(key, 0) - max(offset or 0, starts.get(key, 0)))
        if is_share and offset is not None and shared[key].lag >= 0:
            behind = min(behind, shared[key].lag)  # Records past the start may be settled too.
        found.append(Lag(*key, offset, ends.get(key), behind, owners.get(key)))
    return found


async def committed_offsets(cluster: ClusterClient, name: str) -> Offsets:
    return {key: each.offset for key, each in (await groups.committed(cluster, name)).items()}


def start_offsets(shared: Mapping[TopicPartition, PartitionStart]) -> Offsets:
    """Leaves out the partitions that the share group has yet to fetch from."""
    return {
        key: shared[key].start_offset for key in sorted(shared) if shared[key].start_offset >= 0
    }
