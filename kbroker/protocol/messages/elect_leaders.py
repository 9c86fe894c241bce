"""ElectLeaders: make the preferred replica the leader, or any replica where there is none."""

from kbroker.protocol.messages.common import NamedPartitions
from kbroker.protocol.schema import Int8, Int16, Int32, struct, wire

PREFERRED, UNCLEAN = 0, 1


@struct
class ElectLeadersRequest:
    election_type: Int8 = wire(PREFERRED, since=1)
    topic_partitions: list[NamedPartitions] | None = wire()
    timeout_ms: Int32 = 60_000


@struct
class PartitionElection:
    partition_id: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = ""


@struct
class TopicElections:
    topic: str = ""
    partition_result: list[PartitionElection] = wire()


@struct
class ElectLeadersResponse:
    throttle_time_ms: Int32 = 0
    error_code: Int16 = wire(0, since=1)
    replica_election_results: list[TopicElections] = wire()
