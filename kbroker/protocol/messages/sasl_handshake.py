"""SaslHandshake: choose a mechanism."""

from kbroker.protocol.schema import Int16, struct, wire


@struct
class SaslHandshakeRequest:
    mechanism: str = ""


@struct
class SaslHandshakeResponse:
    error_code: Int16 = 0
    mechanisms: list[str] = wire()
