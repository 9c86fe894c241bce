"""AlterReplicaLogDirs: move replicas between the folders of one broker."""

from kbroker.protocol.messages.common import PartitionError
from kbroker.protocol.schema import Int32, struct, wire


@struct
class ReplicasToMove:
    name: str = ""
    partitions: list[Int32] = wire()


@struct
class TargetLogDir:
    path: str = ""
    topics: list[ReplicasToMove] = wire()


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
