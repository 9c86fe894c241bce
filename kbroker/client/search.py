"""FindRecords, kbroker's own API: leaders search committed records by key, time or offset."""

import heapq
import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

from kbroker.client import offsets
from kbroker.client.consumer import Message
from kbroker.protocol.messages.find_records import FindRecordsRequest, SearchedPartition
from kbroker.protocol.schema import NO_UUID
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import ClientError, check_at_leader
from kbroker.system.bulk import list_in_steps
from kbroker.system.steps import paced

PartitionOffsets = dict[int, int]  # An offset for each partition.
_PARTITION_OFFSET = re.compile(r"([0-9]{1,9}):([0-9]{1,18})")
_END = 2**63 - 1
# A cursor has its topic's id, cut to 18 digits, as the offset of this partition, which no topic
# has. So release 0.1.0 accepts the cursor too. Its own cursors lack that entry.
_TOPIC_ID_PARTITION = 999_999_999


@dataclass
class SearchQuery:
    key: bytes | None = None
    tags: Iterable[str] = ()  # Empty matches every record.
    from_ms: int | None = None
    to_ms: int | None = None  # Records of that time are left out.
    partitions: Iterable[int] = ()  # Empty means all.
    offset: int = 0
    id: PartitionOffsets | None = None
    cursor: PartitionOffsets | None = None  # Where an earlier search stopped.
    newest: bool = False
    limit: int = 100
    scan: int = 1_000_000


class SearchResult(NamedTuple):
    messages: list[Message]  # By time, each partition in its own order.
    cursor: PartitionOffsets
    remaining: int  # Offsets that were not searched.
    scanned: int
    unreadable: int  # Malformed batches.


def parse_offsets(text: str) -> PartitionOffsets:
    matches = [_PARTITION_OFFSET.fullmatch(each.strip()) for each in text.split(",")]
    if not all(matches):
        raise ValueError(f"{text[:40]!r} is not PARTITION:OFFSET, such as 0:4711")
    return {int(match[1]): int(match[2]) for match in matches if match}


def format_offsets(places: PartitionOffsets) -> str:
    return ",".join(f"{index}:{offset}" for index, offset in sorted(places.items()))


async def find(cluster: ClusterClient, topic: str, query: SearchQuery) -> SearchResult:
    if query.id:
        ends = {index: offset + 1 for index, offset in query.id.items()}
        return await _search(cluster, topic, query, query.id, ends)
    keys = [(topic, index) for index in query.partitions] or await cluster.partitions([topic])
    if query.newest:
        stable = await offsets.ends(cluster, keys, committed=True)
        return await _newest(cluster, topic, query, {key[1]: end for key, end in stable.items()})
    if query.cursor:  # It lacks the partitions that were added since.
        starts = {key[1]: query.cursor.get(key[1], 0) for key in keys}
    else:
        timed = {} if query.from_ms is None else await offsets.at_time(cluster, keys, query.from_ms)
        starts = {key[1]: max(query.offset, timed.get(key, 0)) for key in keys}
    return await _search(cluster, topic, query, starts, dict.fromkeys(starts, _END))


async def _newest(
    cluster: ClusterClient, topic: str, query: SearchQuery, ends: PartitionOffsets
) -> SearchResult:
    """The search runs forward, so the start moves up until one response holds the rest."""
    span = 2 * query.limit  # Markers take offsets too.
    while True:
        starts = {index: max(0, end - span) for index, end in ends.items()}
        found = await _search(cluster, topic, query, starts, ends)
        if not found.remaining or span == 1:
            break
        span = max(1, span // 3)
    if len(found.messages) < min(query.limit, sum(ends.values()) - sum(starts.values())):
        # Compaction may have replaced the missing records with ones past these ends.
        later = await _search(cluster, topic, query, ends, dict.fromkeys(ends, _END))
        if later.messages:
            messages = list(deque([*found.messages, *later.messages], query.limit))
            scanned, unreadable = found.scanned + later.scanned, found.unreadable + later.unreadable
            return SearchResult(messages, later.cursor, later.remaining, scanned, unreadable)
    return found


async def _search(
    cluster: ClusterClient,
    topic: str,
    query: SearchQuery,
    starts: PartitionOffsets,
    ends: PartitionOffsets,
) -> SearchResult:
    max_records = 2 * query.limit if query.newest else query.limit
    tags = [each.encode() for each in query.tags]
    from_ms = -_END if query.from_ms is None else query.from_ms
    to_ms = _END if query.to_ms is None else query.to_ms

    def request(led: dict[str, list[int]]) -> FindRecordsRequest:
        wanted = [SearchedPartition(n, starts[n], ends[n]) for n in led[topic]]
        scan = max(1, query.scan // len(starts))
        return FindRecordsRequest(topic, wanted, query.key, from_ms, to_ms, max_records, scan, tags)

    # A partition that has answered is not asked again, since each reply counts against a quota.
    answered: dict[int, Any] = {}

    async def attempt() -> int:
        left = [(topic, index) for index in starts if index not in answered]
        replies = await cluster.ask_leaders(left, request)
        outcomes = [each for reply in replies for each in reply.partitions]
        answered.update((each.index, each) for each in outcomes if not each.error_code)
        for each in outcomes:
            check_at_leader(each.error_code, f"search {topic}-{each.index}", each.error_message)
        ids = await _topic_ids(cluster, topic, answered.values())
        if len(ids) > 1:
            answered.clear()  # Some of the answers are of the deleted topic.
            error = ClientError(f"topic {topic!r} was deleted and created again during the search")
            error.is_retriable = True
            raise error
        return int.from_bytes(ids.pop()) % 10**18

    topic_id = await cluster.retrying(attempt)
    searched = list(answered.values())
    if query.cursor and query.cursor.get(_TOPIC_ID_PARTITION, topic_id) != topic_id:
        raise ClientError(
            f"the cursor is of another topic, or {topic!r} was deleted and created again; "
            "start again without it"
        )
    if query.cursor and any(each.next_offset > each.end_offset for each in searched):
        raise ClientError(
            f"topic {topic!r} ends before the cursor; if it was made anew, start again"
        )
    merged = heapq.merge(*(_messages(topic, p) for p in searched), key=attrgetter("timestamp_ms"))
    messages = await paced(list_in_steps(merged))
    cursor = {each.index: each.next_offset for each in searched}
    if query.newest:
        messages = list(deque(messages, query.limit))
    while len(messages) > query.limit:
        left_out = messages.pop()
        cursor[left_out.partition] = left_out.offset
    remaining = sum(max(0, each.end_offset - cursor[each.index]) for each in searched)
    scanned, unreadable = (sum(p.scanned for p in searched), sum(p.unreadable for p in searched))
    return SearchResult(
        messages, cursor | {_TOPIC_ID_PARTITION: topic_id}, remaining, scanned, unreadable
    )


async def _topic_ids(cluster: ClusterClient, topic: str, searched: Iterable[Any]) -> set[bytes]:
    ids = {each.topic_id for each in searched}
    if NO_UUID in ids:  # That leader runs release 0.1.0.
        ids = ids - {NO_UUID} | {(await cluster.topics([topic]))[topic].topic_id}
    return ids


def _messages(topic: str, searched: Any) -> Iterable[Message]:
    for each in searched.records:
        headers = [(h.name.decode(errors="replace"), h.value) for h in each.headers]
        yield Message(
            topic, searched.index, each.offset, each.timestamp, each.key, each.value, headers
        )
