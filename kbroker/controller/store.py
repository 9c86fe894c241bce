"""What the controller needs from whatever keeps its records."""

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
    end: int  # The position after the last of them.
    starts_with_snapshot: bool = False
    has_more: bool = False


class MetadataStore(Protocol):
    """A log of entries. An entry is a list of records, stored whole or not at all."""

    is_shared: bool  # Whether others write to it too.

    async def read_from(self, position: int) -> StoreTail:
        """Where the entries from there are gone, the latest snapshot stands for them."""

    async def append(self, end: int, records: Sequence[MetadataRecord]) -> bool:
        """Durably adds an entry if the log still ends at `end`. May raise `OSError`."""

    def wants_snapshot(self) -> bool: ...

    async def save_snapshot(self, end: int, records: Sequence[MetadataRecord]) -> None:
        """Lets the store drop the entries before `end`, which `records` sum up."""


class SharedMetadataStore(MetadataStore, Protocol):
    """One of several brokers. Each holds a session in it, which ends when the broker is gone."""

    async def open_session(self) -> str: ...

    async def keep_session(self, session: str, interval_s: float) -> None:
        """Renews it at each interval, however busy the loop is. Returns once it has ended."""

    async def close_session(self, session: str) -> None: ...

    async def granted_time_s(self, session: str) -> float:
        """How long it outlives its last renewal, which may be longer than its broker asked for.
        It is 0 if the session has ended, or if it ends with its broker."""

    async def is_overdue(self, session: str) -> bool:
        """Whether it has not been kept for a third of its time."""

    async def sessions(self) -> set[str]:
        """Each one that was opened before this call, and has not ended."""

    async def changed(self) -> None:
        """Returns once an entry or the end of a session may have come since it last returned."""
