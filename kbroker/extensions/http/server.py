"""Runs the HTTP server on the broker's event loop."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from kbroker.config.broker import BrokerConfig
from kbroker.config.listeners import Address
from kbroker.errors import StartupError
from kbroker.extensions.http import admin_routes as admin
from kbroker.extensions.http import node_routes, record_routes
from kbroker.extensions.http.authentication import HttpAuthenticator
from kbroker.extensions.http.connections import HttpAcceptor
from kbroker.extensions.http.metrics import MetricsExporter, watch_for_stalls
from kbroker.extensions.http.openapi import PATHS
from kbroker.extensions.http.origins import OriginPolicy
from kbroker.extensions.http.request_context import RequestContext
from kbroker.extensions.http.router import HttpRouteProvider, HttpRouter, RouteHandler
from kbroker.extensions.http.user_clients import UserClientPool
from kbroker.hooks import CoreParts
from kbroker.network.binding import listen
from kbroker.network.server import SocketServer
from kbroker.security.exposure import warn_of_listener
from kbroker.security.listeners import ListenerSecurity
from kbroker.security.mechanisms import TokenValidator
from kbroker.security.sasl import MAX_TOKEN_BYTES

logger = logging.getLogger(__name__)

MAX_BODY_BYTES = 4 * 1024 * 1024
_MAX_LINE_BYTES = 64 * 1024  # A cursor grows with the partitions.
_NEVER_S = 10**9


class _RateLimitedLogger(logging.LoggerAdapter[logging.Logger]):
    """aiohttp logs a traceback for each malformed request, as often as peers like."""

    def __init__(self, complain: Callable[[str], None]) -> None:
        super().__init__(logger)
        self._complain = complain

    def exception(self, msg: object, *arguments: Any, **options: Any) -> None:
        if isinstance(error := options.get("exc_info"), HttpProcessingError | OSError):
            self._complain(f"closing an HTTP connection: {type(error).__name__}")
        else:
            super().exception(msg, *arguments, **options)


def _rank(security: ListenerSecurity) -> tuple[bool, ...]:
    return security.authenticates, not security.takes_unsecured_tokens, security.listener.is_tls


def _token_validator(
    chosen: ListenerSecurity, listeners: Iterable[ListenerSecurity]
) -> TokenValidator | None:
    """Brokers often have a listener with passwords beside an equally secure one with tokens."""
    equals = (
        each
        for each in listeners
        if _rank(each) == _rank(chosen) and (each is chosen or not each.requires_certificate)
    )
    validators = (each.token_validator for each in equals if each.token_validator)
    return next(validators, None) if chosen.listener.uses_sasl else None


class HttpServer:
    def __init__(
        self,
        address: Address,
        config: BrokerConfig,
        server: SocketServer,
        listeners: Mapping[str, ListenerSecurity],
    ) -> None:
        """Binds the port, which gets the security of the most secure Kafka listener."""
        try:
            self._sockets = listen(address)
        except StartupError as error:
            raise StartupError(str(error).replace("--listen", "--http")) from None
        self._config, self._server = config, server
        self._security = max(listeners.values(), key=_rank)
        self._token_validator = _token_validator(self._security, listeners.values())
        self._clients = UserClientPool(config, server, listeners[config.peer_listener])
        self._running: asyncio.Task[None] | None = None
        self.address = address._replace(port=self._sockets[0].getsockname()[1])
        shown = self.address._replace(host=self.address.host or "0.0.0.0")
        self.url = f"{'https' if self._security.certificates else 'http'}://{shown}"

    def add_routes(self, core: CoreParts) -> None:
        """Adds the routes of this package, and then those of the other extensions."""
        assert core.request_metrics
        config, image, replicas = core.config, core.image, core.replicas
        self._scheduler, self._stalls = core.scheduler, core.request_metrics.stalls
        authenticator = HttpAuthenticator(
            self._security,
            self._token_validator,
            config,
            image,
            core.credentials,
            replicas.bus,
            core.scheduler,
            self._server.budget.complain,
        )
        router = self.router = HttpRouter(
            OriginPolicy(config),
            authenticator,
            self._clients,
            partial(
                RequestContext,
                node_id=config.node_id,
                image=image,
                clock=core.scheduler.clock,
                threads=replicas.threads,
            ),
            min(MAX_BODY_BYTES, config.max_request_bytes),
        )
        router.application.router.add_get("/healthz", node_routes.alive)
        router.application.router.add_get(
            "/readyz", partial(node_routes.ready, config.node_id, image, replicas)
        )
        exporter = MetricsExporter(
            replicas,
            core.groups,
            core.shares,
            core.brokers,
            core.directory,
            core.request_metrics,
            [each.metrics for each in core.extensions],
        )
        routes: dict[tuple[str, str], RouteHandler] = {
            ("GET", "/"): node_routes.console,
            ("GET", "/console/{file}"): node_routes.console,
            ("GET", "/v1/cluster"): admin.cluster,
            ("GET", "/v1/topics"): admin.list_topics,
            ("POST", "/v1/topics"): admin.create_topic,
            ("GET", "/v1/topics/{topic}"): admin.describe_topic,
            ("PATCH", "/v1/topics/{topic}"): admin.alter_topic,
            ("DELETE", "/v1/topics/{topic}"): admin.delete_topic,
            ("POST", "/v1/topics/{topic}/records"): record_routes.produce,
            ("GET", "/v1/groups"): admin.list_groups,
            ("GET", "/v1/groups/{group}"): admin.describe_group,
            ("DELETE", "/v1/groups/{group}"): admin.delete_group,
            ("GET", "/v1/groups/{group}/why"): admin.explain_group,
            ("POST", "/v1/groups/{group}/reset"): admin.reset_group,
            ("GET", "/v1/queues"): admin.list_queues,
            ("POST", "/v1/queues/{group}/redrive"): admin.redrive,
            ("GET", "/openapi.json"): router.openapi,
            ("GET", "/metrics"): exporter.scrape,
            ("GET", "/v1/events"): partial(node_routes.events, replicas.bus),
        }
        router.add(routes, PATHS)
        for extension in core.extensions:
            if isinstance(extension, HttpRouteProvider):
                extension.add_http_routes(router)

    def start(self) -> None:
        self._running = self._scheduler.spawn(self._run())
        self._running.add_done_callback(lambda _: self._close_sockets())
        logger.info("the console and the HTTP API are on %s", self.url)
        warn_of_listener("HTTP", self.address.host, self._security, self._config)

    async def stop(self) -> None:
        if self._running and not self._running.done():
            if not self._running.cancelling():  # A second cancel would interrupt its clean-up.
                self._running.cancel()
            await asyncio.wait([self._running])
        self._close_sockets()

    def _close_sockets(self) -> None:
        for each in self._sockets:
            each.close()

    async def _run(self) -> None:
        config = self._config
        runner = web.AppRunner(
            self.router.application,
            access_log=None,
            logger=_RateLimitedLogger(self._server.budget.complain),
            handler_cancellation=True,
            auto_decompress=False,
            shutdown_timeout=0.1,
            keepalive_timeout=config.idle_ms / 1000 if config.idle_ms > 0 else _NEVER_S,
            max_line_size=_MAX_LINE_BYTES,
            max_field_size=MAX_TOKEN_BYTES,
            max_headers=64,
        )
        await runner.setup()
        assert runner.server
        acceptor = HttpAcceptor(runner.server, config, self._server, self._security.certificates)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(watch_for_stalls(self._stalls))
                for each in self._sockets:
                    tasks.create_task(acceptor.run(each))
        finally:
            await runner.cleanup()
            await self._clients.close()
