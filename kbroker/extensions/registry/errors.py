"""The registry's errors, with Confluent's codes."""


class RegistryError(Exception):
    """The first three digits of Confluent's `error_code` are the HTTP status."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code, self.status = code, int(str(code)[:3])
