"""The metadata log of a single machine, kept in the data directory.

A file holds one entry per line: a CRC-32C in hex, a space, and a JSON list of records. The first
line is a snapshot, and the file's name is the number of entries that the snapshot replaces.
"""

import json
import logging
import os
from collections.abc import Sequence
from contextlib import closing
from functools import partial

from kbroker.config.security import is_store_setting
from kbroker.controller.record_serde import encode_records, from_json
from kbroker.controller.records import (
    ConfigRecord,
    LeaderEpochBumpRecord,
    MetadataRecord,
    UserScramCredentialRecord,
)
from kbroker.controller.store import StoreTail
from kbroker.errors import StartupError
from kbroker.protocol.crc import crc32c
from kbroker.system.disk import SHORTAGES, Disk
from kbroker.system.steps import paced

logger = logging.getLogger(__name__)

_SUFFIX = ".jsonl"
MIN_BYTES_BEFORE_SNAPSHOT = 256 * 1024
# An operator can fall back on the older file. Doing so automatically would drop the newest topics.
_KEPT_FILES = 2
# Each start appends a short record whose replay renews every partition.
MAX_REPLAYED_STARTS = 4
_FEW_PARTITIONS_BYTES = 64 * 1024


class LocalStore:
    is_shared = False

    def __init__(self, disk: Disk, folder: str) -> None:
        self._disk = disk
        self._folder = folder
        self._path = ""
        self._end = 0
        self._size = 0
        self._snapshot_size = 0
        self._replayed_starts = 0
        self._failure: OSError | None = None
        self._is_untouched = True  # Whether the current write has left the log as it was.

    async def read_from(self, position: int) -> StoreTail:
        """Only this process appends, so only the first read has anything to return."""
        if position or not (names := self._file_names()):
            return StoreTail([], self._end)
        self._path = os.path.join(self._folder, names[-1])
        *lines, _unfinished = (self._disk.read(self._path) or b"").split(b"\n")
        entries = [_decode(line, self._path) for line in lines]
        intact = entries.index(None) if None in entries else len(entries)
        # Each entry is synced before the next is written, so only the last can be torn.
        if intact == 0 or any(entry is not None for entry in entries[intact:]):
            raise StartupError(
                f"{self._path} is damaged at line {intact + 1}; restore it from a copy, "
                "or see 'Damaged files' in docs/storage.md"
            )
        self._snapshot_size = len(lines[0]) + 1
        self._size = sum(len(line) + 1 for line in lines[:intact])
        self._end = int(names[-1].removesuffix(_SUFFIX)) + intact - 1
        self._truncate_torn_write()
        kept = [entry for entry in entries if entry is not None]
        self._replayed_starts = sum(LeaderEpochBumpRecord in map(type, entry) for entry in kept)
        return StoreTail(kept, self._end, True)

    @property
    def was_slow_to_replay(self) -> bool:
        return self._replayed_starts >= MAX_REPLAYED_STARTS and self._size > _FEW_PARTITIONS_BYTES

    async def append(self, end: int, records: Sequence[MetadataRecord]) -> bool:
        if end != self._end:
            return False
        if not self._path:
            await self.save_snapshot(1, records)
            return True
        line = await self._line_of(records)
        await self._write(partial(self._append_line, self._size, line))
        self._size += len(line)
        self._end += 1
        return True

    def wants_snapshot(self) -> bool:
        return self._size > max(MIN_BYTES_BEFORE_SNAPSHOT, 2 * self._snapshot_size)

    async def save_snapshot(self, end: int, records: Sequence[MetadataRecord]) -> None:
        path = os.path.join(self._folder, f"{end:020d}{_SUFFIX}")
        line = await self._line_of(records)
        await self._write(partial(self._start_file, path, line))
        self._path, self._end = path, end
        self._size = self._snapshot_size = len(line)

    async def _line_of(self, records: Sequence[MetadataRecord]) -> bytes:
        if any(map(_may_hold_secret, records)):
            self._disk.ensure_folder(self._folder)
            self._disk.make_private(self._folder)
        text = await paced(encode_records(records))
        return b"%08x %s\n" % (crc32c(text), text)

    async def _write(self, job: partial[None]) -> None:
        # After a failed write or sync, what the file holds is unknown until it is read again.
        if self._failure:
            raise OSError(f"an earlier write failed: {self._failure}")
        try:
            self._is_untouched = True
            await self._disk.threads.run(job)
        except OSError as error:
            if not (self._is_untouched and error.errno in SHORTAGES):
                self._failure = error
            raise

    def _append_line(self, position: int, line: bytes) -> None:
        with closing(self._disk.open(self._path)) as file:
            file.write(position, line)  # A partial line has no newline, so it counts as torn.
            self._is_untouched = False
            file.sync()

    def _start_file(self, path: str, line: bytes) -> None:
        self._disk.ensure_folder(self._folder)
        try:
            self._disk.replace(path, line)
        finally:
            self._is_untouched = not self._disk.exists(path)
        for name in self._file_names()[:-_KEPT_FILES]:
            self._disk.remove(os.path.join(self._folder, name))

    def _truncate_torn_write(self) -> None:
        with closing(self._disk.open(self._path)) as file:
            if file.size() > self._size:
                logger.warning("cut a torn write from %s at position %d", self._path, self._size)
                file.truncate(self._size)
            # A killed process may have left entries unsynced, and they are about to be applied.
            file.sync()
        self._disk.sync_folder(self._folder)

    def _file_names(self) -> list[str]:
        names = self._disk.names_in(self._folder) if self._disk.exists(self._folder) else []
        return [n for n in names if n.endswith(_SUFFIX) and n.removesuffix(_SUFFIX).isdigit()]


def _may_hold_secret(record: MetadataRecord) -> bool:
    if isinstance(record, ConfigRecord):
        return any(map(is_store_setting, record.configs))
    return isinstance(record, UserScramCredentialRecord)


def _decode(line: bytes, path: str) -> list[MetadataRecord] | None:
    checksum, _, text = line.partition(b" ")
    if not text or checksum != b"%08x" % crc32c(text):
        return None
    try:
        return [from_json(content) for content in json.loads(text)]
    except (KeyError, TypeError, ValueError):
        raise StartupError(f"{path} has records of a newer release; upgrade kbroker") from None
