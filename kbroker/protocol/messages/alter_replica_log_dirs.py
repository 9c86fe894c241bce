"""AlterReplicaLogDirs: move replicas between the folders of one broker."""

from kbroker.protocol.messages.common import PartitionError, TopicPartitions
from kbroker.protocol.schema import Int32, struct, wire


@struct
class TargetLogDir:
    path: str = ""
    topics: list[TopicPartitions] = wire()


@struct
class AlterReplicaLogDirsRequest:
    dirs: list[TargetLogDir] = wire()


@struct
class MovedReplicas:
    topic_name: str = ""
    partitions: list[PartitionError] = wire()


@struct
class AlterReplicaLogDirsResponse:
    throttle_time_ms: Int32 = 0
    results: list[MovedReplicas] = wire()
