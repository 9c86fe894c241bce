"""DescribeClientQuotas (KIP-546): the quotas that match a filter."""

from kbroker.protocol.schema import Float64, Int8, Int16, Int32, struct, wire


@struct
class EntityMatch:
    entity_type: str = ""
    match_type: Int8 = 0
    match: str | None = ""


@struct
class DescribeClientQuotasRequest:
    components: list[EntityMatch] = wire()
    strict: bool = False


@struct
class EntityPart:
    entity_type: str = ""
    entity_name: str | None = ""


@struct
class QuotaValue:
    key: str = ""
    value: Float64 = 0.0


@struct
class DescribedQuotas:
    entity: list[EntityPart] = wire()
    values: list[QuotaValue] = wire()


@struct
class DescribeClientQuotasResponse:
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = ""
    entries: list[DescribedQuotas] | None = wire()
