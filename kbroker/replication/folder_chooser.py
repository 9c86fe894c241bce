"""Gives each partition a folder of its own, also on a file system that ignores case."""

import logging
import os

from kbroker.controller.image import MetadataImage, TopicImage
from kbroker.controller.records import MetadataVersion
from kbroker.log.data_directory import DataDirectory
from kbroker.log.folder_names import HASH_MARK
from kbroker.log.topic_id_file import read_topic_id
from kbroker.system.disk import Disk

logger = logging.getLogger(__name__)


class FolderChooser:
    """Each broker chooses for itself, because the nodes of a cluster may have different file
    systems. It takes the plain name wherever that is safe, since older releases know no other."""

    def __init__(self, directory: DataDirectory, disk: Disk, image: MetadataImage) -> None:
        self._directory = directory
        self._disk = disk
        self._image = image
        self._ignores_case = False
        self._hashed_at_start: set[str] = set()
        # The topics' names by their lower case. It stays empty where case counts.
        self._spellings: dict[str, set[str]] = {}

    def open(self) -> None:
        """Call it before any log is opened."""
        folders = self._directory.partition_folders()
        self._hashed_at_start = {each for each in folders if HASH_MARK in os.path.basename(each)}
        self._ignores_case = self._directory.ignores_case()
        if self._ignores_case:
            for name in self._image.topics:
                self._note(name)
            for folder in folders:
                if folder not in self._hashed_at_start:
                    self._correct_spelling(folder)

    def choose(self, topic: TopicImage, index: int) -> str:
        directory, name = self._directory, topic.name
        plain = directory.folder_of(name, index)
        if not (self._ignores_case or self._hashed_at_start):
            return plain
        hashed = directory.hashed_folder_of(name, index)
        # Also where case counts, since the directory may have come from another machine.
        if hashed in self._hashed_at_start and self._id_in(hashed) in (topic.id, None):
            return hashed
        if not self._ignores_case:
            return plain
        has_namesake = len(self._note(name)) > 1
        # A worker cannot tell whether another one still uses the folder of a deleted topic.
        has_workers = bool(self._image.workers)
        if not self._disk.exists(plain):
            # Release 0.1.0 would not find the folder, so a mere precaution waits for the upgrade.
            is_upgraded = self._image.metadata_version >= MetadataVersion.V0_2
            may_have_namesake = has_workers and is_upgraded and name != name.lower()
            return hashed if has_namesake or may_have_namesake else plain
        if owner_id := self._id_in(plain):
            return hashed if owner_id != topic.id and (has_namesake or has_workers) else plain
        # Without an id, the spelling that the folder was made with tells whose it is.
        try:
            return plain if plain in directory.partition_folders() else hashed
        except OSError:
            return hashed if has_namesake or has_workers else plain

    def forget(self, topic: TopicImage) -> None:
        """The topic's folders must be gone before the next `choose`."""
        if spellings := self._spellings.get(topic.name.lower()):
            spellings.discard(topic.name)
            if not spellings:
                del self._spellings[topic.name.lower()]

    def _id_in(self, folder: str) -> bytes | None:
        try:
            return read_topic_id(self._disk, folder)
        except OSError:
            return None  # The log's recovery meets the error again, and reports it.

    def _note(self, name: str) -> set[str]:
        spellings = self._spellings.setdefault(name.lower(), set())
        spellings.add(name)
        return spellings

    def _correct_spelling(self, folder: str) -> None:
        """Release 0.1.0 let a topic write into its namesake's folder, and put its own id there."""
        name, index = self._directory.partition_in(folder)
        namesakes = self._spellings.get(name.lower(), set()) - {name}
        if not namesakes:
            return
        owner = self._image.topics_by_id.get(self._id_in(folder) or b"")
        if owner and owner.name in namesakes:
            logger.warning(
                "topics %s and %s have shared %s, because this file system ignores case; "
                "%s keeps it, and may hold records of both",
                *(name, owner.name, folder, owner.name),
            )
            self._directory.move({folder: self._directory.folder_of(owner.name, index)})
