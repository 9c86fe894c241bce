"""Consumer lag: how far a group's committed offsets are behind the logs' ends."""

from collections.abc import Iterable
from typing import NamedTuple

from kbroker.client import groups, offsets
from kbroker.client.groups import GroupDescription, MemberDescription
from kbroker.rpc.cluster_client import ClusterClient


class Lag(NamedTuple):
    topic: str
    partition: int
    committed: int | None
    end: int | None  # None for a leaderless partition, if the client does not wait for one.
    lag: int  # The offsets past the commit that the log still has, or all without a commit.
    member: MemberDescription | None


async def lags(
    cluster: ClusterClient, name: str, group: GroupDescription | None, topics: Iterable[str] = ()
) -> list[Lag]:
    """For `topics`, or else for each partition that the group is assigned or has committed."""
    owners = {key: each for each in (group.members if group else ()) for key in each.partitions}
    commits = await groups.committed(cluster, name)
    if not (keys := await cluster.partitions(topics)):
        existing = await cluster.topics()
        keys = sorted(key for key in {*owners, *commits} if key[0] in existing)
    starts, ends = await offsets.extents(cluster, keys)
    found = []
    for key in keys:
        offset = commits[key].offset if key in commits else None
        behind = max(0, ends.get(key, 0) - max(offset or 0, starts.get(key, 0)))
        found.append(Lag(*key, offset, ends.get(key), behind, owners.get(key)))
    return found
