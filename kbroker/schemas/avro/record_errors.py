"""An error that learns the path of its field on the way out of a nested value."""

from kbroker.schemas.schema import InvalidRecordError


class FieldError(Exception):
    def __init__(self, cause: str, path: str = "") -> None:
        self.cause = cause
        self.path = path

    def under(self, step: str | int) -> "FieldError":
        prefix = f"[{step}]" if isinstance(step, int) else f".{step[:100]}"
        return FieldError(self.cause, prefix + self.path)

    def for_user(self) -> InvalidRecordError:
        # A map's key may hold any character.
        place = f"Field {self.path.removeprefix('.')!r}" if self.path else "The Avro record"
        return InvalidRecordError(f"{place}: {self.cause}")
