"""The journal's files: which logs each one still serves, the barriers, the replay and the removal.

docs/journal.md states the invariants.
"""

import logging
import os
import re
import threading
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial

from kbroker.errors import StartupError
from kbroker.log import journal_format
from kbroker.log.data_directory import DataDirectory
from kbroker.log.errors import CorruptLogError
from kbroker.log.journal_format import Frame, sequence_of
from kbroker.log.journal_replay import JournalEntry, replay, sync_log
from kbroker.system import seams
from kbroker.system.disk import Disk, File
from kbroker.system.steps import Steps, on_thread, unpaced

logger = logging.getLogger(__name__)

_FILE_NAME = re.compile(r"([0-9]+)-([0-9]+)\.journal")
_BARRIERS = ".barriers"
_ZEROS_PER_WRITE = 64 * 1024


class JournalFile:
    def __init__(self, path: str, size: int, handle: File | None = None) -> None:
        """A file without a `handle` is from an earlier run."""
        self.path = path
        self.size = size
        self.handle = handle
        self.is_reusable = handle is not None
        self.was_reclaimed = False  # Its logs have been asked to sync.
        self.generation = self.position = 0
        self.salt = b""
        # By folder: the offset that a log must sync before its entries here are of no more use.
        self.needed: dict[str, int] = {}
        # The other folders that have entries here, with their end offset, or 0 after a barrier.
        self.released: dict[str, int] = {}
        self.overwritten: dict[str, int] = {}  # Those of its last use, until a frame hides them.

    def end_offset_of(self, folder: str) -> int:
        needed, released = self.needed.get(folder, 0), self.released.get(folder, 0)
        return max(needed, released, self.overwritten.get(folder, 0))

    def void(self, folder: str) -> None:
        for offsets in self.released, self.overwritten:
            if folder in offsets:
                offsets[folder] = 0

    def may_hold(self, folder: str) -> bool:
        """A power cut can uncover frames that the start did not see, in any old file."""
        known = self.needed, self.released, self.overwritten
        return self.handle is None or any(folder in each for each in known)


