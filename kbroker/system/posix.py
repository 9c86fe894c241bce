"""The standard modules that Windows lacks. There, importing them raises an error with advice."""

from kbroker.errors import UnsupportedSystemError

try:
    import fcntl
    import resource
except ModuleNotFoundError as error:
    raise UnsupportedSystemError(
        f"kbroker needs Linux or macOS, and this Python has no {error.name}; on Windows, use WSL"
    ) from None

__all__ = ["fcntl", "resource"]
