"""CreatePartitions: grow topics."""

from kbroker.protocol.schema import Int16, Int32, struct, wire


@struct
class PartitionAssignment:
    broker_ids: list[Int32] = wire()


@struct
class CreatePartitionsTopic:
    name: str = ""
    count: Int32 = 0
    assignments: list[PartitionAssignment] | None = wire()


@struct
class CreatePartitionsRequest:
    topics: list[CreatePartitionsTopic] = wire()
    timeout_ms: Int32 = 0
    validate_only: bool = False


@struct
class CreatePartitionsResult:
    name: str = ""
    error_code: Int16 = 0
    error_message: str | None = None


@struct
class CreatePartitionsResponse:
    throttle_time_ms: Int32 = 0
    results: list[CreatePartitionsResult] = wire()
