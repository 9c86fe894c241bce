"""ShareAcknowledge (KIP-932): accept, release or reject a share group's acquired records."""

from kbroker.protocol.messages.common import NodeEndpoint
from kbroker.protocol.schema import NO_UUID, Int8, Int16, Int32, Int64, Uuid, struct, wire


@struct
class Acknowledgement:
    first_offset: Int64 = 0
    last_offset: Int64 = 0
    acknowledge_types: list[Int8] = wire()  # One for all, or one for each.


@struct
class SharePartition:
    partition_index: Int32 = 0
    acknowledgement_batches: list[Acknowledgement] = wire()


@struct
class ShareTopic:
    topic_id: Uuid = NO_UUID
    partitions: list[SharePartition] = wire()


@struct
class ShareAcknowledgeRequest:
    group_id: str | None = None
    member_id: str | None = ""
    share_session_epoch: Int32 = 0
    is_renew_ack: bool = wire(False, since=2)
    topics: list[ShareTopic] = wire()


@struct
class ShareLeader:
    leader_id: Int32 = 0
    leader_epoch: Int32 = 0


@struct
class AcknowledgedPartition:
    partition_index: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    current_leader: ShareLeader = wire(ShareLeader)


@struct
class AcknowledgedTopic:
    topic_id: Uuid = NO_UUID
    partitions: list[AcknowledgedPartition] = wire()


@struct
class ShareAcknowledgeResponse:
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    acquisition_lock_timeout_ms: Int32 = wire(0, since=2)
    responses: list[AcknowledgedTopic] = wire()
    node_endpoints: list[NodeEndpoint] = wire()