class JournalFiles:
    """The process that holds the directory's lock takes over the journals of all nodes. A worker
    sees only its own."""

    def __init__(self, directory: DataDirectory, disk: Disk, node_id: int) -> None:
        self.all: list[JournalFile] = []
        self.current: JournalFile | None = None
        self.failed: set[str] = set()  # Folders whose sync proves nothing until a replay.
        self.on_unneeded: Callable[[], None] = lambda: None
        self._directory = directory
        self._disk = disk
        self._node_id = node_id
        self._folder = directory.journal_folder
        self._generation = self._last_number = 0
        self._is_open = self._is_marked = False
        self._barriers: dict[str, int] = {}  # By folder name: frames before this one do not count.
        self._barriers_lock = threading.Lock()
        self._barriers_version = self._stored_version = 0
        self._unreplayed: dict[str, tuple[bytes, list[JournalEntry]]] = {}
        self._replayed: dict[str, tuple[bytes, int]] = {}  # The topic's id and the safe offset.
        self._is_damaged = False

    def opening(self) -> Steps[None]:
        """Replays what earlier runs left. If that fails for a log, `preparing` tries again."""
        try:
            logs = yield from self._reading()
        except CorruptLogError as error:
            raise StartupError(
                f"{error}; restore it, or remove {self._folder} and lose the records that a power "
                "failure has left only there"
            ) from None
        # Newest first: of two topics of one name, the later one gets the folder.
        for topic_id, folder, entries, ends in reversed(logs):
            if folder in self._replayed or folder in self._unreplayed:
                continue
            self._unreplayed[folder] = topic_id, entries
            for file, end_offset in ends.items():
                file.needed[folder] = end_offset
            try:
                yield from self._replaying(folder)
            except OSError as error:
                logger.error("cannot replay the journal into %s: %s", folder, error)
            yield None
        self._is_open = True

    def needs_preparing(self, folder: str) -> bool:
        """Whether a log must go through a recovery, even if its folder does not exist."""
        return folder in self._unreplayed or self._may_lack_barrier(folder)

    def preparing(self, folder: str, topic_id: bytes) -> Steps[None]:
        """Call before a log's recovery. Raises `OSError`."""
        if folder in self._unreplayed:
            yield from self._replaying(folder)
        if folder in self._replayed and self._replayed[folder][0] != topic_id:
            yield from self.detaching(folder)
        elif self._may_lack_barrier(folder):
            yield from self._storing_barriers()

    def confirming(self, folder: str, end_offset: int) -> Steps[int]:
        """Call after a log's recovery. Returns how far the journal makes that log safe."""
        _, safe_offset = self._replayed.pop(folder, (b"", 0))
        if any(file.end_offset_of(folder) > end_offset for file in self.all):
            yield from self.detaching(folder)  # Other records will take those places.
            return 0
        return 0 if self._is_damaged else safe_offset

    def release(self, folder: str, synced_offset: float) -> None:
        for file in self.all:
            if folder in file.needed and file.needed[folder] <= synced_offset:
                file.released[folder] = file.needed.pop(folder)
                # Until the replay ends, `needed` lacks the logs whose turn is yet to come.
                if not file.needed and self._is_open:
                    self.on_unneeded()

    def detaching(self, folder: str) -> Steps[None]:
        """Syncs a log that nothing else uses, and then voids its entries. Raises `OSError`."""
        if any(folder in file.needed for file in self.all):
            yield from on_thread(partial(self._sync_log, folder))
        yield from self.voiding([folder])

    def voiding(self, folders: Iterable[str]) -> Steps[None]:
        """Stores a barrier against these logs' entries so far. Raises `OSError`."""
        current = self.current
        place = (current.generation, current.position) if current else (self._generation + 1, 0)
        version = self._barriers_version
        for folder in folders:
            if any(file.may_hold(folder) for file in self.all):
                self._barriers[os.path.basename(folder)] = sequence_of(*place)
                self._barriers_version += 1
            self.release(folder, float("inf"))
            for file in self.all:
                file.void(folder)
            self._unreplayed.pop(folder, None)
            self._replayed.pop(folder, None)
            self.failed.discard(folder)
            yield None
        if self._barriers_version > version:
            yield from self._storing_barriers()

    def free_file(self) -> JournalFile | None:
        free = (f for f in self.all if f.is_reusable and not f.needed and f is not self.current)
        return max(free, key=lambda file: file.size, default=None)

    def advance(self) -> JournalFile | None:
        """Makes a free file the current one, if there is any."""
        if file := self.free_file():
            self._generation += 1
            file.generation, file.position, file.was_reclaimed = self._generation, 0, False
            file.salt = seams.random_bytes(journal_format.SALT_BYTES)
            file.overwritten |= file.released
            file.released = {}
        self.current = file
        return file

    def adding(self, size: int) -> Steps[None]:
        self._last_number += 1
        path = os.path.join(self._folder, f"{self._node_id}-{self._last_number}.journal")
        handle = yield from on_thread(partial(self._make, path, size))
        self.all.append(JournalFile(path, size, handle))

    def removing(self, file: JournalFile) -> Steps[None]:
        yield from on_thread(partial(self._remove, [file.path]))
        self.all.remove(file)

    def closing(self) -> Steps[bool]:
        """Syncs what is left, and removes the journal unless a log still needs it. Nothing else
        may use the logs. Returns whether it is gone, or raises `OSError`."""
        if not self._is_open:
            return False
        needed = dict.fromkeys(folder for file in self.all for folder in file.needed)
        if any(folder in self.failed or folder in self._unreplayed for folder in needed):
            return False
        for folder in needed:
            yield from on_thread(partial(self._sync_log, folder))
        if self._directory.has_journal or self._disk.exists(self._folder):
            yield from on_thread(self._remove_all)
        return True

    def close(self) -> None:
        for file in self.all:
            if file.handle:
                file.handle.close()

    def _may_lack_barrier(self, folder: str) -> bool:
        has_unstored = self._stored_version < self._barriers_version
        return has_unstored and os.path.basename(folder) in self._barriers

    def _own_paths(self) -> list[str]:
        names = self._disk.names_in(self._folder) if self._disk.exists(self._folder) else []
        own = "" if self._directory.is_locked else (f"{self._node_id}-", f"{self._node_id}.")
        return [os.path.join(self._folder, name) for name in names if name.startswith(own)]

    def _reading(
        self,
    ) -> Steps[list[tuple[bytes, str, list[JournalEntry], dict[JournalFile, int]]]]:
        """Returns each log's entries and its end offset in each file, by age of its last entry."""
        found: list[tuple[JournalFile, list[Frame]]] = []
        # A killed process may have left names unsynced.
        if not self._directory.is_locked:
            yield from on_thread(self._directory.sync_moves)
        if self._disk.exists(self._folder):
            yield from on_thread(partial(self._disk.sync_folder, self._folder))
        for path in self._own_paths():
            if path.endswith(_BARRIERS):
                stored = journal_format.decode_barriers(self._disk.read(path) or b"", path)
                for name, sequence in stored.items():
                    self._barriers[name] = max(sequence, self._barriers.get(name, 0))
            elif match := _FILE_NAME.fullmatch(os.path.basename(path)):
                self._last_number = max(self._last_number, int(match[2]))
                content = (yield from on_thread(partial(self._disk.read, path))) or b""
                found.append((JournalFile(path, len(content)), self._frames_in(content, path)))
        found.sort(key=lambda each: each[1][0].generation if each[1] else 0)
        self.all = [file for file, _ in found]
        generations = [frames[0].generation for _, frames in found if frames]
        generations += map(journal_format.generation_in, self._barriers.values())
        self._generation = max(generations, default=0)
        logs: dict[bytes, tuple[bytes, str, list[JournalEntry], dict[JournalFile, int]]] = {}
        barriers: dict[bytes, int] = {}
        for file, frames in found:
            for frame in frames:
                sequence = sequence_of(frame.generation, frame.position)
                is_synced = frame is not frames[-1]
                for key, base, at, end, batches in journal_format.entries_in(frame, file.path):
                    if (log := logs.pop(key, None)) is None:
                        topic_id, name = journal_format.decode_key(key, file.path)
                        log = topic_id, os.path.join(self._directory.path, name), [], {}
                        barriers[key] = self._barriers.get(name, 0)
                    logs[key] = log
                    if sequence >= barriers[key]:
                        log[2].append(JournalEntry(base, at, end, batches, is_synced))
                        log[3][file] = end
                yield None
        return [log for log in logs.values() if log[2]]

    def _frames_in(self, content: bytes, path: str) -> list[Frame]:
        frames, position = list(journal_format.frames_in(content)), 0
        for frame in frames:
            if frame.position != position:
                logger.warning("%s has no intact frame at position %d", path, position)
                self._is_damaged = True
            position = frame.end
        return frames

    def _replaying(self, folder: str) -> Steps[None]:
        topic_id, entries = self._unreplayed[folder]
        result = replay(self._disk, folder, topic_id, entries)
        if result.restored_bytes:
            logger.debug("restored %d bytes of %s from the journal", result.restored_bytes, folder)
        if not result.is_whole:
            logger.warning("%s ends before its entries in the journal, which are dropped", folder)
            try:
                yield from self.detaching(folder)
            except OSError:
                self._unreplayed[folder] = topic_id, entries
                raise
            return
        del self._unreplayed[folder]
        self.release(folder, result.stored_offset)
        if result.stored_offset < entries[-1].end_offset:
            self._replayed[folder] = topic_id, result.safe_offset

    def _storing_barriers(self) -> Steps[None]:
        for name in list(self._barriers):
            folder = os.path.join(self._directory.path, name)
            if not any(file.may_hold(folder) for file in self.all):
                self._barriers.pop(name, None)
            yield None
        content = journal_format.encode_barriers(self._barriers)
        yield from on_thread(partial(self._store_barriers, self._barriers_version, content))

    # The methods below block.

    def _sync_log(self, folder: str) -> None:
        try:
            sync_log(self._disk, folder)
        except OSError:
            self.failed.add(folder)
            raise

    def _store_barriers(self, version: int, content: bytes) -> None:
        with self._barriers_lock:
            if version > self._stored_version:
                path = os.path.join(self._folder, f"{self._node_id}{_BARRIERS}")
                self._disk.replace(path, content)
                self._stored_version = version

    def _make(self, path: str, size: int) -> File:
        """Zeros are written, since a sync of space that is only allocated must store metadata."""
        disk = self._disk
        if not self._is_marked:
            disk.ensure_folder(self._folder)
            self._directory.mark_journal(self._node_id, has_journal=True)
            self._is_marked = True
        file, zeros = disk.open(path, create=True), bytes(_ZEROS_PER_WRITE)
        try:
            for position in range(0, size, len(zeros)):
                file.write(position, zeros[: size - position])
            file.sync()
            disk.sync_folder(self._folder)
        except OSError:
            with closing(file):
                disk.remove(path)
            raise
        return file

    def _remove(self, paths: list[str]) -> None:
        for path in paths:
            self._disk.remove(path)
        if paths:
            self._disk.sync_folder(self._folder)

    def _remove_all(self) -> None:
        # The barriers must outlast the entries that they void.
        self._remove([path for path in self._own_paths() if path.endswith(".journal")])
        self._remove(self._own_paths())
        if self._directory.is_locked:
            self._directory.end_journal()


def empty_journal(directory: DataDirectory, disk: Disk) -> None:
    """Moves the journal's records into the segments, for a tool that has locked the directory."""
    files = JournalFiles(directory, disk, directory.node_id)
    try:
        unpaced(files.opening())
        if not unpaced(files.closing()):
            raise StartupError(f"cannot replay {directory.journal_folder}; see the lines above")
    except OSError as error:
        raise StartupError(f"cannot replay {directory.journal_folder}: {error}") from None
