"""The server of `--schema-registry`, and what each request goes through before its handler."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import nullcontext

from aiohttp import web
from aiohttp.typedefs import Handler

from kbroker.config.broker import BrokerConfig
from kbroker.config.listeners import Address
from kbroker.extensions.http.connections import on_request
from kbroker.extensions.http.errors import HttpError
from kbroker.extensions.http.origins import OriginPolicy
from kbroker.extensions.http.port import HttpPort, new_runner
from kbroker.extensions.registry.access import ACCESS, SubjectAccess
from kbroker.extensions.registry.error_bodies import ErrorBodyProtocol, response_for
from kbroker.extensions.registry.media_types import V1_JSON, check_body_type, reply_type
from kbroker.extensions.registry.routes import add_routes
from kbroker.extensions.registry.store import SchemaStore
from kbroker.extensions.registry.waiting_runner import WaitingRunner
from kbroker.hooks import CoreParts
from kbroker.network.server import SocketServer
from kbroker.schemas.workers import SchemaRunner
from kbroker.security.listeners import ListenerSecurity

logger = logging.getLogger(__name__)

# A connection has one request under way, so the limits on connections bound the small ones.
_SMALL_BODY_BYTES = 64 * 1024
_MAX_LARGE_BODIES = 16
_BODY_TIMEOUT_S = 30
_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}


class RegistryServer(HttpPort):
    def __init__(
        self,
        address: Address,
        config: BrokerConfig,
        server: SocketServer,
        listeners: Mapping[str, ListenerSecurity],
    ) -> None:
        super().__init__("--schema-registry", address, config, server, listeners)
        self._origins = OriginPolicy(config, address)
        self._large_bodies = asyncio.Semaphore(_MAX_LARGE_BODIES)

    def start(self, core: CoreParts, store: SchemaStore, runner: SchemaRunner) -> None:
        self._authenticator = self._new_authenticator(core)
        application = web.Application(
            middlewares=[self._middleware], client_max_size=self.max_body_bytes
        )
        add_routes(application, store, WaitingRunner(runner))
        self._runner = new_runner(application)
        logger.info("the schema registry is on %s", self.url)
        serving = self._serve(self._runner, ErrorBodyProtocol)
        self._start("the schema registry", core.scheduler, serving)

    async def serve_under_prefix(self, request: web.Request, depth: int) -> web.StreamResponse:
        """Answers a request to another port, whose path has `depth` segments before the API's."""
        url = request.rel_url
        path = "/" + "/".join(url.raw_parts[depth + 1 :])
        inner = url.with_path(path, encoded=True, keep_query=True)
        assert self._runner.server
        return await self._runner.server.request_handler(request.clone(rel_url=inner))

    @web.middleware
    async def _middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        on_request(request)
        try:
            self._origins.check(request)
            request[ACCESS] = SubjectAccess(await self._authenticator.authenticate(request))
            media_type = reply_type(request.headers.get("Accept", ""))
            if request.method in ("POST", "PUT"):
                response = await self._serve_with_body(request, handler)
            else:
                response = await handler(request)
            if media_type != V1_JSON:
                response.content_type = media_type
        except Exception as error:  # noqa: BLE001 (an unexpected one is logged, and is a 500)
            response = response_for(error)
        response.headers.update(_HEADERS)
        return response

    async def _serve_with_body(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        check_body_type(request)
        size = request.content_length if request.body_exists else 0
        too_large = f"the body is too large; it may have {self.max_body_bytes} bytes"
        if size and size > self.max_body_bytes:
            raise HttpError(413, too_large)
        is_small = size is not None and size <= _SMALL_BODY_BYTES
        async with nullcontext() if is_small else self._large_bodies:
            try:
                async with asyncio.timeout(_BODY_TIMEOUT_S):
                    await request.read()  # The handler gets the same bytes again.
            except TimeoutError:
                raise HttpError(408, f"the body did not arrive in {_BODY_TIMEOUT_S} s") from None
            except web.HTTPRequestEntityTooLarge:
                raise HttpError(413, too_large) from None
            except (web.RequestPayloadError, ConnectionError):
                raise HttpError(400, "the body is cut off or malformed") from None
            return await handler(request)
