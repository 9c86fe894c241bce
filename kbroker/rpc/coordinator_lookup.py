"""FindCoordinator's rule: a key's hash picks a partition, whose leader is the key's coordinator."""

import struct
from functools import lru_cache

from kbroker.controller.image import MetadataImage
from kbroker.controller.records import PartitionRecord


@lru_cache(maxsize=1024)
def partition_for(key: str, partition_count: int) -> int:
    """Kafka's choice: Java's `String.hashCode`, made positive."""
    code = 0
    for (unit,) in struct.iter_unpack(">H", key.encode("utf-16-be")):
        code = (31 * code + unit) % 2**32
    return min(code, 2**32 - code) % 2**31 % partition_count


def coordinator_of(image: MetadataImage, topic: str, key: str) -> PartitionRecord | None:
    """The partition whose leader coordinates the group or transaction, if the topic exists."""
    found = image.topics.get(topic)
    return found.partitions[partition_for(key, len(found.partitions))] if found else None
