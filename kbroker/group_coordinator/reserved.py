"""Group ids under which the broker itself stores offsets, such as an extension's progress."""

from collections.abc import Callable


class ReservedGroups:
    def __init__(self) -> None:
        self._prefixes: dict[str, Callable[[str], bool]] = {}

    def add(self, prefix: str, is_in_use: Callable[[str], bool]) -> None:
        """Offsets of a group with this prefix never expire, and the group cannot be deleted while
        `is_in_use` holds for the rest of its id. Call this before the coordinator starts."""
        self._prefixes[prefix] = is_in_use

    def keeps_offsets(self, group_id: str) -> bool:
        return group_id.startswith(tuple(self._prefixes))

    def is_in_use(self, group_id: str) -> bool:
        return any(
            group_id.startswith(prefix) and is_in_use(group_id.removeprefix(prefix))
            for prefix, is_in_use in self._prefixes.items()
        )
