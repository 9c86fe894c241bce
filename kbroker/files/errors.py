"""The errors of reading a file."""

from kbroker.errors import KbrokerError


class FileError(KbrokerError):
    """A file is faulty or ambiguous. The message names the file, and the flag that settles it."""


def missing_library(error: ModuleNotFoundError) -> FileError:
    return FileError(
        f"reading CSV needs {error.name}: pip install 'kbroker[arrow]', or 'kbroker[spark]'"
    )


def shown(cells: list[str], delimiter: str = ",") -> str:
    """The start of a row, for a message."""
    return repr(delimiter.join(cells)[:80])
