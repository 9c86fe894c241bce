"""What a search looks for, and the FindRecords requests that ask partitions' leaders for it."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from kbroker.client.consumer import Message
from kbroker.client.search_cursor import MAX_CURSOR_NUMBER, Cursor, PartitionOffsets
from kbroker.protocol.messages.find_records import (
    FindRecordsRequest,
    FoundPartition,
    SearchedPartition,
)
from kbroker.protocol.schema import NO_UUID
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import ClientError, check_at_leader

END = 2**63 - 1


@dataclass
class SearchQuery:
    key: bytes | None = None
    tags: Iterable[str] = ()  # Empty matches every record.
    from_ms: int | None = None
    to_ms: int | None = None  # Records of that time are left out.
    partitions: Iterable[int] = ()  # Empty means all.
    offset: int = 0
    id: PartitionOffsets | None = None
    cursor: Cursor | None = None  # Where an earlier search stopped.
    newest: bool = False  # With a cursor, the newest of those after it.
    limit: int = 100
    scan: int = 1_000_000
    # Picks the matches among the records that leaders return, and keeps their order.
    select: Callable[[list[Message]], Awaitable[list[Message]]] | None = None
    # These only spare `select` records that cannot match. See `FindRecordsRequest`.
    header_parts: Iterable[bytes] = ()
    value_part: bytes = b""
    passes_framed: bool = False


class MalformedName(str):
    """A header's name that is not UTF-8, with the bytes that it stands for."""

    stored: bytes


class LeaderSearch:
    """The requests of one search. All their answers are of the same topic as its cursor."""

    def __init__(self, cluster: ClusterClient, topic: str, query: SearchQuery) -> None:
        self._cluster, self._topic, self._query = cluster, topic, query
        self.topic_id = query.cursor.topic_id if query.cursor else None

    async def ask(
        self, wanted: list[SearchedPartition], max_records: int, max_scanned: int
    ) -> dict[int, FoundPartition]:
        topic, query, by_index = self._topic, self._query, {each.index: each for each in wanted}

        def request(led: dict[str, list[int]]) -> FindRecordsRequest:
            return FindRecordsRequest(
                topic,
                [by_index[index] for index in led[topic]],
                query.key,
                -END if query.from_ms is None else query.from_ms,
                END if query.to_ms is None else query.to_ms,
                max_records,
                max_scanned,
                [each.encode() for each in query.tags],
                list(query.header_parts),
                query.value_part,
                query.passes_framed,
            )

        # A partition that has answered is not asked again, since each reply counts against a quota.
        answered: dict[int, FoundPartition] = {}

        async def attempt() -> int:
            left = [(topic, index) for index in by_index if index not in answered]
            replies = await self._cluster.ask_leaders(left, request)
            outcomes = [each for reply in replies for each in reply.partitions]
            answered.update((each.index, each) for each in outcomes if not each.error_code)
            for each in outcomes:
                check_at_leader(each.error_code, f"search {topic}-{each.index}", each.error_message)
            ids = await self._topic_ids(answered.values())
            if len(ids) > 1:
                answered.clear()  # Some of the answers are of the deleted topic.
                error = ClientError(
                    f"topic {topic!r} was deleted and created again during the search"
                )
                error.is_retriable = True
                raise error
            return int.from_bytes(ids.pop()) % (MAX_CURSOR_NUMBER + 1)

        topic_id = await self._cluster.retrying(attempt)
        if self.topic_id not in (None, topic_id):
            raise ClientError(
                f"the search began in another topic, or {topic!r} was deleted and created again; "
                "start a new search"
            )
        self.topic_id = topic_id
        return answered

    def messages(self, answers: Iterable[FoundPartition]) -> Iterator[Message]:
        for found in answers:
            for each in found.records:
                place = self._topic, found.index, each.offset, each.timestamp
                headers = [(_name(header.name), header.value) for header in each.headers]
                yield Message(*place, each.key, each.value, headers)

    async def _topic_ids(self, answers: Iterable[Any]) -> set[bytes]:
        ids = {each.topic_id for each in answers}
        if NO_UUID in ids:  # That leader runs release 0.1.0.
            topics = await self._cluster.topics([self._topic])
            ids = ids - {NO_UUID} | {topics[self._topic].topic_id}
        return ids


def _name(stored: bytes) -> str:
    try:
        return stored.decode()
    except UnicodeError:
        name = MalformedName(stored.decode(errors="replace"))
        name.stored = stored
        return name
