"""Resets the offsets of a group without members, and shows each change as JSON."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from kbroker.client import groups, offsets
from kbroker.config.times import epoch_ms
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import ClientError

EARLIEST, LATEST = 0, 2**63


async def reset(
    cluster: ClusterClient,
    name: str,
    target: int | datetime,
    topics: Sequence[str],
    partitions: Sequence[int],
    *,
    execute: bool,
) -> dict[str, Any]:
    """`target` is a time, or an offset that is clamped to each log's range."""
    commits = await groups.committed(cluster, name)
    keys = await cluster.partitions(topics) if topics else list(commits)
    keys = [key for key in keys if not partitions or key[1] in partitions]
    if not keys:
        raise ClientError(f"group {name!r} has no such offsets; check it, --topic and --partition")
    if isinstance(target, datetime):
        targets = await offsets.at_time(cluster, keys, epoch_ms(target))
    else:
        starts, ends = await offsets.starts(cluster, keys), await offsets.ends(cluster, keys)
        targets = {key: max(starts[key], min(target, ends[key])) for key in keys}
    if execute:
        await groups.commit(cluster, name, targets)
    rows = []
    for key, new in targets.items():
        old = commits[key].offset if key in commits else None
        change = None if old is None else new - old
        rows.append(
            {"topic": key[0], "partition": key[1], "old": old, "new": new, "change": change}
        )
    return {"group": name, "executed": execute, "partitions": rows}
