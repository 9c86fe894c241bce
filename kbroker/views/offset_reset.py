"""Resets the offsets of a group without members, and shows each change as JSON."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from kbroker.client import groups, offsets
from kbroker.client.lag import committed_offsets, start_offsets
from kbroker.config.times import epoch_ms
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import ClientError

EARLIEST, LATEST = 0, 2**63


class Shift(NamedTuple):
    by: int


async def reset(
    cluster: ClusterClient,
    name: str,
    target: int | datetime | Shift,
    topics: Sequence[str],
    partitions: Sequence[int],
    *,
    execute: bool,
) -> dict[str, Any]:
    """`target` is a time, or an offset or a shift that is clamped to each log's range."""
    commits = await committed_offsets(cluster, name)
    known = list(commits)
    if is_share := not commits and await groups.describe_share_group(cluster, name) is not None:
        shared = await groups.share_start_offsets(cluster, name)
        commits, known = start_offsets(shared), sorted(shared)
    keys = await cluster.partitions(topics) if topics else known
    keys = [key for key in keys if not partitions or key[1] in partitions]
    if not keys:
        raise ClientError(f"group {name!r} has no offsets in those topics and partitions")
    if isinstance(target, datetime):
        targets = await offsets.at_time(cluster, keys, epoch_ms(target))
    else:
        if not isinstance(target, Shift):
            wanted = dict.fromkeys(keys, target)
        elif absent := next((key for key in keys if key not in commits), None):
            raise ClientError(f"group {name!r} has no offset in {absent[0]}-{absent[1]} to shift")
        else:
            wanted = {key: commits[key] + target.by for key in keys}
        starts, ends = await offsets.starts(cluster, keys), await offsets.ends(cluster, keys)
        targets = {key: max(starts[key], min(wanted[key], ends[key])) for key in keys}
    if execute:
        await (groups.set_share_start_offsets if is_share else groups.commit)(
            cluster, name, targets
        )
    rows = []
    for key, new in targets.items():
        old = commits.get(key)
        change = None if old is None else new - old
        rows.append(
            {"topic": key[0], "partition": key[1], "old": old, "new": new, "change": change}
        )
    return {"group": name, "executed": execute, "partitions": rows}
