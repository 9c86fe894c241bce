"""Serves HTTP on the broker's loop: what every request goes through before its handler."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from kbroker.api.call import Services
from kbroker.config.broker import BrokerConfig
from kbroker.errors import KbrokerError, StartupError
from kbroker.extensions.channels.http.auth import (
    CHANNEL_ROUTES,
    FOR_PAGES,
    STREAMS,
    ChannelAuth,
    Handler,
)
from kbroker.extensions.http import origins
from kbroker.extensions.http.authentication import HttpAuthenticator
from kbroker.extensions.http.connections import HttpAcceptor
from kbroker.extensions.http.errors import HttpError, response_for
from kbroker.extensions.http.json_text import json_in_steps
from kbroker.extensions.http.metrics import watch_for_stalls
from kbroker.extensions.http.openapi import DESCRIPTION
from kbroker.extensions.http.request_context import RequestContext
from kbroker.extensions.http.routes import PROBES, ROUTES
from kbroker.extensions.http.user_clients import UserClientPool
from kbroker.network.binding import listen
from kbroker.network.server import SocketServer
from kbroker.protocol.errors import ApiError
from kbroker.security.exposure import warn_of_door
from kbroker.security.listeners import ListenerSecurity
from kbroker.system.steps import paced

logger = logging.getLogger(__name__)

MAX_BODY_BYTES = 4 * 1024 * 1024
MAX_REQUESTS_AT_ONCE = 64
MAX_CHANNEL_REQUESTS_AT_ONCE = 512  # Streams are held to the limits on connections.
_MAX_LINE_BYTES = 64 * 1024  # A cursor grows with the partitions.
_NEVER_S = 10**9


class _Complaints(logging.LoggerAdapter[logging.Logger]):
    """aiohttp logs a traceback for each malformed request, as often as peers like."""

    def __init__(self, complain: Callable[[str], None]) -> None:
        super().__init__(logger)
        self._complain = complain

    def exception(self, msg: object, *arguments: Any, **options: Any) -> None:
        if isinstance(error := options.get("exc_info"), HttpProcessingError | OSError):
            self._complain(f"closing an HTTP connection: {type(error).__name__}")
        else:
            super().exception(msg, *arguments, **options)


class _Seats:
    def __init__(self, count: int) -> None:
        self._count, self._taken = count, 0

    def __enter__(self) -> None:
        if self._taken >= self._count:
            raise HttpError(503, f"{self._count} requests are under way; try again")
        self._taken += 1

    def __exit__(self, *_: object) -> None:
        self._taken -= 1


class HttpServer:
    def __init__(
        self, config: BrokerConfig, server: SocketServer, listeners: Mapping[str, ListenerSecurity]
    ) -> None:
        """Takes the port. It is as guarded as the best guarded listener."""
        assert config.http_address
        try:
            self._sockets = listen(config.http_address)
        except StartupError as error:
            raise StartupError(str(error).replace("--listen", "--http")) from None
        self._config, self._server = config, server
        self._security = max(
            listeners.values(), key=lambda each: (each.authenticates, each.listener.is_tls)
        )
        self._sessions = UserClientPool(config, server, listeners[config.peer_listener])
        self._origins = origins.OriginPolicy(config)
        self._requests = _Seats(MAX_REQUESTS_AT_ONCE)
        self._channel_requests = _Seats(MAX_CHANNEL_REQUESTS_AT_ONCE)
        self._running: asyncio.Task[None] | None = None
        self.address = config.http_address._replace(port=self._sockets[0].getsockname()[1])
        shown = self.address._replace(host=self.address.host or "0.0.0.0")
        self.url = f"{'https' if self._security.certificates else 'http'}://{shown}"

    def start(self, services: Services) -> None:
        self._services = services
        self._identities = HttpAuthenticator(self._security, services, self._server.budget.complain)
        self._channel_auth = ChannelAuth(services, self._origins, self._identities)
        self._running = services.scheduler.spawn(self._run())
        self._running.add_done_callback(lambda _: self._close_sockets())
        logger.info("the console and the HTTP API are on %s", self.url)
        warn_of_door("HTTP", self.address.host, self._security, self._config)

    async def stop(self) -> None:
        if self._running and not self._running.done():
            if not self._running.cancelling():  # A second time would cut its tidying short.
                self._running.cancel()
            await asyncio.wait([self._running])
        self._close_sockets()

    def _close_sockets(self) -> None:
        for each in self._sockets:
            each.close()

    async def _run(self) -> None:
        config, measures = self._config, self._services.metrics
        runner = web.AppRunner(
            self._application(),
            access_log=None,
            logger=_Complaints(self._server.budget.complain),
            handler_cancellation=True,
            auto_decompress=False,
            shutdown_timeout=0.1,
            keepalive_timeout=config.idle_ms / 1000 if config.idle_ms > 0 else _NEVER_S,
            max_line_size=_MAX_LINE_BYTES,
            max_headers=64,
        )
        await runner.setup()
        assert runner.server and measures
        acceptor = HttpAcceptor(runner.server, config, self._server, self._security.certificates)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(watch_for_stalls(measures.stalls))
                for each in self._sockets:
                    tasks.create_task(acceptor.run(each))
        finally:
            await runner.cleanup()
            await self._sessions.close()

    def _application(self) -> web.Application:
        @web.middleware
        async def explain(request: web.Request, handler: Any) -> Any:
            if request.transport:
                protocol: Any = request.transport.get_protocol()
                protocol.note_life()
            try:
                return await handler(request)
            except (KbrokerError, ApiError, web.HTTPException) as error:
                return response_for(error)

        max_bytes = min(MAX_BODY_BYTES, self._config.max_request_bytes)
        application = web.Application(middlewares=[explain], client_max_size=max_bytes)
        application.on_response_prepare.append(origins.protect)
        for path, probe in PROBES.items():
            application.router.add_get(path, partial(self._probe, probe))

        def add(method: str, path: str, serve: Any, *handler: object) -> None:
            described = [DESCRIPTION["paths"][path][method.lower()]] if handler else []
            pattern = path.replace("}", ":[^/]+}")  # Or a name could not hold a brace.
            application.router.add_route(method, pattern, partial(serve, *handler, *described))

        for route, handler in ROUTES.items():
            add(*route, self._serve, handler)
        for route, channel_handler in CHANNEL_ROUTES.items():
            add(*route, self._serve_channel, channel_handler)
        for _, path in FOR_PAGES:
            add("OPTIONS", path, self._channel_auth.preflight)
        return application

    async def _probe(self, probe: Callable[[Services], object], _: web.Request) -> web.Response:
        return web.json_response(probe(self._services))

    async def _serve(
        self,
        handler: Callable[[RequestContext], Awaitable[object]],
        described: dict[str, Any],
        request: web.Request,
    ) -> web.StreamResponse:
        self._origins.check(request)
        authorizer = await self._identities.access_of(request)
        _check_parameters(request, described)
        with self._requests:
            async with self._sessions.lend(authorizer.user, authorizer.host) as session:
                reply = await handler(
                    RequestContext(
                        request, self._services, authorizer, session, self._channel_auth.broadcaster
                    )
                )
            return await _send(request, reply, described)

    async def _serve_channel(
        self, handler: Handler, described: dict[str, Any], request: web.Request
    ) -> web.StreamResponse:
        context = await self._channel_auth.admit(request, handler)
        _check_parameters(request, described)
        with nullcontext() if handler in STREAMS.values() else self._channel_requests:
            return await _send(request, await handler(context), described)


def _check_parameters(request: web.Request, described: dict[str, Any]) -> None:
    known = [each["name"] for each in described["parameters"]]
    if request.path != "/" and (unknown := request.query.keys() - known):
        choice = ", ".join(known) or "none"
        raise HttpError(400, f"there is no parameter {min(unknown)[:40]!r}; it takes {choice}")


async def _send(
    request: web.Request, reply: object, described: dict[str, Any]
) -> web.StreamResponse:
    """Sent here, so that unread replies count as under way."""
    if not isinstance(reply, web.StreamResponse):
        reply = web.Response(
            body=await paced(json_in_steps(reply)),
            status=int(next(iter(described["responses"]))),
            content_type="application/json",
            charset="utf-8",
        )
    if isinstance(reply, web.Response):
        with suppress(ConnectionError):
            await reply.prepare(request)
            await reply.write_eof()
    return reply
