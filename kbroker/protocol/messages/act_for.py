"""ActFor, kbroker's own: later requests on the connection are authorized as another user."""

from kbroker.protocol.schema import Int16, struct


@struct
class ActForRequest:
    user: str = ""
    host: str = ""


@struct
class ActForResponse:
    error_code: Int16 = 0
    error_message: str | None = None
