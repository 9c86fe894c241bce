"""The server of `--http`: the console, the HTTP API and the metrics."""

import asyncio
import logging
from collections.abc import Mapping
from functools import partial

from kbroker.config.broker import BrokerConfig
from kbroker.config.listeners import Address
from kbroker.extensions.http import (
    access_openapi,
    broker_routes,
    group_routes,
    node_routes,
    record_routes,
    transaction_routes,
)
from kbroker.extensions.http import admin_routes as admin
from kbroker.extensions.http.access_routes import AccessRoutes
from kbroker.extensions.http.history import routes as history
from kbroker.extensions.http.history.sampler import HistorySampler
from kbroker.extensions.http.metrics import MetricsExporter, watch_for_stalls
from kbroker.extensions.http.openapi import PATHS
from kbroker.extensions.http.origins import OriginPolicy
from kbroker.extensions.http.port import HttpPort, new_runner
from kbroker.extensions.http.record_schemas import catalog_factory
from kbroker.extensions.http.request_context import RequestContext
from kbroker.extensions.http.router import HttpRouteProvider, HttpRouter, RouteHandler
from kbroker.extensions.http.user_clients import UserClientPool
from kbroker.hooks import CoreParts
from kbroker.network.server import SocketServer
from kbroker.security.listeners import ListenerSecurity

logger = logging.getLogger(__name__)


class HttpServer(HttpPort):
    def __init__(
        self,
        address: Address,
        config: BrokerConfig,
        server: SocketServer,
        listeners: Mapping[str, ListenerSecurity],
    ) -> None:
        super().__init__("--http", address, config, server, listeners)
        self._clients = UserClientPool(config, server, listeners[config.peer_listener])

    def add_routes(self, core: CoreParts) -> None:
        """Adds the routes of this package, and then those of the other extensions."""
        assert core.request_metrics
        config, image, replicas = core.config, core.image, core.replicas
        self._scheduler, self._stalls = core.scheduler, core.request_metrics.stalls
        router = self.router = HttpRouter(
            OriginPolicy(config),
            self._new_authenticator(core),
            self._clients,
            partial(
                RequestContext,
                node_id=config.node_id,
                image=image,
                clock=core.scheduler.clock,
                threads=replicas.threads,
                new_catalog=catalog_factory(core),
            ),
            self.max_body_bytes,
        )
        router.application.router.add_get("/healthz", node_routes.alive)
        router.application.router.add_get(
            "/readyz", partial(node_routes.ready, config.node_id, image, replicas)
        )
        console = partial(node_routes.console, router.origins, router.authenticator)
        for path in "/", "/console/{file}":
            router.add_unchecked("GET", path, console)
        self._sampler = HistorySampler(core)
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
            ("GET", "/v1/cluster"): admin.cluster,
            ("GET", "/v1/topics"): admin.list_topics,
            ("POST", "/v1/topics"): admin.create_topic,
            ("GET", "/v1/topics/{topic}"): admin.describe_topic,
            ("PATCH", "/v1/topics/{topic}"): admin.alter_topic,
            ("DELETE", "/v1/topics/{topic}"): admin.delete_topic,
            ("POST", "/v1/topics/{topic}/records"): record_routes.produce,
            ("GET", "/v1/groups"): group_routes.list_groups,
            ("GET", "/v1/groups/{group}"): group_routes.describe_group,
            ("DELETE", "/v1/groups/{group}"): group_routes.delete_group,
            ("GET", "/v1/groups/{group}/why"): group_routes.explain_group,
            ("POST", "/v1/groups/{group}/reset"): group_routes.reset_group,
            ("GET", "/v1/queues"): group_routes.list_queues,
            ("POST", "/v1/queues/{group}/redrive"): partial(group_routes.redrive, set()),
            ("GET", "/v1/history/throughput"): partial(history.throughput, self._sampler),
            ("GET", "/v1/history/lag"): partial(history.lag, self._sampler),
            ("GET", "/openapi.json"): router.openapi,
            ("GET", "/metrics"): exporter.scrape,
            ("GET", "/v1/events"): partial(node_routes.events, replicas.bus),
        }
        router.add(routes, PATHS)
        access = AccessRoutes(config, core.credentials.listeners.values())
        router.add(access.table(), access_openapi.PATHS)
        router.add(broker_routes.ROUTES, broker_routes.PATHS)
        router.add(transaction_routes.ROUTES, transaction_routes.PATHS)
        for extension in core.extensions:
            if isinstance(extension, HttpRouteProvider):
                extension.add_http_routes(router)

    def start(self) -> None:
        logger.info("the console and the HTTP API are on %s", self.url)
        self._start("HTTP", self._scheduler, self._run())

    async def _run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(watch_for_stalls(self._stalls))
                tasks.create_task(self._sampler.run())
                await self._serve(new_runner(self.router.application))
        finally:
            await self._clients.close()
