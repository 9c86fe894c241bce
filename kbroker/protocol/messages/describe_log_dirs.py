"""DescribeLogDirs: partitions' sizes, and the disk's free space."""

from kbroker.protocol.messages.common import NamedPartitions
from kbroker.protocol.schema import Int16, Int32, Int64, struct, wire


@struct
class DescribeLogDirsRequest:
    topics: list[NamedPartitions] | None = wire()


@struct
class PartitionLog:
    partition_index: Int32 = 0
    partition_size: Int64 = 0
    offset_lag: Int64 = 0
    is_future_key: bool = False


@struct
class TopicLogs:
    name: str = ""
    partitions: list[PartitionLog] = wire()


@struct
class DescribedLogDir:
    error_code: Int16 = 0
    log_dir: str = ""
    topics: list[TopicLogs] = wire()
    total_bytes: Int64 = wire(-1, since=4)
    usable_bytes: Int64 = wire(-1, since=4)
    is_cordoned: bool = wire(False, since=5)


@struct
class DescribeLogDirsResponse:
    throttle_time_ms: Int32 = 0
    error_code: Int16 = wire(0, since=3)
    results: list[DescribedLogDir] = wire()
