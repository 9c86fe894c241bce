"""Wires the schema registry into a broker. Until it is used, no more of this package is loaded."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from kbroker.config.broker import BrokerConfig
from kbroker.config.listeners import Address
from kbroker.controller.image import TopicImage
from kbroker.extensions.registry.settings import LISTENER, SCHEMAS_TOPIC, registry_address
from kbroker.hooks import CoreParts, Extension
from kbroker.observe.metrics import MetricFamily
from kbroker.protocol.apis import Api
from kbroker.system.lazy import Lazy

if TYPE_CHECKING:
    from kbroker.api.handler import ApiHandler
    from kbroker.extensions.registry.store import SchemaStore
    from kbroker.schemas.workers import SchemaRunner


class RegistryExtension(Extension):
    def __init__(self) -> None:
        self.store = Lazy(self._new_store)
        self.runner = Lazy(self._new_runner)

    @staticmethod
    def declare() -> None:
        BrokerConfig.declare(LISTENER, on_load=registry_address)

    @staticmethod
    def listen_addresses(config: BrokerConfig) -> Mapping[str, Address]:
        return {LISTENER.name: address} if (address := registry_address(config)) else {}

    def attach(self, core: CoreParts) -> None:
        self._core = core
        # Any broker may come to lead the topic, whether or not it serves the registry.
        core.router.add(Api.READ_SCHEMA_LOG, _read_handler)
        core.router.add(Api.CHANGE_SCHEMAS, self._change_handler)

    async def on_topics_changed(self, topics: list[TopicImage]) -> None:
        if self._core.config[LISTENER] and SCHEMAS_TOPIC in self._core.image.topics:
            self.store().keep_replicated()
        if self.store.built:
            self.store.built.on_metadata_changed()

    def metrics(self, authorizer: object) -> Iterable[MetricFamily]:
        return self.store.built.metrics() if self.store.built else ()

    def close(self) -> None:
        if self.store.built:
            self.store.built.close()

    def _new_store(self) -> "SchemaStore":
        from kbroker.extensions.registry.store import SchemaStore

        core = self._core
        parts = core.config, core.scheduler, core.controller, core.topics, core.replicas
        return SchemaStore(*parts, core.brokers(), self.runner())

    def _new_runner(self) -> "SchemaRunner":
        from kbroker.schemas.workers import ChildProcessRunner

        return ChildProcessRunner(self._core.replicas.threads)

    def _change_handler(self) -> "ApiHandler[Any, Any]":
        from kbroker.extensions.registry.peer_apis import change_handler

        return change_handler(self.store().writer)


def _read_handler() -> "ApiHandler[Any, Any]":
    from kbroker.extensions.registry.peer_apis import READ_HANDLER

    return READ_HANDLER


EXTENSION = RegistryExtension
