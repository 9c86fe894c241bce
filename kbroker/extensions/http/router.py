"""The HTTP routes of a broker, and what each request goes through before its handler."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, runtime_checkable

from aiohttp import web

from kbroker.errors import KbrokerError
from kbroker.extensions.http.authentication import HttpAuthenticator
from kbroker.extensions.http.connections import on_request
from kbroker.extensions.http.errors import HttpError, response_for
from kbroker.extensions.http.json_text import json_in_steps
from kbroker.extensions.http.openapi import describe
from kbroker.extensions.http.origins import OriginPolicy, add_security_headers
from kbroker.extensions.http.request_context import RequestContext
from kbroker.extensions.http.schemas import Json
from kbroker.extensions.http.user_clients import UserClient, UserClientPool
from kbroker.protocol.errors import ApiError
from kbroker.security.authorizer import Authorizer
from kbroker.system.steps import paced

MAX_REQUESTS_AT_ONCE = 64

# Returns a response, or the content of a JSON response.
RouteHandler = Callable[[RequestContext], Awaitable[object]]


@runtime_checkable
class HttpRouteProvider(Protocol):
    """The hook of an extension that has HTTP routes."""

    def add_http_routes(self, router: "HttpRouter") -> None: ...


class RequestLimit:
    """Bounds the requests that are under way at once."""

    def __init__(self, limit: int) -> None:
        self._limit, self._active = limit, 0

    def __enter__(self) -> None:
        if self._active >= self._limit:
            raise HttpError(503, f"{self._limit} requests are under way; try again")
        self._active += 1

    def __exit__(self, *_: object) -> None:
        self._active -= 1


class HttpRouter:
    def __init__(
        self,
        origins: OriginPolicy,
        authenticator: HttpAuthenticator,
        clients: UserClientPool,
        new_context: Callable[[web.Request, Authorizer, UserClient], RequestContext],
        max_body_bytes: int,
    ) -> None:
        self.origins, self.authenticator = origins, authenticator
        self.paths: list[dict[str, Json]] = []  # The parts of the OpenAPI document.
        self.application = web.Application(
            middlewares=[_middleware], client_max_size=max_body_bytes
        )
        self.application.on_response_prepare.append(add_security_headers)
        self._clients, self._new_context = clients, new_context
        self._limit = RequestLimit(MAX_REQUESTS_AT_ONCE)

    def add(self, routes: Mapping[tuple[str, str], RouteHandler], paths: dict[str, Json]) -> None:
        """Adds routes for authenticated users, by method and path. `paths` describes them."""
        self.paths.append(paths)
        for (method, path), handler in routes.items():
            self.add_unchecked(
                method, path, partial(self._serve, handler, paths[path][method.lower()])
            )

    def add_unchecked(
        self, method: str, path: str, serve: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> None:
        """Adds a route that checks the origin, the user and the parameters by itself."""
        pattern = path.replace("}", ":[^/]+}")  # By default, a name could not hold a brace.
        self.application.router.add_route(method, pattern, serve)

    async def openapi(self, _: RequestContext) -> object:
        return describe(*self.paths)

    async def _serve(
        self, handler: RouteHandler, operation: Json, request: web.Request
    ) -> web.StreamResponse:
        self.origins.check(request)
        authorizer = await self.authenticator.authenticate(request)
        check_parameters(request, operation)
        with self._limit:
            async with self._clients.lend(authorizer.user, authorizer.host) as client:
                reply = await handler(self._new_context(request, authorizer, client))
            return await send(request, reply, operation)


@web.middleware
async def _middleware(request: web.Request, handler: Any) -> Any:
    on_request(request)
    try:
        return await handler(request)
    except (KbrokerError, ApiError, web.HTTPException) as error:
        return response_for(error)


def check_parameters(request: web.Request, operation: Json) -> None:
    known = [each["name"] for each in operation["parameters"]]
    if unknown := request.query.keys() - known:
        choice = ", ".join(known) or "none"
        raise HttpError(400, f"there is no parameter {min(unknown)[:40]!r}; it takes {choice}")


async def send(request: web.Request, reply: object, operation: Json) -> web.StreamResponse:
    """Writes the reply before the request's limit is released, so that unread replies count."""
    if not isinstance(reply, web.StreamResponse):
        reply = web.Response(
            body=await paced(json_in_steps(reply)),
            status=int(next(iter(operation["responses"]))),
            content_type="application/json",
            charset="utf-8",
        )
    if isinstance(reply, web.Response):
        with suppress(ConnectionError):
            await reply.prepare(request)
            await reply.write_eof()
    return reply
