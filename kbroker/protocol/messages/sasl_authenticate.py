"""SaslAuthenticate: one step of a login."""

from kbroker.protocol.schema import Int16, Int64, struct, wire


@struct
class SaslAuthenticateRequest:
    auth_bytes: bytes = b""


@struct
class SaslAuthenticateResponse:
    error_code: Int16 = 0
    error_message: str | None = ""
    auth_bytes: bytes = b""
    session_lifetime_ms: Int64 = wire(0, since=1)
