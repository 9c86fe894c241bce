"""Fills one page of a search, forward or backward, within the bounds of one request.

A page holds all the matches between two offsets of each partition. So pages that meet at a cursor
neither skip nor repeat a record, whatever the records' times are.
"""

import heapq
from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass, field

from kbroker.client.consumer import Message
from kbroker.client.search_cursor import PartitionOffsets
from kbroker.client.search_requests import LeaderSearch, SearchQuery
from kbroker.protocol.messages.find_records import FoundPartition, SearchedPartition
from kbroker.system import seams
from kbroker.system.bulk import list_in_steps
from kbroker.system.steps import Steps, paced

MAX_PAGE_S = 5
MAX_PAGE_BYTES = 4 * 1024 * 1024
_MAX_HELD_BYTES = 8 * MAX_PAGE_BYTES
_OVERHEAD_BYTES = 100  # Of a record or a header, in memory.
_MAX_CANDIDATES = 2000  # In one round of requests. Freeing many more would hold up a broker's loop.
_GROWTH = 4
_BATCH_RECORDS = 100_000


@dataclass
class _PartitionScan:
    index: int
    edge: int  # The search has come this far.
    goal: int  # And it ends here.
    matches: deque[Message] = field(default_factory=deque)  # Found, and not yet on the page.
    span: int = 0  # The offsets in the next backward request.
    is_cheap: bool = False  # The last such request met only a gap, or used the key index.

    @property
    def needs_search(self) -> bool:
        return not self.matches and self.edge != self.goal


