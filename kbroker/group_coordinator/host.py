"""What a group needs from its coordinator shard."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from kbroker.config.broker import BrokerConfig
from kbroker.config.group import GroupConfig
from kbroker.controller.image import MetadataImage
from kbroker.group_coordinator.group import Group
from kbroker.group_coordinator.records import GroupRecord
from kbroker.replication.state_log import BatchDraft
from kbroker.system.steps import Steps

T = TypeVar("T")


class GroupHost(Protocol):
    """Groups do no I/O and read no clock themselves, so a test can be their host."""

    config: BrokerConfig
    image: MetadataImage
    groups: dict[str, Group]

    def now_ms(self) -> int: ...

    def new_member_id(self, prefix: str) -> str: ...

    def group_config(self, group_id: str) -> GroupConfig: ...

    def write(self, records: Sequence[GroupRecord]) -> None:
        """Appends the records and replays them. Later replies wait until they are committed."""

    def write_draft(self, draft: BatchDraft, records: Sequence[GroupRecord] = ()) -> None:
        """Appends the draft and the records as one batch, and replays only the records. The caller
        applies the draft's changes in the same step."""

    def reply(self, response: T) -> T | asyncio.Future[T]:
        """Holds the response until everything written so far is committed."""

    def defer(self, operation: Callable[[Callable[[T], None]], None]) -> asyncio.Future[T]:
        """Runs an operation that answers through a callback, now or later."""

    def set_timer(self, key: tuple[str, ...], delay_ms: int, on_expiry: Callable[[], None]) -> None:
        """Replaces any timer with the same key."""

    def has_timer(self, key: tuple[str, ...]) -> bool: ...

    def cancel_timer(self, key: tuple[str, ...]) -> None: ...

    def run_in_background(self, steps: Steps[None]) -> None: ...
