"""AlterPartitionReassignments: move partitions to other brokers, or cancel that."""

from kbroker.protocol.schema import Int16, Int32, struct, wire


@struct
class PartitionMove:
    partition_index: Int32 = 0
    replicas: list[Int32] | None = None


@struct
class TopicMoves:
    name: str = ""
    partitions: list[PartitionMove] = wire()


@struct
class AlterPartitionReassignmentsRequest:
    timeout_ms: Int32 = 60_000
    allow_replication_factor_change: bool = wire(True, since=1)
    topics: list[TopicMoves] = wire()


@struct
class MovedPartition:
    partition_index: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = ""


@struct
class MovedTopic:
    name: str = ""
    partitions: list[MovedPartition] = wire()


@struct
class AlterPartitionReassignmentsResponse:
    throttle_time_ms: Int32 = 0
    allow_replication_factor_change: bool = wire(True, since=1)
    error_code: Int16 = 0
    error_message: str | None = ""
    responses: list[MovedTopic] = wire()
