"""Wires HTTP into a broker. Without `http.listener`, it only serves ActFor for other brokers."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from kbroker.config.broker import BrokerConfig
from kbroker.config.listeners import Address
from kbroker.errors import StartupError
from kbroker.extensions.http.settings import (
    ALLOWED_HOSTS,
    LISTENER,
    REGISTRY_CLIENT_FILE,
    REGISTRY_URL,
    http_address,
)
from kbroker.hooks import CoreParts, Extension
from kbroker.protocol.apis import Api

if TYPE_CHECKING:
    from kbroker.api.handler import ApiHandler
    from kbroker.extensions.http.server import HttpServer
    from kbroker.network.server import SocketServer
    from kbroker.security.listeners import ListenerSecurity


class HttpExtension(Extension):
    listener_setting = LISTENER.name
    server: "HttpServer | None" = None

    @staticmethod
    def declare() -> None:
        settings = LISTENER, ALLOWED_HOSTS, REGISTRY_URL, REGISTRY_CLIENT_FILE
        BrokerConfig.declare(*settings, before="audit.log.file", on_load=http_address)

    @staticmethod
    def listen_addresses(config: BrokerConfig) -> Mapping[str, Address]:
        return {LISTENER.name: address} if (address := http_address(config)) else {}

    def bind(
        self,
        config: BrokerConfig,
        server: "SocketServer",
        listeners: Mapping[str, "ListenerSecurity"],
    ) -> None:
        if (address := http_address(config)) is None:
            return
        with _web_extra():
            from kbroker.extensions.http.server import HttpServer
        self.server = HttpServer(address, config, server, listeners)
        self.exports_metrics = True

    def attach(self, core: CoreParts) -> None:
        core.router.add(Api.ACT_FOR, _act_for_handler)
        if self.server:
            with _web_extra():  # Another extension's routes may import more of it.
                self.server.add_routes(core)

    def start(self) -> None:
        if self.server:
            self.server.start()

    async def start_late(
        self,
        address: Address,
        core: CoreParts,
        server: "SocketServer",
        listeners: Mapping[str, "ListenerSecurity"],
    ) -> "HttpServer":
        """Serves HTTP on a running broker that measures its requests, for the test kit."""
        with _web_extra():
            from kbroker.extensions.http.server import HttpServer

            self.server = HttpServer(address, core.config, server, listeners)
            self.server.add_routes(core)
        for extension in core.extensions:  # As at a start, where this follows the routes.
            await extension.on_topics_changed([])
        self.server.start()
        return self.server

    async def stop(self) -> None:
        if self.server:
            await self.server.stop()


@contextmanager
def _web_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise StartupError(f"--http needs {error.name}: pip install 'kbroker[web]'") from None


def _act_for_handler() -> "ApiHandler[Any, Any]":
    from kbroker.extensions.http.act_for import HANDLER

    return HANDLER


EXTENSION = HttpExtension
