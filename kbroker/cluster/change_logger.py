"""Logs changes of live brokers, leaders and ISRs."""

import logging

from kbroker.controller.image import MetadataImage, TopicImage
from kbroker.controller.records import NO_NODE, PartitionRecord
from kbroker.system.scheduler import Pacer

logger = logging.getLogger(__name__)


class ClusterChangeLogger:
    def __init__(self, image: MetadataImage, node_id: int) -> None:
        self._image = image
        self._node_id = node_id
        self._live: set[int] = set()
        self._states = {topic: topic.partitions[:] for topic in image.topics.values()}

    async def on_metadata_changed(self, topics: list[TopicImage]) -> None:
        image = self._image
        if self._live != image.live:
            self._live = set(image.live)
            down = sorted(image.brokers.keys() - image.live) or "none"
            logger.info("brokers up: %s; down: %s", sorted(image.live), down)
        changes: list[tuple[TopicImage, PartitionRecord]] = []
        pacer = Pacer()
        for topic in topics:
            before = self._states.pop(topic, [])
            if image.has_topic(topic):
                self._states[topic] = topic.partitions[:]
                for old, new in zip(before, topic.partitions, strict=False):
                    if old is not new and self._is_worth_logging(old, new):
                        changes.append((topic, new))
                    await pacer.breathe()
            await pacer.breathe()
        if not changes or self._node_id not in image.live:
            return
        # An entry may change thousands of partitions, so it gets only one line.
        topic, state = min(
            changes, key=lambda each: (each[1].leader != NO_NODE, each[0].is_internal)
        )
        name, others = f"{topic.name}-{state.index}", len(changes) - 1
        more = f" ({others} more partitions changed)" if others else ""
        if state.leader != NO_NODE:
            logger.info("%s is led by %d, in sync: %s%s", name, state.leader, state.isr, more)
        elif awaited := state.elr + state.last_known_elr:
            logger.warning("%s has no leader, and waits for brokers %s%s", name, awaited, more)
        else:
            advice = "see 'A partition without a leader' in docs/cluster.md"
            logger.warning("%s has no whole replica%s; %s", name, more, advice)

    def _is_worth_logging(self, old: PartitionRecord, new: PartitionRecord) -> bool:
        return self._node_id in new.replicas and (old.leader, old.isr) != (new.leader, new.isr)
