"""Adds the channels' HTTP routes, and checks each request's origin and its token or login."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import nullcontext
from functools import partial

from aiohttp import web

from kbroker.config.broker import BrokerConfig
from kbroker.extensions.channels.http import routes, streams, tokens
from kbroker.extensions.channels.http.broadcaster import Broadcaster
from kbroker.extensions.channels.http.openapi import CHANNEL_PATHS
from kbroker.extensions.channels.http.principal import ChannelPrincipal
from kbroker.extensions.channels.http.request_context import ChannelRequestContext
from kbroker.extensions.channels.manager import ChannelManager
from kbroker.extensions.channels.settings import (
    ALLOWED_ORIGINS,
    CLIENT_BUFFER_BYTES,
    TOKEN_AUDIENCE,
    TOKEN_SECRET,
)
from kbroker.extensions.http.errors import HttpError
from kbroker.extensions.http.router import HttpRouter, RequestLimit, check_parameters, send
from kbroker.extensions.http.schemas import Json
from kbroker.observe.metrics import MetricFamily
from kbroker.security.authorizer import ANONYMOUS
from kbroker.system.scheduler import Scheduler

Handler = Callable[[ChannelRequestContext], Awaitable[object]]

HEARTBEAT_MS = 15_000
MAX_REQUESTS_AT_ONCE = 512  # Streams do not count: the connection limits bound them.
STREAMS: dict[tuple[str, str], Handler] = {
    ("GET", "/v1/channels/{channel}/events"): streams.server_sent_events,
    ("GET", "/v1/ws"): streams.websocket,
}
# Pages of the allowed origins may use these, and tokens count there.
CROSS_ORIGIN_ROUTES: dict[tuple[str, str], Handler] = {
    ("POST", "/v1/channels/{channel}"): routes.publish,
    ("GET", "/v1/channels/{channel}/history"): routes.read_history,
    ("GET", "/v1/channels/{channel}/presence"): routes.presence,
    **STREAMS,
}
CHANNEL_ROUTES: dict[tuple[str, str], Handler] = {
    **CROSS_ORIGIN_ROUTES,
    ("GET", "/v1/channels"): routes.list_channels,
    ("PUT", "/v1/channels/{channel}/history"): routes.limit_history,
    ("DELETE", "/v1/channels/{channel}/history"): routes.clear_history,
    ("POST", "/v1/channel-tokens"): routes.issue_token,
}
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Authorization, Content-Type, Last-Event-ID",
    "Access-Control-Max-Age": "600",
}


class ChannelHttpApi:
    def __init__(
        self,
        config: BrokerConfig,
        scheduler: Scheduler,
        channels: ChannelManager,
        router: HttpRouter,
    ) -> None:
        self._config, self._scheduler, self._channels = config, scheduler, channels
        self._origins, self._authenticator = router.origins, router.authenticator
        self._allowed_origins = {origin.lower() for origin in config[ALLOWED_ORIGINS]}
        self._broadcaster = Broadcaster(config[CLIENT_BUFFER_BYTES], scheduler)
        self._limit = RequestLimit(MAX_REQUESTS_AT_ONCE)
        self._acl_version = -1
        self._is_started = False
        router.paths.append(CHANNEL_PATHS)
        for (method, path), handler in CHANNEL_ROUTES.items():
            operation = CHANNEL_PATHS[path][method.lower()]
            router.add_unchecked(method, path, partial(self._serve, handler, operation))
        for _, path in CROSS_ORIGIN_ROUTES:
            router.add_unchecked("OPTIONS", path, self._preflight)

    def check_acls(self, acl_version: int) -> None:
        if self._acl_version != acl_version:
            self._acl_version = acl_version
            for each in self._broadcaster.subscribers:
                each.check_acls()

    def metrics(self) -> Iterator[MetricFamily]:
        if (service := self._channels.service) is None:
            return
        if state := service.reader.state:
            count = len(state.with_history) + len(state.without_history)
            yield MetricFamily("channels", "That have a position.", {(): count})
            yield MetricFamily(
                "channel_history_bytes", "Of all channels.", {(): state.history_bytes}
            )
        count = len(self._broadcaster.connections)
        yield MetricFamily("channel_connections", "That this node pushes to.", {(): count})
        for name, meaning, count in [
            ("deliveries", "Events pushed live.", self._broadcaster.delivered),
            ("dropped_clients", "Disconnected for being slow.", self._broadcaster.dropped),
            ("skipped_records", "That did not decode.", service.reader.skipped),
        ]:
            yield MetricFamily(f"channel_{name}", meaning, {(): count}, is_counter=True)

    async def _serve(
        self, handler: Handler, operation: Json, request: web.Request
    ) -> web.StreamResponse:
        principal = await self._authenticate(request, handler in CROSS_ORIGIN_ROUTES.values())
        if not self._is_started:  # A node whose channels are never used spends nothing on them.
            self._is_started = True
            self._channels.serve(self._broadcaster)
            self._scheduler.every(HEARTBEAT_MS, self._broadcaster.send_heartbeats)
        check_parameters(request, operation)
        context = ChannelRequestContext(
            request, principal, self._config, self._scheduler, self._channels, self._broadcaster
        )
        with nullcontext() if handler in STREAMS.values() else self._limit:
            return await send(request, await handler(context), operation)

    async def _authenticate(self, request: web.Request, allows_cors: bool) -> ChannelPrincipal:
        authenticator, config = self._authenticator, self._config
        is_cross_origin = self._origins.check(request, self._allow_origin if allows_cors else None)
        scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
        token = bearer.strip() if scheme.lower() == "bearer" else request.query.get("token")
        if token and allows_cors:
            if authenticator.takes_oauth_tokens and not tokens.is_channel_token(token):
                return ChannelPrincipal(await authenticator.authenticate_token(request, token))
            now_ms = self._scheduler.clock.now_ms()
            claims = tokens.verify(token, config[TOKEN_SECRET], config[TOKEN_AUDIENCE], now_ms)
            authorizer = authenticator.authorizer_for(claims.issuer, claims.issuer_host)
            authorizer.is_checked &= bool(claims.issuer)  # Whoever has the secret is trusted.
            return ChannelPrincipal(authorizer, claims)
        if not is_cross_origin:
            return ChannelPrincipal(await authenticator.authenticate(request))
        # A browser would lend the page its user's password or certificate.
        if authenticator.requires_login:
            raise HttpError(403, "a page from another origin needs a token")
        return ChannelPrincipal(authenticator.authorizer_for(ANONYMOUS, request.remote or ""))

    async def _preflight(self, request: web.Request) -> web.Response:
        self._origins.check(request, self._allow_origin)
        return web.Response(status=204, headers=_PREFLIGHT)

    def _allow_origin(self, origin: str) -> str:
        if "*" in self._allowed_origins:
            return "*"
        if origin.lower() not in self._allowed_origins:
            raise HttpError(403, f"add {origin[:100]!r} to channels.allowed.origins")
        return origin
