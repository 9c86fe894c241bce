"""ListPartitionReassignments: the moves that are under way."""

from kbroker.protocol.messages.common import TopicIndexes
from kbroker.protocol.schema import Int16, Int32, struct, wire


@struct
class ListPartitionReassignmentsRequest:
    timeout_ms: Int32 = 60_000
    topics: list[TopicIndexes] | None = None


@struct
class MovingPartition:
    partition_index: Int32 = 0
    replicas: list[Int32] = wire()
    adding_replicas: list[Int32] = wire()
    removing_replicas: list[Int32] = wire()


@struct
class MovingTopic:
    name: str = ""
    partitions: list[MovingPartition] = wire()


@struct
class ListPartitionReassignmentsResponse:
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = ""
    topics: list[MovingTopic] = wire()
