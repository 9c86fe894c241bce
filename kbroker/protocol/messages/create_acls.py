"""CreateAcls: add ACLs."""

from kbroker.protocol.schema import Int8, Int16, Int32, struct, wire


@struct
class NewAcl:
    resource_type: Int8 = 0
    resource_name: str = ""
    resource_pattern_type: Int8 = 3
    principal: str = ""
    host: str = ""
    operation: Int8 = 0
    permission_type: Int8 = 0


@struct
class CreateAclsRequest:
    creations: list[NewAcl] = wire()


@struct
class CreatedAcl:
    error_code: Int16 = 0
    error_message: str | None = ""


@struct
class CreateAclsResponse:
    throttle_time_ms: Int32 = 0
    results: list[CreatedAcl] = wire()
