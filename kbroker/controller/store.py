"""The metadata log's interface, which the local store and etcd implement."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from kbroker.controller.records import MetadataRecord
from kbroker.errors import StartupError


class StoreUnavailableError(OSError):
    """The store gave no answer. A write may have taken effect, or may yet."""


class StoreReplacedError(StartupError):
    """The store no longer continues what this broker has read from it."""


class StoreTail(NamedTuple):
    entries: list[list[MetadataRecord]]
    end: int  # The position after the last entry.
    starts_with_snapshot: bool = False
    has_more: bool = False


class MetadataStore(Protocol):
    """A log of entries. An entry is a list of records, stored whole or not at all."""

    is_shared: bool  # Whether other brokers write to the store too.

    async def read_from(self, position: int) -> StoreTail:
        """If the entries at `position` were trimmed, the tail starts with the latest snapshot."""

    async def append(self, end: int, records: Sequence[MetadataRecord]) -> bool:
        """Durably adds an entry if the log still ends at `end`. May raise `OSError`."""

    def wants_snapshot(self) -> bool: ...

    async def save_snapshot(self, end: int, records: Sequence[MetadataRecord]) -> None:
        """Lets the store drop the entries before `end`, which `records` replace."""


class SharedMetadataStore(MetadataStore, Protocol):
    """A store of several brokers. Each holds a session, which ends when the broker is gone."""

    async def open_session(self) -> str: ...

    async def keep_session(self, session: str, interval_s: float) -> None:
        """Renews the session at each interval, however busy the loop is, until it has ended."""

    async def close_session(self, session: str) -> None: ...

    async def granted_time_s(self, session: str) -> float:
        """How long the session outlives its last renewal, which may be longer than was asked for.
        The result is 0 if the session has ended, or if it ends with its broker."""

    async def is_overdue(self, session: str) -> bool:
        """Whether a third of the session's time has passed without a renewal."""

    async def sessions(self) -> set[str]:
        """The sessions that were opened before this call and have not ended."""

    async def changed(self) -> None:
        """Waits until an entry may have been added, or a session ended, since the last return."""
