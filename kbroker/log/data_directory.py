"""The data directory: its lock, its format version, and the partitions' folders in it."""

import json
import logging
import os
import re
from collections.abc import Iterable
from contextlib import closing, suppress

from kbroker.errors import StartupError
from kbroker.log.folder_names import PARTITION_FOLDER, hashed_name, partition_named, plain_name
from kbroker.log.topic_id_file import read_topic_id
from kbroker.system.disk import Disk, DiskSpace, File
from kbroker.system.ids import new_id

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
# The format of a cluster member's directory. A release without clusters must not serve it alone.
MEMBER_FORMAT_VERSION = 2
# Added to either while there is a journal, whose records a release without one would lose.
_JOURNAL_FORMAT_STEP = 2
_NEWEST_FORMAT_VERSION = MEMBER_FORMAT_VERSION + _JOURNAL_FORMAT_STEP
_FORMAT_FILE = "kbroker.json"
_COPYING_FILE = "unfinished-copy"
_LOCK_FILE = ".lock"
_KAFKA_MARKER = "meta.properties"
_METADATA_FOLDER = "metadata"
_JOURNAL_FOLDER = "journal"
_DISCARDED_FOLDER = re.compile(r"[0-9a-f]{32}\.deleted")


class DataDirectory:
    def __init__(self, disk: Disk, path: str) -> None:
        self.path = os.path.abspath(os.path.expanduser(path))
        self.metadata_folder = os.path.join(self.path, _METADATA_FOLDER)
        self.journal_folder = os.path.join(self.path, _JOURNAL_FOLDER)
        self.is_new = self.is_member = self.has_journal = False
        self.node_id = -1
        self.cluster_id = ""  # Empty unless the format file has it.
        self.unsynced_moves: set[str] = set()  # Folders that a power cut could bring back.
        self._disk = disk
        self._format_path = os.path.join(self.path, _FORMAT_FILE)
        self._lock: File | None = None

    def open(self, node_id: int | None, *, for_copy: bool = False) -> None:
        """Locks the directory. Without `node_id`, it may belong to any node."""
        try:
            self._disk.ensure_folder(self.path)
            if not self._disk.exists(self._format_path):
                self._refuse_others_data()
            self._take_lock()
            stored = self._disk.read(self._format_path)
            # A killed process may have made or moved folders without syncing their names.
            self._disk.sync_folder(self.path)
            if stored is None:
                with suppress(OSError):  # The parent may be unreadable, or a read-only mount.
                    self._disk.sync_folder(os.path.dirname(self.path))
        except OSError as error:
            raise StartupError(
                f"cannot use the data directory {self.path}: {error.strerror}; "
                "choose a folder that you can write to with --data-dir"
            ) from None
        if self.is_copying and not for_copy:
            raise StartupError(
                f"{self.path} holds an unfinished copy; run the same import or restore again"
            )
        self.is_new = stored is None
        if stored is not None:
            self._check_format(stored, node_id)

    def mark_formatted(self, node_id: int, cluster_id: str, *, is_member: bool = False) -> None:
        """Call once the metadata exists. From then on, its absence means that it was lost."""
        version = MEMBER_FORMAT_VERSION if is_member else FORMAT_VERSION
        version += _JOURNAL_FORMAT_STEP * self.has_journal
        content = json.dumps({"format": version, "node_id": node_id, "cluster_id": cluster_id})
        self._disk.replace(self._format_path, f"{content}\n".encode())
        self.node_id, self.cluster_id, self.is_member = node_id, cluster_id, is_member

    def mark_journal(self, node_id: int, *, has_journal: bool) -> None:
        """Blocks. Workers may call it at once, and without having opened the directory."""
        content = json.loads(self._disk.read(self._format_path) or b"")
        version = int(content["format"])
        version -= _JOURNAL_FORMAT_STEP * (version > MEMBER_FORMAT_VERSION)
        content["format"] = version + _JOURNAL_FORMAT_STEP * has_journal
        self.has_journal |= has_journal  # Even a replacement that fails may have happened.
        self._disk.replace(self._format_path, f"{json.dumps(content)}\n".encode(), f".{node_id}")
        self.has_journal = has_journal

    def end_journal(self) -> None:
        """Blocks. Returns to the older format. Raises `OSError` if a journal's file is left."""
        if self._disk.exists(self.journal_folder):
            self._disk.remove_empty_folder(self.journal_folder)
            self._disk.sync_folder(self.path)
        elif not self.has_journal:
            return
        self.mark_journal(self.node_id, has_journal=False)

    def has_abandoned_journal(self) -> bool:
        """Whether there is a journal, and no broker that has replayed it."""
        if not self._disk.exists(self.journal_folder):
            return False
        with closing(self._disk.open(os.path.join(self.path, _LOCK_FILE), create=True)) as lock:
            return lock.try_lock()

    def refuse_if_member(self) -> None:
        if self.is_member:
            raise StartupError(
                f"{self.path} belongs to a cluster; use it only with 'kbroker serve --etcd URL'"
            )

    @property
    def lock_descriptor(self) -> int:
        """A child process that inherits it holds the lock too."""
        assert self._lock
        return self._lock.descriptor

    @property
    def is_locked(self) -> bool:
        """Whether this process has opened the directory, which a worker does not."""
        return self._lock is not None

    @property
    def is_formatted(self) -> bool:
        return self._disk.exists(self._format_path)

    @property
    def is_copying(self) -> bool:
        return self._disk.exists(os.path.join(self.path, _COPYING_FILE))

    def mark_copying(self, is_copying: bool) -> None:
        """No broker starts during a copy: it would give new records the missing ones' offsets."""
        path = os.path.join(self.path, _COPYING_FILE)
        if is_copying:
            self._disk.replace(path, b"")
        else:
            self._disk.remove(path)
            self._disk.sync_folder(self.path)

    def close(self) -> None:
        lock, self._lock = self._lock, None
        if lock:
            with closing(lock):
                lock.unlock()

    @property
    def printable_path(self) -> str:
        """A path need not be valid text."""
        return os.fsencode(self.path).decode(errors="replace")

    def space(self) -> DiskSpace:
        return self._disk.space(self.path)

    def ignores_case(self) -> bool:
        """Whether the file system ignores case, as on macOS. The directory must be open."""
        return self._disk.exists(os.path.join(self.path, _LOCK_FILE.upper()))

    def folder_of(self, topic: str, partition: int) -> str:
        return os.path.join(self.path, plain_name(topic, partition))

    def hashed_folder_of(self, topic: str, partition: int) -> str:
        return os.path.join(self.path, hashed_name(topic, partition))

    def possible_folders_of(self, topic: str, partition: int) -> tuple[str, str]:
        return self.folder_of(topic, partition), self.hashed_folder_of(topic, partition)

    def partition_folders(self) -> list[str]:
        return self._matching(PARTITION_FOLDER)

    @staticmethod
    def partition_in(folder: str, topics: Iterable[str] = ()) -> tuple[str, int]:
        return partition_named(os.path.basename(folder), topics)

    def discarded_folders(self) -> list[str]:
        return self._matching(_DISCARDED_FOLDER)

    def claim(self, folder: str, topic_id: bytes) -> bool:
        """Whether the folder exists with this topic's data. Another topic's folder is renamed."""
        if not self._disk.exists(folder):
            return False
        if read_topic_id(self._disk, folder) in (topic_id, None):
            return True
        self.set_aside(folder, "belongs to another topic of that name")
        return False

    def set_aside(self, folder: str, reason: str) -> None:
        stray = os.path.join(self.path, f"{new_id().hex()}.stray")
        logger.warning("%s %s; moved to %s", folder, reason, stray)
        self.move({folder: stray})

    def new_discarded_path(self) -> str:
        """A folder moved there is removed, at the next start if not before."""
        return os.path.join(self.path, f"{new_id().hex()}.deleted")

    def move(self, targets: dict[str, str]) -> None:
        """Durably renames those of the folders that exist."""
        for folder, target in targets.items():
            with suppress(FileNotFoundError):
                self._disk.rename(folder, target)
                self.unsynced_moves.add(folder)
        self.sync_moves()

    def sync_moves(self) -> None:
        moved = self.unsynced_moves.copy()
        self._disk.sync_folder(self.path)
        self.unsynced_moves.difference_update(moved)

    def _matching(self, pattern: re.Pattern[str]) -> list[str]:
        names = self._disk.names_in(self.path)
        return [os.path.join(self.path, name) for name in names if pattern.fullmatch(name)]

    def _take_lock(self) -> None:
        self._lock = self._disk.open(os.path.join(self.path, _LOCK_FILE), create=True)
        if not self._lock.try_lock():
            holder = self._lock.read(0, 20).strip()
            process = f" (process {int(holder)})" if holder.isdigit() else ""
            raise StartupError(
                f"the data directory {self.path} is locked by another broker{process}; "
                "stop that one, or choose another folder with --data-dir"
            )
        self._lock.truncate(0)
        self._lock.write(0, b"%d\n" % os.getpid())

    def _refuse_others_data(self) -> None:
        cure = "choose an empty folder with --data-dir"
        if self._disk.exists(os.path.join(self.path, _KAFKA_MARKER)):
            raise StartupError(f"{self.path} holds Apache Kafka's data; {cure}")
        if folders := self.partition_folders():
            raise StartupError(
                f"{self.path} has no {_FORMAT_FILE}, yet {os.path.basename(folders[0])} in it "
                f"is named like a partition; restore that file, or {cure}"
            )

    def _check_format(self, stored: bytes, node_id: int | None) -> None:
        try:
            content = json.loads(stored)
            version = int(content["format"])
            is_known = FORMAT_VERSION <= version <= _NEWEST_FORMAT_VERSION
            owner = int(content["node_id"]) if is_known else -1
        except (ValueError, TypeError, KeyError):
            shown_id = "N" if node_id is None else node_id
            raise StartupError(
                f"{self._format_path} is damaged; restore it from a copy or, for a single broker, "
                f'write {{"format": {FORMAT_VERSION}, "node_id": {shown_id}}} to it'
            ) from None
        if not is_known:
            raise StartupError(
                f"{self.path} has format {version}, and this kbroker reads only formats "
                f"{FORMAT_VERSION} to {_NEWEST_FORMAT_VERSION}; upgrade kbroker"
            )
        if node_id not in (None, owner):
            raise StartupError(
                f"{self.path} belongs to node {owner}, not {node_id}; start with --node-id {owner}"
            )
        self.node_id, self.cluster_id = owner, str(content.get("cluster_id", ""))
        self.has_journal = version > MEMBER_FORMAT_VERSION
        self.is_member = version in (MEMBER_FORMAT_VERSION, _NEWEST_FORMAT_VERSION)
