"""Translation between the classic consumer protocol and a consumer group's state (KIP-848)."""

from collections.abc import Iterable

from kbroker.controller.image import MetadataImage
from kbroker.group_coordinator.consumer.member_assignment import PartitionId, by_topic_id
from kbroker.protocol.classic_consumer import ClassicAssignment, version_of
from kbroker.protocol.codec import encode
from kbroker.protocol.messages.common import NamedPartitions


def write_assignment(
    partitions: Iterable[PartitionId], subscription: bytes, image: MetadataImage
) -> bytes:
    known = image.topics_by_id
    topics = [
        NamedPartitions(known[i].name, indexes)
        for i, indexes in by_topic_id(partitions)
        if i in known
    ]
    return encode(ClassicAssignment(version_of(subscription), topics), 0, flexible=False)


def with_topic_ids(topics: list[NamedPartitions], image: MetadataImage) -> set[PartitionId]:
    known = image.topics
    return {
        (known[t.topic].id, index) for t in topics if t.topic in known for index in t.partitions
    }