class Page(ABC):
    """Merges the partitions by time, and asks again for those that have run out of matches."""

    _direction: int

    def __init__(
        self,
        leaders: LeaderSearch,
        query: SearchQuery,
        edges: PartitionOffsets,
        goals: PartitionOffsets,
    ) -> None:
        self.messages: list[Message] = []  # In the direction of the search.
        self.scanned = self.unreadable = 0
        self._leaders, self._query = leaders, query
        self._scans = {n: _PartitionScan(n, edge, goals[n]) for n, edge in edges.items()}
        self._max_records = query.limit
        self._page_bytes = self._held_bytes = self._answer_bytes = 0
        self._has_advanced = False
        self._deadline_s = seams.monotonic() + MAX_PAGE_S

    @property
    def is_full(self) -> bool:
        return len(self.messages) >= self._query.limit or self._page_bytes >= MAX_PAGE_BYTES

    def places(self) -> PartitionOffsets:
        """Where the page ends."""
        return {
            n: scan.matches[0].offset + (self._direction < 0) if scan.matches else scan.edge
            for n, scan in self._scans.items()
        }

    def goals(self) -> PartitionOffsets:
        return {n: scan.goal for n, scan in self._scans.items()}

    async def fill(self) -> None:
        scans = list(self._scans.values())
        while scans and not self.is_full:
            if not await self._search(scans) or self._is_spent():
                await paced(self._merge(is_last=True))
                return
            await paced(self._merge(is_last=False))
            scans = [each for each in self._scans.values() if each.needs_search]

    @abstractmethod
    def _range(self, scan: _PartitionScan, max_scanned: int) -> SearchedPartition: ...

    @abstractmethod
    def _advance(
        self, scan: _PartitionScan, asked: SearchedPartition, found: FoundPartition
    ) -> bool:
        """Returns whether the answer adjoins what was searched before, and so counts."""

    def _leader_scan_limit(self, share: int) -> int:
        return share

    def _is_spent(self) -> bool:
        return self._has_advanced and (
            self.scanned >= self._query.scan
            or self._held_bytes >= _MAX_HELD_BYTES
            or seams.monotonic() > self._deadline_s
        )

    async def _search(self, scans: list[_PartitionScan]) -> bool:
        """Returns whether any leader got anywhere."""
        share = max(1, (self._query.scan - self.scanned) // len(scans))
        wanted = [self._range(scan, share) for scan in scans]
        answers = await self._leaders.ask(wanted, self._max_records, self._leader_scan_limit(share))
        candidates = await paced(list_in_steps(self._leaders.messages(answers.values())))
        self._answer_bytes = sum(await paced(list_in_steps(map(_size, candidates))))
        counted, has_moved = set(), False
        for scan, asked in zip(scans, wanted, strict=True):
            found = answers[scan.index]
            covered = max(0, found.next_offset - asked.offset)
            has_moved |= covered > 0
            self.scanned += min(found.scanned, covered)  # A leader counts whole batches.
            if self._advance(scan, asked, found):
                counted.add(scan.index)
                self.unreadable += found.unreadable
                self._has_advanced |= covered > 0
        matches = candidates = [each for each in candidates if each.partition in counted]
        if self._query.select:
            matches = await self._query.select(candidates)
        if 2 * len(matches) < len(candidates):
            grown = min(_GROWTH * self._max_records, _MAX_CANDIDATES // len(scans))
            self._max_records = max(self._max_records, grown)
        await paced(self._hold(matches))
        return has_moved

    def _hold(self, matches: list[Message]) -> Steps[None]:
        for each in matches[:: self._direction]:
            self._scans[each.partition].matches.append(each)
            self._held_bytes += _size(each)
            yield None

    def _merge(self, *, is_last: bool) -> Steps[None]:
        """Unless the search is over, it stops at a partition whose next match is unknown."""
        if not is_last and any(scan.needs_search for scan in self._scans.values()):
            return
        heads = [self._rank(scan) for scan in self._scans.values() if scan.matches]
        heapq.heapify(heads)
        while heads and not self.is_full:
            scan = self._scans[abs(heapq.heappop(heads)[1])]
            self.messages.append(scan.matches.popleft())
            self._page_bytes += _size(self.messages[-1])
            if scan.matches:
                heapq.heappush(heads, self._rank(scan))
            elif scan.needs_search and not is_last:
                return
            yield None

    def _rank(self, scan: _PartitionScan) -> tuple[int, int]:
        return self._direction * scan.matches[0].timestamp_ms, self._direction * scan.index


class ForwardPage(Page):
    _direction = 1

    def __init__(
        self,
        leaders: LeaderSearch,
        query: SearchQuery,
        starts: PartitionOffsets,
        ends: PartitionOffsets,
    ) -> None:
        super().__init__(leaders, query, starts, ends)
        self._ends = ends

    def _range(self, scan: _PartitionScan, max_scanned: int) -> SearchedPartition:
        return SearchedPartition(scan.index, scan.edge, self._ends[scan.index])

    def _advance(
        self, scan: _PartitionScan, asked: SearchedPartition, found: FoundPartition
    ) -> bool:
        scan.edge, scan.goal = min(found.next_offset, found.end_offset), found.end_offset
        return True

    def _is_spent(self) -> bool:
        # Without `select`, leaders return only matches, and their own bounds end the page.
        return not self._query.select or super()._is_spent()


class BackwardPage(Page):
    """A log reads only forward. So this asks for the span just below what is searched, which grows
    while it holds few records, and shrinks when one answer does not reach its end."""

    _direction = -1

    def __init__(
        self,
        leaders: LeaderSearch,
        query: SearchQuery,
        ends: PartitionOffsets,
        starts: PartitionOffsets,
    ) -> None:
        super().__init__(leaders, query, ends, {n: min(starts[n], ends[n]) for n in ends})
        first_span = 2 * (query.limit // len(ends) + 1)  # Markers take offsets too.
        self._max_records = _GROWTH * max(first_span, query.limit)
        for scan in self._scans.values():
            scan.span = first_span

    def _range(self, scan: _PartitionScan, max_scanned: int) -> SearchedPartition:
        span = scan.span if scan.is_cheap else min(scan.span, max_scanned)
        return SearchedPartition(scan.index, max(scan.goal, scan.edge - span), scan.edge)

    def _leader_scan_limit(self, share: int) -> int:
        # The span bounds the scan. A leader counts whole batches, and must not stop short of it.
        return share + _BATCH_RECORDS

    def _advance(
        self, scan: _PartitionScan, asked: SearchedPartition, found: FoundPartition
    ) -> bool:
        span = asked.end_offset - asked.offset
        if found.next_offset < asked.end_offset:
            if found.next_offset > asked.offset:
                scan.span = max(1, span // _GROWTH)
            return False
        has_room = (
            _GROWTH * len(found.records) <= self._max_records
            and _GROWTH * self._answer_bytes <= MAX_PAGE_BYTES
        )
        scan.span = span * _GROWTH if has_room or not found.records else span
        scan.edge, scan.is_cheap = asked.offset, not found.scanned
        return True


def _size(message: Message) -> int:
    size = _OVERHEAD_BYTES + len(message.key or b"") + len(message.value or b"")
    for name, value in message.headers:
        size += _OVERHEAD_BYTES + len(name) + len(value or b"")
    return size
