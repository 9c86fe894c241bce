"""The records of a share group (KIP-932): members in Kafka's format, partition state in ours."""

from kbroker.protocol.messages.queue_state import QueueBlock, QueueHead
from kbroker.protocol.schema import NO_UUID, Int32, Int64, Uuid, struct, wire


@struct
class ShareMemberKey:
    group_id: str = ""
    member_id: str = ""


@struct
class ShareMemberMetadata:
    rack_id: str | None = None
    client_id: str = ""
    client_host: str = ""
    topic_names: list[str] = wire()


@struct
class ShareEpochKey:
    group_id: str = ""


@struct
class ShareEpochValue:
    epoch: Int32 = 0
    topics_hash: Int64 = 0


@struct
class StateHeadKey:
    group_id: str = ""
    topic_id: Uuid = NO_UUID
    partition: Int32 = 0


@struct
class StateBlockKey:
    group_id: str = ""
    topic_id: Uuid = NO_UUID
    partition: Int32 = 0
    number: Int64 = 0


ShareKey = ShareMemberKey | ShareEpochKey | StateHeadKey | StateBlockKey
ShareValue = ShareMemberMetadata | ShareEpochValue | QueueHead | QueueBlock
