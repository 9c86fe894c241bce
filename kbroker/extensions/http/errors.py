"""Turns every error into a JSON response with an HTTP status."""

from aiohttp import web

from kbroker.errors import KbrokerError
from kbroker.protocol.errors import ApiError, Error
from kbroker.rpc.errors import BrokerError, ClientError, OutdatedPreviewError
from kbroker.security.authorizer import DENIALS

_STATUSES: dict[int, int] = {
    **dict.fromkeys(DENIALS, 403),
    Error.UNKNOWN_TOPIC_OR_PARTITION: 404,
    Error.GROUP_ID_NOT_FOUND: 404,
    Error.TOPIC_ALREADY_EXISTS: 409,
    Error.NON_EMPTY_GROUP: 409,
    Error.INVALID_TXN_STATE: 409,
    Error.NO_REASSIGNMENT_IN_PROGRESS: 409,
    Error.SECURITY_DISABLED: 409,
    Error.MESSAGE_TOO_LARGE: 413,
    Error.THROTTLING_QUOTA_EXCEEDED: 429,
}


BASIC_CHALLENGE = 'Basic realm="kbroker", charset="UTF-8"'
BEARER_CHALLENGE = 'Bearer realm="kbroker"'


class HttpError(KbrokerError):
    def __init__(self, status: int, message: str, challenge: str = BASIC_CHALLENGE) -> None:
        super().__init__(message)
        self.status = status
        self.challenge = challenge  # For status 401.


def response_for(error: KbrokerError | ApiError | web.HTTPException) -> web.Response:
    headers = {}
    if isinstance(error, web.HTTPException):
        status, message = error.status, error.text or error.reason
        headers = {name: error.headers[name] for name in ["Allow"] if name in error.headers}
    else:
        status, message = status_of(error), str(error)
    if isinstance(error, HttpError) and status == 401:
        headers["WWW-Authenticate"] = error.challenge
    return web.json_response({"error": message}, status=status, headers=headers)


def status_of(error: KbrokerError | ApiError) -> int:
    if isinstance(error, HttpError):
        return error.status
    if isinstance(error, OutdatedPreviewError):
        return 409
    if isinstance(error, BrokerError | ApiError) and error.code in _STATUSES:
        return _STATUSES[error.code]
    return 503 if isinstance(error, ClientError) and error.is_retriable else 400
