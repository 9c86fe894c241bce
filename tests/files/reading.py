"""Runs the CSV reader on bytes."""

import json

import pytest

from kbroker.files.csv_files import check_files
from kbroker.files.errors import FileError
from kbroker.files.options import CsvOptions


class InMemory:
    def __init__(self, contents, chunk_bytes):
        encoded = (each.encode() if isinstance(each, str) else each for each in contents)
        self._contents = {f"{n}.csv": each for n, each in enumerate(encoded, start=1)}
        self._chunk_bytes, self.names = chunk_bytes, list(self._contents)

    def head(self, name, max_bytes):
        return self._contents[name][:max_bytes]

    def scan(self, scans):
        return {name: scan(self._chunks(self._contents[name])) for name, scan in scans.items()}

    def _chunks(self, data):
        return (data[n : n + self._chunk_bytes] for n in range(0, len(data), self._chunk_bytes))


def records(*contents, notes=None, chunk_bytes=2**16, **options):
    """The keys and values."""
    files = InMemory(contents, chunk_bytes)
    checked = check_files(files, CsvOptions(**options), ([] if notes is None else notes).append)
    batches = (batch for own in files.scan(checked.readers).values() for batch in own)
    found = [(key and key.encode(), value.encode()) for batch in batches for _, key, value in batch]
    assert len(found) == checked.rows
    return found


def rows(*contents, **options):
    return [json.loads(value) for _, value in records(*contents, **options)]


def refusal(*contents, **options):
    """The check itself must refuse, since records are sent after it."""
    with pytest.raises(FileError) as caught:
        check_files(InMemory(contents, 2**16), CsvOptions(**options), print)
    assert "\n" not in str(caught.value)
    return str(caught.value)
