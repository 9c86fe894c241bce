"""The records of a consumer group (KIP-848), in Kafka's format."""

from kbroker.protocol.messages.join_group import JoinProtocol
from kbroker.protocol.schema import NO_UUID, Int8, Int32, Int64, Uuid, struct, wire


@struct
class GroupEpochKey:
    group_id: str = ""


@struct
class GroupEpochValue:
    epoch: Int32 = 0
    topics_hash: Int64 = wire(0, tag=0)  # Of the subscribed topics' ids and partition counts.


@struct
class MemberMetadataKey:
    group_id: str = ""
    member_id: str = ""


@struct
class ClassicMemberMetadata:
    session_timeout_ms: Int32 = 0
    protocols: list[JoinProtocol] = wire()


@struct
class MemberMetadata:
    """A member's identity and subscription."""

    instance_id: str | None = None
    rack_id: str | None = None
    client_id: str = ""
    client_host: str = ""
    topic_names: list[str] = wire()
    topic_pattern: str | None = ""
    rebalance_timeout_ms: Int32 = -1
    assignor: str | None = None
    classic: ClassicMemberMetadata | None = wire(None, tag=0)  # Only for a classic member.


@struct
class TargetEpochKey:
    group_id: str = ""


@struct
class TargetEpochValue:
    epoch: Int32 = 0
    timestamp: Int64 = wire(0, tag=0)


@struct
class TargetAssignmentKey:
    group_id: str = ""
    member_id: str = ""


@struct
class StoredPartitions:
    topic_id: Uuid = NO_UUID
    partitions: list[Int32] = wire()
    epochs: list[Int32] | None = wire(None, tag=0)  # The assignment epoch of each.


@struct
class TargetAssignmentValue:
    topics: list[StoredPartitions] = wire()


@struct
class CurrentAssignmentKey:
    group_id: str = ""
    member_id: str = ""


@struct
class CurrentAssignmentValue:
    epoch: Int32 = 0
    previous_epoch: Int32 = 0
    state: Int8 = 0
    assigned: list[StoredPartitions] = wire()
    revoking: list[StoredPartitions] = wire()


ConsumerKey = (
    GroupEpochKey | MemberMetadataKey | TargetEpochKey | TargetAssignmentKey | CurrentAssignmentKey
)
ConsumerValue = (
    GroupEpochValue
    | MemberMetadata
    | TargetEpochValue
    | TargetAssignmentValue
    | CurrentAssignmentValue
)
