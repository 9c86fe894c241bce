"""Removes, at start-up, the folders of partitions that this broker no longer hosts."""

import logging

from kbroker.controller.image import MetadataImage, TopicImage
from kbroker.controller.placement import worker_of
from kbroker.log.log_manager import LogManager
from kbroker.log.topic_id_file import read_topic_id

logger = logging.getLogger(__name__)


async def remove_stray_folders(
    logs: LogManager, image: MetadataImage, node_id: int, deleted: list[TopicImage]
) -> None:
    """Only a folder whose partition is known to be deleted or moved away is removed."""
    directory = logs.directory
    if not image.workers:
        logs.remove_in_background(directory.discarded_folders())
    deleted_ids = {topic.id for topic in deleted}
    keys = ((topic.name, state.index) for topic in deleted for state in topic.partitions)
    vacated = {folder for key in keys for folder in directory.possible_folders_of(*key)}
    obsolete = []
    for folder in directory.partition_folders():
        name, index = directory.partition_in(folder, image.topics)
        is_well_named = folder == directory.folder_of(name, index) or (
            folder == directory.hashed_folder_of(name, index)
        )
        state = image.state_of(name, index) if is_well_named else None
        if image.workers and worker_of(image.workers, name, index) != node_id:
            continue
        if state and node_id in state.replicas:
            continue
        try:
            topic_id = read_topic_id(logs.disk, folder)
        except OSError:
            topic_id = None
        has_moved = directory.is_member and state and topic_id == image.topics[name].id
        if topic_id in deleted_ids or has_moved:
            obsolete.append(folder)
        elif topic_id is None and folder in vacated:
            # Without an id, the next topic of that name would take it for its own.
            directory.set_aside(folder, "is probably left over from a deleted topic")
        else:
            logger.warning("%s belongs to no topic; it is left alone", folder)
    await logs.discard(obsolete)
