"""Parts that several messages share."""

from collections.abc import Iterable

from kbroker.protocol.schema import Int16, Int32, struct, wire


@struct
class NodeEndpoint:
    node_id: Int32 = 0
    host: str = ""
    port: Int32 = 0
    rack: str | None = None


@struct
class LeaderIdAndEpoch:
    leader_id: Int32 = -1
    leader_epoch: Int32 = -1


@struct
class PartitionError:
    partition_index: Int32 = 0
    error_code: Int16 = 0


@struct
class TopicErrors:
    name: str = ""
    partitions: list[PartitionError] = wire()


@struct
class NamedPartitions:
    topic: str = ""
    partitions: list[Int32] = wire()


@struct
class TopicPartitions:
    name: str = ""
    partitions: list[Int32] = wire()


@struct
class TopicIndexes:
    name: str = ""
    partition_indexes: list[Int32] = wire()


def by_topic(partitions: Iterable[tuple[str, int]]) -> list[NamedPartitions]:
    indexes: dict[str, list[int]] = {}
    for topic, index in partitions:  # Sorting the pairs would take five times as long.
        indexes.setdefault(topic, []).append(index)
    return [NamedPartitions(topic, sorted(indexes[topic])) for topic in sorted(indexes)]
