"""Turns every error into Confluent's body. A client's fallbacks depend on that shape."""

import json
import logging
from http import HTTPStatus

from aiohttp import web

from kbroker.extensions.http.errors import HttpError
from kbroker.extensions.registry.errors import RegistryError
from kbroker.extensions.registry.media_types import V1_JSON
from kbroker.schemas.schema import WorkersBusyError

logger = logging.getLogger(__name__)


def response_for(error: Exception) -> web.Response:
    if isinstance(error, RegistryError):
        return error_response(error.status, str(error), error.code)
    if isinstance(error, HttpError):
        response = error_response(error.status, str(error))
        if error.status == HTTPStatus.UNAUTHORIZED:
            response.headers["WWW-Authenticate"] = error.challenge
        return response
    if isinstance(error, web.HTTPException):
        response = error_response(error.status)
        if "Allow" in error.headers:
            response.headers["Allow"] = error.headers["Allow"]
        return response
    if isinstance(error, WorkersBusyError):
        return error_response(503, str(error))
    logger.error("the schema registry failed on a request; please report it", exc_info=error)
    return error_response(500, "Internal Server Error")


def error_response(status: int, message: str = "", code: int = 0) -> web.Response:
    message = message or f"HTTP {status} {HTTPStatus(status).phrase}"
    body = json.dumps({"error_code": code or status, "message": message}, separators=(",", ":"))
    return web.Response(body=body.encode(), status=status, content_type=V1_JSON)


class ErrorBodyProtocol(web.RequestHandler):
    """A malformed request reaches no middleware, and aiohttp would answer it in plain text."""

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        super().handle_error(request, status, exc, message)
        response = error_response(status)
        response.force_close()
        return response
