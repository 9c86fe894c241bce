"""The local store, shared by brokers on one machine: workers, or the test kit's nodes."""

import asyncio
from collections.abc import Sequence

from kbroker.controller.local_store import LocalStore
from kbroker.controller.records import MetadataRecord
from kbroker.controller.store import StoreTail
from kbroker.system.ids import id_text, new_id


class SharedLocalStore:
    def __init__(self, store: LocalStore) -> None:
        self.store = store
        self.open_sessions: set[str] = set()
        self.links: set[SharedLocalStoreClient] = set()
        self._entries: list[list[MetadataRecord]] = []  # The first is a snapshot.
        self._end = 0
        self._writing = asyncio.Lock()

    async def open(self) -> None:
        self._entries, self._end, *_ = await self.store.read_from(0)

    def read_from(self, position: int) -> StoreTail:
        count = self._end - position
        if count >= len(self._entries):
            return StoreTail(self._entries[:], self._end, starts_with_snapshot=True)
        return StoreTail(self._entries[len(self._entries) - count :], self._end)

    async def append(self, end: int, records: Sequence[MetadataRecord]) -> bool:
        async with self._writing:
            if not await self.store.append(end, records):
                return False
            self._entries.append(list(records))
            self._end += 1
        self.announce()
        return True

    async def save_snapshot(self, end: int, records: Sequence[MetadataRecord]) -> None:
        async with self._writing:
            if end == self._end:
                await self.store.save_snapshot(end, records)
                self._entries = [list(records)]

    def announce(self) -> None:
        for link in self.links:
            link.has_news.set()


class SharedLocalStoreClient:
    """One broker's `SharedMetadataStore`. Its sessions last until it closes."""

    is_shared = True

    def __init__(self, hub: SharedLocalStore) -> None:
        self.has_news = asyncio.Event()
        self._hub = hub
        self._sessions: set[str] = set()
        hub.links.add(self)

    def close(self) -> None:
        self._hub.links.discard(self)
        self._hub.open_sessions -= self._sessions
        self._hub.announce()

    async def read_from(self, position: int) -> StoreTail:
        return self._hub.read_from(position)

    async def append(self, end: int, records: Sequence[MetadataRecord]) -> bool:
        # A write that has begun must end, even if its broker does.
        return await asyncio.shield(self._hub.append(end, records))

    def wants_snapshot(self) -> bool:
        return self._hub.store.wants_snapshot()

    async def save_snapshot(self, end: int, records: Sequence[MetadataRecord]) -> None:
        await asyncio.shield(self._hub.save_snapshot(end, records))

    async def open_session(self) -> str:
        session = id_text(new_id())
        self._sessions.add(session)
        self._hub.open_sessions.add(session)
        return session

    async def keep_session(self, session: str, interval_s: float) -> None:
        while session in self._hub.open_sessions:
            await asyncio.sleep(interval_s)

    async def close_session(self, session: str) -> None:
        self._hub.open_sessions.discard(session)
        self._hub.announce()

    async def granted_time_s(self, session: str) -> float:
        return 0

    async def is_overdue(self, session: str) -> bool:
        return False

    async def sessions(self) -> set[str]:
        return set(self._hub.open_sessions)

    async def changed(self) -> None:
        await self.has_news.wait()
        self.has_news.clear()
