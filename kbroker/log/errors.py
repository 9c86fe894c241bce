"""How a log reports what it finds on disk."""


class DamageError(OSError):
    """Stored bytes are not what was written. As for any disk failure, the log goes offline."""

    def __init__(self, path: str, position: int, problem: str, offset: int | None = None) -> None:
        place = f"position {position}" + ("" if offset is None else f", offset {offset}")
        super().__init__(f"{path} is damaged at {place}: {problem}")
