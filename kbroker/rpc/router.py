"""What the producer needs of a client: a way to any broker, and to partitions' leaders."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

TopicPartition = tuple[str, int]
Offsets = dict[TopicPartition, int]
IndexesByTopic = dict[str, list[int]]
INTERNAL_TIMEOUT_MS = 5000  # The `timeout_ms` of a broker's own requests and appends.
CLIENT_TIMEOUT_MS = 20_000  # That of requests that are sent for a user.


class LeaderRouter(Protocol):
    """`ClusterClient` routes by Metadata responses, and `InternalClient` by the metadata image."""

    timeout_ms: int

    async def call(self, request: object) -> Any:
        """Asks any broker."""

    async def ask_leaders(
        self, partitions: Iterable[TopicPartition], request_for: Callable[[IndexesByTopic], object]
    ) -> list[Any]:
        """Sends each leader one request for the partitions that it leads."""


def group_by_leader(
    partitions: Iterable[TopicPartition], leader_of: Callable[[TopicPartition], int]
) -> dict[int, IndexesByTopic]:
    grouped: dict[int, IndexesByTopic] = {}
    for key in partitions:
        grouped.setdefault(leader_of(key), {}).setdefault(key[0], []).append(key[1])
    return grouped
