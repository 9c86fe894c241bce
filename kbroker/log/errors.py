"""The errors with which a log reports what it finds on disk."""


class CorruptLogError(OSError):
    """Stored bytes are not what was written. As for any disk failure, the log goes offline."""

    def __init__(self, path: str, position: int, problem: str, offset: int | None = None) -> None:
        place = f"position {position}" + ("" if offset is None else f", offset {offset}")
        super().__init__(f"{path} is damaged at {place}: {problem}")


class IndexRebuildingError(OSError):
    """A segment's index is incomplete, and the reader asked not to wait for it."""

    def __init__(self, path: str, base_offset: int) -> None:
        super().__init__(f"the index of {path} is being rebuilt")
        self.base_offset = base_offset
