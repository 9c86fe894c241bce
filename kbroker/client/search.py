"""Searches a topic's committed records a page at a time, by FindRecords, kbroker's own API."""

from dataclasses import replace
from typing import NamedTuple

from kbroker.client import offsets
from kbroker.client.consumer import Message
from kbroker.client.search_cursor import Cursor, PartitionOffsets
from kbroker.client.search_pages import BackwardPage, ForwardPage
from kbroker.client.search_requests import END, LeaderSearch, SearchQuery
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import ClientError
from kbroker.rpc.router import Offsets, TopicPartition

__all__ = ["Cursor", "SearchQuery", "SearchResult", "find"]


class SearchResult(NamedTuple):
    messages: list[Message]  # By time, each partition in its own order.
    cursor: Cursor  # For the records after these.
    previous: Cursor | None  # For those before them. None if the range has no earlier offset.
    remaining: int  # Offsets after `cursor`.
    remaining_before: int | None  # Offsets before `previous`. Only a backward search counts them.
    skipped: int  # Offsets between the cursor that `newest` was given and these records.
    is_finished: bool  # No offset is left in the direction of the search.
    scanned: int
    unreadable: int  # Malformed batches.


async def find(cluster: ClusterClient, topic: str, query: SearchQuery) -> SearchResult:
    if query.id:
        ends = {index: offset + 1 for index, offset in query.id.items()}
        return await _forward(cluster, topic, replace(query, cursor=None), query.id, ends)
    keys = [(topic, index) for index in query.partitions] or await cluster.partitions([topic])
    if not (cursor := query.cursor):
        if query.newest:
            return await _newest(cluster, topic, query, keys)
        starts = await _range_starts(cluster, query, keys)
    else:
        query = replace(
            query,
            from_ms=cursor.from_ms if query.from_ms is None else query.from_ms,
            to_ms=cursor.to_ms if query.to_ms is None else query.to_ms,
            offset=cursor.first_offset,
        )
        if query.newest and cursor.is_backward:
            raise ClientError("the newest records cannot follow a cursor that pages backward")
        if query.newest or cursor.is_backward:
            return await _backward(cluster, topic, query, keys)
        starts = {index: max(query.offset, cursor.offsets.get(index, 0)) for _, index in keys}
    return await _forward(cluster, topic, query, starts, dict.fromkeys(starts, END))


async def _forward(
    cluster: ClusterClient,
    topic: str,
    query: SearchQuery,
    starts: PartitionOffsets,
    ends: PartitionOffsets,
) -> SearchResult:
    leaders = LeaderSearch(cluster, topic, query)
    page = ForwardPage(leaders, query, starts, ends)
    await page.fill()
    _check_cursor(topic, query, ends := page.goals())
    cursor = Cursor(page.places(), leaders.topic_id, query.from_ms, query.to_ms, query.offset)
    begun = {index: min(starts[index], end) for index, end in ends.items()}
    remaining = _distance(cursor.offsets, ends)
    return SearchResult(
        page.messages,
        cursor,
        cursor._replace(offsets=begun, is_backward=True) if query.cursor else None,
        remaining,
        remaining_before=None,
        skipped=0,
        is_finished=not remaining,
        scanned=page.scanned,
        unreadable=page.unreadable,
    )


async def _backward(
    cluster: ClusterClient, topic: str, query: SearchQuery, keys: list[TopicPartition]
) -> SearchResult:
    ends = _by_index(await offsets.ends(cluster, keys, committed=True))
    wanted = await _range_starts(cluster, query, keys)
    starts = {n: max(at, wanted[n]) for (_, n), at in (await offsets.starts(cluster, keys)).items()}
    given = {n: query.cursor.offsets.get(n, 0) if query.cursor else 0 for n in ends}
    if query.newest:
        tops, bottoms = ends, {n: max(starts[n], given[n]) for n in ends}
    else:
        tops, bottoms = given, starts
    leaders = LeaderSearch(cluster, topic, query)
    page = BackwardPage(leaders, query, tops, bottoms)
    await page.fill()
    _check_cursor(topic, query, ends)
    cursor = Cursor(tops, leaders.topic_id, query.from_ms, query.to_ms, query.offset)
    places = page.places()
    before, left = _distance(starts, places), _distance(bottoms, places)
    return SearchResult(
        page.messages[::-1],
        cursor,
        cursor._replace(offsets=places, is_backward=True) if before else None,
        _distance(tops, ends),
        remaining_before=before,
        skipped=left if query.newest and query.cursor else 0,
        is_finished=not left,
        scanned=page.scanned,
        unreadable=page.unreadable,
    )


async def _newest(
    cluster: ClusterClient, topic: str, query: SearchQuery, keys: list[TopicPartition]
) -> SearchResult:
    found = await _backward(cluster, topic, query, keys)
    if not found.is_finished or not (room := query.limit - len(found.messages)):
        return found
    # Compaction may have replaced the missing records with ones past the ends that were read.
    starts = {n: max(query.offset, end) for n, end in found.cursor.offsets.items()}
    rest = replace(query, cursor=found.cursor, limit=room, scan=max(1, query.scan - found.scanned))
    later = await _forward(cluster, topic, rest, starts, dict.fromkeys(starts, END))
    return found._replace(
        messages=found.messages + later.messages,
        cursor=later.cursor,
        remaining=later.remaining,
        scanned=found.scanned + later.scanned,
        unreadable=found.unreadable + later.unreadable,
    )


async def _range_starts(
    cluster: ClusterClient, query: SearchQuery, keys: list[TopicPartition]
) -> PartitionOffsets:
    timed = {} if query.from_ms is None else await offsets.at_time(cluster, keys, query.from_ms)
    return {key[1]: max(query.offset, timed.get(key, 0)) for key in keys}


def _check_cursor(topic: str, query: SearchQuery, ends: PartitionOffsets) -> None:
    if query.cursor and any(query.cursor.offsets.get(n, 0) > end for n, end in ends.items()):
        raise ClientError(
            f"topic {topic!r} ends before the cursor; if it was made anew, start again"
        )


def _distance(starts: PartitionOffsets, ends: PartitionOffsets) -> int:
    return sum(max(0, end - starts[index]) for index, end in ends.items())


def _by_index(places: Offsets) -> PartitionOffsets:
    return {index: offset for (_, index), offset in places.items()}
