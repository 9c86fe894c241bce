"""UnregisterBroker: forget a broker that is gone for good."""

from kbroker.protocol.schema import Int16, Int32, struct


@struct
class UnregisterBrokerRequest:
    broker_id: Int32 = 0


@struct
class UnregisterBrokerResponse:
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = ""
