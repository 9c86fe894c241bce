"""What a request goes through before a channel's handler: its origin, its token or its login."""

from collections.abc import Awaitable, Callable
from functools import cached_property

from aiohttp import web

from kbroker.api.call import Services
from kbroker.extensions.channels.http import routes, streams, tokens
from kbroker.extensions.channels.http.broadcaster import Broadcaster
from kbroker.extensions.channels.http.principal import ChannelPrincipal
from kbroker.extensions.channels.http.request_context import ChannelRequestContext
from kbroker.extensions.channels.http.subscriber import Subscriber
from kbroker.extensions.http.authentication import HttpAuthenticator
from kbroker.extensions.http.errors import HttpError
from kbroker.extensions.http.origins import OriginPolicy
from kbroker.security.authorizer import ANONYMOUS
from kbroker.system.scheduler import Pacer

Handler = Callable[[ChannelRequestContext], Awaitable[object]]

HEARTBEAT_MS = 15_000
STREAMS: dict[tuple[str, str], Handler] = {
    ("GET", "/v1/channels/{channel}/events"): streams.server_sent_events,
    ("GET", "/v1/ws"): streams.websocket,
}
# Pages of the allowed origins may use these, and tokens count there.
FOR_PAGES: dict[tuple[str, str], Handler] = {
    ("POST", "/v1/channels/{channel}"): routes.publish,
    ("GET", "/v1/channels/{channel}/history"): routes.read_history,
    ("GET", "/v1/channels/{channel}/presence"): routes.presence,
    **STREAMS,
}
CHANNEL_ROUTES: dict[tuple[str, str], Handler] = {
    **FOR_PAGES,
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


class ChannelAuth:
    def __init__(
        self, services: Services, origins: OriginPolicy, identities: HttpAuthenticator
    ) -> None:
        self.broadcaster = Broadcaster(services.config.channel_buffer_bytes, services.scheduler)
        self._services, self._origins, self._identities = services, origins, identities
        self._listening: set[Subscriber] = set()
        self._acl_version = -1

    async def admit(self, request: web.Request, handler: Handler) -> ChannelRequestContext:
        services, is_for_pages = self._services, handler in FOR_PAGES.values()
        is_foreign = self._origins.check(request, is_for_pages=is_for_pages)
        scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
        token = bearer.strip() if scheme.lower() == "bearer" else request.query.get("token")
        if token and is_for_pages:
            config, now_ms = services.config, services.scheduler.clock.now_ms()
            grant = tokens.verify(token, config.channel_secret, config.channel_audience, now_ms)
            principal = self._holder_of(grant)
        elif is_foreign:  # A browser would lend the page its user's password or certificate.
            if self._identities.are_asked_for:
                raise HttpError(403, "a page from another origin needs a token")
            principal = ChannelPrincipal(
                self._identities.access_for(ANONYMOUS, request.remote or "")
            )
        else:
            principal = ChannelPrincipal(await self._identities.access_of(request))
        return ChannelRequestContext(
            request, services, principal, self._serving_hub, self._listening
        )

    async def preflight(self, request: web.Request) -> web.Response:
        self._origins.check(request, is_for_pages=True)
        return web.Response(status=204, headers=_PREFLIGHT)

    @cached_property
    def _serving_hub(self) -> Broadcaster:
        """A node whose channels are never used spends nothing on them."""
        services = self._services
        services.delivery.channels.serve(self.broadcaster)
        services.controller.subscribe(self._check_rights)
        services.scheduler.every(HEARTBEAT_MS, self._beat)
        return self.broadcaster

    def _holder_of(self, grant: tokens.TokenClaims) -> ChannelPrincipal:
        authorizer = self._identities.access_for(grant.issuer, grant.issuer_host)
        authorizer.is_checked &= bool(grant.issuer)  # Whoever has the secret is trusted.
        return ChannelPrincipal(authorizer, grant)

    async def _check_rights(self, _: object) -> None:
        if self._acl_version != (version := self._services.image.security.acls.version):
            self._acl_version = version
            for each in self._listening:
                each.check_rights()

    async def _beat(self) -> None:
        pacer = Pacer()
        for each in list(self._listening):
            if each in self._listening:
                each.beat()
                await self.broadcaster.flush()
                await pacer.breathe()
