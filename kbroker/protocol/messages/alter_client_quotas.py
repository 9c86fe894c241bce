"""AlterClientQuotas (KIP-546): set or remove the quotas of users and client ids."""

from kbroker.protocol.messages.describe_client_quotas import EntityPart
from kbroker.protocol.schema import Float64, Int16, Int32, struct, wire


@struct
class QuotaChange:
    key: str = ""
    value: Float64 = 0.0
    remove: bool = False


@struct
class QuotaChanges:
    entity: list[EntityPart] = wire()
    ops: list[QuotaChange] = wire()


@struct
class AlterClientQuotasRequest:
    entries: list[QuotaChanges] = wire()
    validate_only: bool = False


@struct
class AlteredQuotas:
    error_code: Int16 = 0
    error_message: str | None = ""
    entity: list[EntityPart] = wire()


@struct
class AlterClientQuotasResponse:
    throttle_time_ms: Int32 = 0
    entries: list[AlteredQuotas] = wire()
