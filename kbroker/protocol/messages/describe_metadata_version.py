"""DescribeMetadataVersion, kbroker's own: the version in force, and what each broker can read."""

from kbroker.protocol.schema import Int16, Int32, struct, wire


@struct
class DescribeMetadataVersionRequest:
    pass


@struct
class BrokerVersion:
    broker_id: Int32 = 0
    is_fenced: bool = False
    supported_version: str = ""  # As of its last registration.


@struct
class DescribeMetadataVersionResponse:
    error_code: Int16 = 0
    error_message: str | None = None
    finalized_version: str = ""
    latest_version: str = ""
    brokers: list[BrokerVersion] = wire()
