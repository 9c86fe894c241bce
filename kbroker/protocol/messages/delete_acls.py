"""DeleteAcls: remove the rules that match filters."""

from kbroker.protocol.messages.describe_acls import DescribeAclsRequest
from kbroker.protocol.schema import Int8, Int16, Int32, struct, wire


@struct
class AclsToDelete(DescribeAclsRequest):
    pass


@struct
class DeleteAclsRequest:
    filters: list[AclsToDelete] = wire()


@struct
class DeletedAcl:
    error_code: Int16 = 0
    error_message: str | None = ""
    resource_type: Int8 = 0
    resource_name: str = ""
    pattern_type: Int8 = 3
    principal: str = ""
    host: str = ""
    operation: Int8 = 0
    permission_type: Int8 = 0


@struct
class DeletedAcls:
    error_code: Int16 = 0
    error_message: str | None = ""
    matching_acls: list[DeletedAcl] = wire()


@struct
class DeleteAclsResponse:
    throttle_time_ms: Int32 = 0
    filter_results: list[DeletedAcls] = wire()
