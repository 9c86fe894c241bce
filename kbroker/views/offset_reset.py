"""Resets the offsets of a group without members, and shows each change as JSON."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from kbroker.client import groups, offsets
from kbroker.client.lag import committed_offsets, start_offsets
from kbroker.config.times import epoch_ms
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.metadata import MetadataTopic
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import BrokerError, ClientError, OutdatedPreviewError
from kbroker.rpc.router import Offsets, TopicPartition
from kbroker.system.ids import id_text

Json = dict[str, Any]

EARLIEST, LATEST = 0, 2**63


class Shift(NamedTuple):
    by: int


class _Positions(NamedTuple):
    offsets: Offsets
    topics: set[str]
    is_share: bool


async def reset(
    cluster: ClusterClient,
    name: str,
    target: int | datetime | Shift,
    topics: Sequence[str],
    partitions: Sequence[int],
    *,
    execute: bool,
) -> Json:
    """`target` is a time, or an offset or a shift that is clamped to each log's range. It applies
    to partitions without a commit too, except that a shift skips them."""
    old = await _positions(cluster, name)
    found = await cluster.topics(topics or old.topics)
    keys = [(topic, n) for topic, each in found.items() for n in range(len(each.partitions))]
    keys = [key for key in keys if not partitions or key[1] in partitions]
    if not keys:
        raise ClientError(f"group {name!r} has no offsets in those topics and partitions")
    notes: Json = {}
    if isinstance(target, Shift) and (absent := [key for key in keys if key not in old.offsets]):
        if not (keys := [key for key in keys if key in old.offsets]):
            raise ClientError(f"group {name!r} has no offset in {_named(absent[0])} to shift")
        notes["skipped"] = [{"topic": topic, "partition": index} for topic, index in absent]
    if not topics and await groups.has_hidden_topics(cluster, name):
        notes["hidden_topics"] = True
    _require_leaders(cluster, keys)
    if isinstance(target, datetime):
        new = await offsets.at_time(cluster, keys, epoch_ms(target))
    else:
        wanted = {
            key: old.offsets[key] + target.by if isinstance(target, Shift) else target
            for key in keys
        }
        starts, ends = await offsets.starts(cluster, keys), await offsets.ends(cluster, keys)
        new = {key: max(starts[key], min(wanted[key], ends[key])) for key in keys}
    return await _move(cluster, name, old, new, found, execute=execute) | notes


async def reset_exactly(
    cluster: ClusterClient, name: str, moves: Mapping[TopicPartition, Json], *, execute: bool
) -> Json:
    """Each move is a row of a preview. Nothing is changed unless every row is still true."""
    found = await cluster.topics({topic for topic, _ in moves})
    for (topic, index), move in moves.items():
        if move.get("topic_version") not in (None, _version_of(found[topic])):
            raise OutdatedPreviewError(f"topic {topic!r} was created again or got more partitions")
        if index >= len(found[topic].partitions):
            raise ClientError(f"topic {topic!r} has no partition {index}")
    _require_leaders(cluster, list(moves))
    starts, ends = await offsets.starts(cluster, moves), await offsets.ends(cluster, moves)
    old = await _positions(cluster, name)
    for key, move in moves.items():
        if "old" in move and move["old"] != old.offsets.get(key):
            raise OutdatedPreviewError(f"the group's position in {_named(key)} has changed")
        if not starts[key] <= move["new"] <= ends[key]:
            span = f"reaches from {starts[key]} to {ends[key]}"
            raise OutdatedPreviewError(f"{_named(key)} {span}, and has no offset {move['new']}")
    new = {key: move["new"] for key, move in moves.items()}
    return await _move(cluster, name, old, new, found, execute=execute)


async def _positions(cluster: ClusterClient, name: str) -> _Positions:
    commits = await committed_offsets(cluster, name)
    if commits or await groups.describe_share_group(cluster, name) is None:
        return _Positions(commits, {topic for topic, _ in commits}, is_share=False)
    shared = await groups.share_start_offsets(cluster, name)
    return _Positions(start_offsets(shared), {topic for topic, _ in shared}, is_share=True)


async def _move(
    cluster: ClusterClient,
    name: str,
    old: _Positions,
    new: Offsets,
    topics: Mapping[str, MetadataTopic],
    *,
    execute: bool,
) -> Json:
    if execute:
        store = groups.set_share_start_offsets if old.is_share else groups.commit
        await store(cluster, name, new)
    rows = [
        {
            "topic": key[0],
            "partition": key[1],
            "old": old.offsets.get(key),
            "new": offset,
            "change": offset - old.offsets[key] if key in old.offsets else None,
            "topic_version": _version_of(topics[key[0]]),
        }
        for key, offset in new.items()
    ]
    return {"group": name, "executed": execute, "partitions": rows}


def _require_leaders(cluster: ClusterClient, keys: list[TopicPartition]) -> None:
    if offline := set(keys).difference(cluster.queryable(keys)):
        doing = f"move the group in {_named(min(offline))}"
        raise BrokerError(Error.LEADER_NOT_AVAILABLE, doing, "no broker leads that partition")


def _version_of(topic: MetadataTopic) -> str:
    return f"{id_text(topic.topic_id)}:{len(topic.partitions)}"


def _named(key: TopicPartition) -> str:
    return f"{key[0]}-{key[1]}"
