"""ShareGroupHeartbeat (KIP-932): join, stay in or leave a share group."""

from kbroker.protocol.messages.consumer_group_heartbeat import (
    ConsumerGroupHeartbeatResponse,
)
from kbroker.protocol.schema import Int32, struct


@struct
class ShareGroupHeartbeatRequest:
    """Null means unchanged."""

    group_id: str = ""
    member_id: str = ""
    member_epoch: Int32 = 0
    rack_id: str | None = None
    subscribed_topic_names: list[str] | None = None


@struct
class ShareGroupHeartbeatResponse(ConsumerGroupHeartbeatResponse):
    pass
