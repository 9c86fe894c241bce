"""Removing the folders of partitions that this broker no longer holds."""

import logging
from collections.abc import Iterable
from functools import partial

from kbroker.controller.image import MetadataImage, TopicImage
from kbroker.controller.placement import worker_of
from kbroker.log.data_directory import DataDirectory
from kbroker.log.file_cache import FileCache
from kbroker.log.topic_id_file import read_topic_id
from kbroker.system.bulk import list_in_steps
from kbroker.system.steps import paced

logger = logging.getLogger(__name__)


class FolderRemover:
    def __init__(self, directory: DataDirectory, files: FileCache) -> None:
        self._directory = directory
        self._files = files
        self._disk = files.disk

    async def sweep(self, image: MetadataImage, node_id: int, deleted: list[TopicImage]) -> None:
        """Only a folder whose partition is known to be deleted or moved away is removed."""
        directory = self._directory
        if not image.workers:
            self._remove_later(directory.discarded_folders())
        deleted_ids, vacated = {topic.id for topic in deleted}, self._folders_of(deleted)
        doomed = []
        for folder in directory.partition_folders():
            name, index = directory.partition_in(folder, image.topics)
            is_well_named = folder in directory.possible_folders_of(name, index)
            state = image.state_of(name, index) if is_well_named else None
            if image.workers and worker_of(image.workers, name, index) != node_id:
                continue
            if state and node_id in state.replicas:
                continue
            try:
                topic_id = read_topic_id(self._disk, folder)
            except OSError:
                topic_id = None
            has_moved = directory.is_member and state and topic_id == image.topics[name].id
            if topic_id in deleted_ids or has_moved:
                doomed.append(folder)
            elif topic_id is None and folder in vacated:
                # Without an id, the next topic of that name would take it for its own.
                directory.set_aside(folder, "is probably left over from a deleted topic")
            else:
                logger.warning("%s belongs to no topic; it is left alone", folder)
        await self.discard(doomed)

    async def discard(self, folders: list[str]) -> OSError | None:
        """Returns the error, which it has logged, if they may still be there."""
        if not folders:
            return None
        await paced(self._files.forget_folders(set(folders)))
        paths = await paced(list_in_steps(self._directory.new_discarded_path() for _ in folders))
        targets = dict(zip(folders, paths, strict=True))
        try:
            await self._disk.threads.run(partial(self._directory.move, targets))
        except OSError as error:
            # A power cut could undo the move, so the folders keep their ids until the next start.
            _report_removal(error)
            return error
        self._remove_later(list(targets.values()))
        return None

    def _folders_of(self, topics: Iterable[TopicImage]) -> set[str]:
        keys = ((topic.name, state.index) for topic in topics for state in topic.partitions)
        return {folder for key in keys for folder in self._directory.possible_folders_of(*key)}

    def _remove_later(self, folders: list[str]) -> None:
        def remove() -> None:
            for folder in filter(self._disk.exists, folders):
                self._disk.remove_folder(folder)

        if folders:
            self._disk.threads.submit(remove, _report_removal)


def _report_removal(error: Exception | None) -> None:
    if error:
        logger.error("cannot remove a deleted topic's data: %s", error)
