"""ActFor, kbroker's own: from here on, the connection has another user's rights."""

from kbroker.protocol.schema import Int16, struct


@struct
class ActForRequest:
    user: str = ""
    host: str = ""


@struct
class ActForResponse:
    error_code: Int16 = 0
    error_message: str | None = None
