"""Wires the schema registry into a broker. Until it is used, no more of this package is loaded."""

from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from kbroker.config.broker import BrokerConfig, declare_topic_settings
from kbroker.config.listeners import Address
from kbroker.config.topic import TopicConfig
from kbroker.controller.image import TopicImage
from kbroker.controller.topic_policies import CONFIG_POLICIES, OPTIONALLY_RESERVED_TOPICS
from kbroker.errors import StartupError
from kbroker.extensions.registry import settings
from kbroker.extensions.registry.settings import (
    LIBRARIES,
    LISTENER,
    SCHEMAS_TOPIC,
    registry_address,
)
from kbroker.hooks import CoreParts, Extension
from kbroker.observe.metrics import MetricFamily
from kbroker.protocol.apis import Api
from kbroker.system.lazy import Lazy

if TYPE_CHECKING:
    from aiohttp import web

    from kbroker.api.handler import ApiHandler
    from kbroker.client.schema_catalog import SchemaCatalog
    from kbroker.extensions.http.router import HttpRouter
    from kbroker.extensions.registry.schema_lookup import SchemaLookup
    from kbroker.extensions.registry.server import RegistryServer
    from kbroker.extensions.registry.store import SchemaStore
    from kbroker.network.server import SocketServer
    from kbroker.replication.hooks import BatchCheck
    from kbroker.schemas.workers import SchemaRunner
    from kbroker.security.authorizer import Authorizer
    from kbroker.security.listeners import ListenerSecurity

_HTTP_PREFIX = "/v1/registry"


class RegistryExtension(Extension):
    listener_setting = LISTENER.name
    server: "RegistryServer | None" = None

    def __init__(self) -> None:
        self.store = Lazy(self._new_store)
        self.runner = Lazy(self._new_runner)
        self._lookup = Lazy(self._new_lookup)

    @staticmethod
    def declare() -> None:
        BrokerConfig.declare(LISTENER, on_load=registry_address)
        declare_topic_settings(*settings.OF_TOPICS, on_load=settings.force_decoding)
        CONFIG_POLICIES.append(settings.check_validation)
        OPTIONALLY_RESERVED_TOPICS[SCHEMAS_TOPIC] = settings.schemas_topic_rules

    @staticmethod
    def listen_addresses(config: BrokerConfig) -> Mapping[str, Address]:
        return {LISTENER.name: address} if (address := registry_address(config)) else {}

    def bind(
        self,
        config: BrokerConfig,
        server: "SocketServer",
        listeners: Mapping[str, "ListenerSecurity"],
    ) -> None:
        if address := registry_address(config):
            self.server = _new_server(address, config, server, listeners)

    def attach(self, core: CoreParts) -> None:
        self._core = core
        core.replicas.add_batch_check(self._check_of)
        # Any broker may come to lead the topic, whether or not it serves the registry.
        core.router.add(Api.READ_SCHEMA_LOG, _read_handler)
        core.router.add(Api.CHANGE_SCHEMAS, self._change_handler)

    async def on_topics_changed(self, topics: list[TopicImage]) -> None:
        if self.server and SCHEMAS_TOPIC in self._core.image.topics:
            self.store().keep_replicated()
        if self.store.built:
            self.store.built.on_metadata_changed()

    def start(self) -> None:
        if self.server:
            self.server.start(self._core, self.store(), self.runner())

    async def start_late(
        self,
        address: Address,
        core: CoreParts,
        server: "SocketServer",
        listeners: Mapping[str, "ListenerSecurity"],
    ) -> "RegistryServer":
        """Serves the registry on a running broker, for the test kit."""
        self.server = _new_server(address, core.config, server, listeners)
        await self.on_topics_changed([])
        self.start()
        return self.server

    def add_http_routes(self, router: "HttpRouter") -> None:
        from kbroker.extensions.http.registry_openapi import OPERATIONS

        router.paths.append({_HTTP_PREFIX + "/{path}": OPERATIONS})
        resource = router.application.router.add_resource(_HTTP_PREFIX + "/{path:.*}")
        for method in *OPERATIONS, "head":
            resource.add_route(method, self._serve_over_http)

    async def _serve_over_http(self, request: "web.Request") -> "web.StreamResponse":
        if self.server:
            return await self.server.serve_under_prefix(request, _HTTP_PREFIX.count("/"))
        from kbroker.extensions.http.errors import HttpError

        raise HttpError(404, f"this broker serves no schema registry; set its {LISTENER.name}")

    def metrics(self, authorizer: object) -> Iterable[MetricFamily]:
        return self.store.built.metrics() if self.store.built else ()

    def close(self) -> None:
        if self.store.built:
            self.store.built.close()

    async def stop(self) -> None:
        if self.server:
            await self.server.stop()

    def _check_of(self, topic: str, config: TopicConfig) -> "BatchCheck | None":
        if not settings.is_validated(config):
            return None
        from kbroker.extensions.registry.validation import SchemaCheck

        return SchemaCheck(self._lookup(), topic, config)

    def _new_lookup(self) -> "SchemaLookup":
        from kbroker.extensions.registry.schema_lookup import SchemaLookup

        return SchemaLookup(self.store, self.runner, self._core.scheduler.clock)

    def schema_catalog(self, authorizer: "Authorizer") -> "SchemaCatalog | None":
        """The HTTP API's hook. It creates nothing on a broker that has no schemas."""
        if SCHEMAS_TOPIC not in self._core.image.topics:
            return None
        from kbroker.extensions.registry.access import SubjectAccess
        from kbroker.extensions.registry.local_catalog import LocalCatalog

        return LocalCatalog(self.store(), SubjectAccess(authorizer))

    def _new_store(self) -> "SchemaStore":
        from kbroker.extensions.registry.store import SchemaStore
        from kbroker.extensions.registry.waiting_runner import WaitingRunner

        core = self._core
        parts = core.config, core.scheduler, core.controller, core.topics, core.replicas
        return SchemaStore(*parts, core.brokers(), WaitingRunner(self.runner()))

    def _new_runner(self) -> "SchemaRunner":
        from kbroker.schemas.workers import WorkerPoolRunner

        return WorkerPoolRunner(self._core.replicas.threads)

    def _change_handler(self) -> "ApiHandler[Any, Any]":
        from kbroker.extensions.registry.peer_apis import change_handler

        return change_handler(self.store().writer)


def _new_server(
    address: Address,
    config: BrokerConfig,
    server: "SocketServer",
    listeners: Mapping[str, "ListenerSecurity"],
) -> "RegistryServer":
    for name in LIBRARIES:
        if not find_spec(name):
            raise StartupError(f"the schema registry needs {name}: pip install 'kbroker[registry]'")
    from kbroker.extensions.registry.server import RegistryServer

    return RegistryServer(address, config, server, listeners)


def _read_handler() -> "ApiHandler[Any, Any]":
    from kbroker.extensions.registry.peer_apis import READ_HANDLER

    return READ_HANDLER


EXTENSION = RegistryExtension
