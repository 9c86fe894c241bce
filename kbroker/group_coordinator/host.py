"""What a group needs from the shard that it lives in."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from kbroker.config.broker import BrokerConfig
from kbroker.config.group import GroupConfig
from kbroker.controller.image import MetadataImage
from kbroker.group_coordinator.records import GroupRecord
from kbroker.replication.state_log import BatchDraft
from kbroker.system.steps import Steps

if TYPE_CHECKING:
    from kbroker.group_coordinator.classic.group import ClassicGroup
    from kbroker.group_coordinator.consumer.group import ConsumerGroup


class ClientInfo(NamedTuple):
    id: str
    host: str


class GroupHost(Protocol):
    """Groups do no I/O and read no clock, so a test can be their host."""

    config: BrokerConfig

    def now_ms(self) -> int: ...

    def new_member_id(self, prefix: str) -> str: ...

    def write(self, records: Sequence[GroupRecord]) -> None:
        """Appends the records and replays them. Replies from now on wait until they are safe."""

    def set_timer(self, key: tuple[str, ...], delay_ms: int, on_expiry: Callable[[], None]) -> None:
        """Replaces any timer with the same key."""

    def cancel_timer(self, key: tuple[str, ...]) -> None: ...

    def run_in_background(self, steps: Steps[None]) -> None: ...


class AssigningGroupHost(GroupHost, Protocol):
    """A KIP-848 group assigns partitions itself, so it also needs to know the topics."""

    image: MetadataImage

    def group_config(self, group_id: str) -> GroupConfig: ...

    def write_draft(self, draft: BatchDraft, records: Sequence[GroupRecord] = ()) -> None:
        """Appends the draft and the records as one batch, and replays only the records. The caller
        applies what the draft says, in the same step."""

    def has_timer(self, key: tuple[str, ...]) -> bool: ...

    def install(self, group: "ClassicGroup | ConsumerGroup") -> None:
        """Puts it in the place of the group of its id."""

    def is_installed(self, group: "ClassicGroup") -> bool: ...
