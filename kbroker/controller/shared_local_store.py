"""The local metadata log, shared by the brokers of one machine: workers, or a test cluster."""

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
        self.clients: dict[SharedLocalStoreClient, None] = {}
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
        self.notify_clients()
        return True

    async def save_snapshot(self, end: int, records: Sequence[MetadataRecord]) -> None:
        async with self._writing:
            if end == self._end:
                await self.store.save_snapshot(end, records)
                self._entries = [list(records)]

    def notify_clients(self) -> None:
        for client in self.clients:
            client.has_changed.set()


class SharedLocalStoreClient:
    """One broker's `SharedMetadataStore`. Its sessions last until it is closed."""

    is_shared = True

    def __init__(self, shared: SharedLocalStore) -> None:
        self.has_changed = asyncio.Event()
        self._shared = shared
        self._sessions: set[str] = set()
        shared.clients[self] = None

    def close(self) -> None:
        self._shared.clients.pop(self, None)
        self._shared.open_sessions -= self._sessions
        self._shared.notify_clients()

    async def read_from(self, position: int) -> StoreTail:
        return self._shared.read_from(position)

    async def append(self, end: int, records: Sequence[MetadataRecord]) -> bool:
        # A write that has begun must finish, even if its broker stops.
        return await asyncio.shield(self._shared.append(end, records))

    def wants_snapshot(self) -> bool:
        return self._shared.store.wants_snapshot()

    async def save_snapshot(self, end: int, records: Sequence[MetadataRecord]) -> None:
        await asyncio.shield(self._shared.save_snapshot(end, records))

    async def open_session(self) -> str:
        session = id_text(new_id())
        self._sessions.add(session)
        self._shared.open_sessions.add(session)
        return session

    async def keep_session(self, session: str, interval_s: float) -> None:
        while session in self._shared.open_sessions:
            await asyncio.sleep(interval_s)

    async def close_session(self, session: str) -> None:
        self._shared.open_sessions.discard(session)
        self._shared.notify_clients()

    async def granted_time_s(self, session: str) -> float:
        return 0

    async def is_overdue(self, session: str) -> bool:
        return False

    async def sessions(self) -> set[str]:
        return set(self._shared.open_sessions)

    async def changed(self) -> None:
        await self.has_changed.wait()
        self.has_changed.clear()
