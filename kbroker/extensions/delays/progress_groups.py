"""The groups whose offsets record how far each delay topic has been delivered."""

from kbroker.config.topic import DELAY_TARGET
from kbroker.controller.image import MetadataImage
from kbroker.group_coordinator.reserved import ReservedGroups
from kbroker.protocol.resources import DELAY_PREFIX, ResourceType


def reserve_progress_groups(reserved: ReservedGroups, image: MetadataImage) -> None:
    """Without its offsets, a topic's records would all be delivered again. The offsets are also
    kept while the topic's delays are switched off."""

    def has_delays(topic: str) -> bool:
        return bool(image.configs_of(ResourceType.TOPIC, topic).get(DELAY_TARGET))

    reserved.add(DELAY_PREFIX, has_delays)
