"""ShareGroupDescribe: the state and members of share groups."""

from kbroker.protocol.messages.consumer_group_describe import DescribedAssignment
from kbroker.protocol.schema import OPERATIONS_OMITTED, Int16, Int32, struct, wire


@struct
class ShareGroupDescribeRequest:
    group_ids: list[str] = wire()
    include_authorized_operations: bool = False


@struct
class DescribedShareMember:
    member_id: str = ""
    rack_id: str | None = None
    member_epoch: Int32 = 0
    client_id: str = ""
    client_host: str = ""
    subscribed_topic_names: list[str] = wire()
    assignment: DescribedAssignment = wire(DescribedAssignment)


@struct
class DescribedShareGroup:
    error_code: Int16 = 0
    error_message: str | None = None
    group_id: str = ""
    group_state: str = ""
    group_epoch: Int32 = 0
    assignment_epoch: Int32 = 0
    assignor_name: str = ""
    members: list[DescribedShareMember] = wire()
    authorized_operations: Int32 = OPERATIONS_OMITTED


@struct
class ShareGroupDescribeResponse:
    throttle_time_ms: Int32 = 0
    groups: list[DescribedShareGroup] = wire()
