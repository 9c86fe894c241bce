"""Finds the handler for a request's API key and version."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from kbroker.api.handler import ApiHandler
from kbroker.api.route import Route
from kbroker.api.table import OWN, SERVED
from kbroker.network.replies import CloseConnectionError
from kbroker.protocol.apis import Api

HandlerLoader = Callable[[], ApiHandler[Any, Any]]


class ApiVersionsTooNewError(Exception):
    """A newer client learns our versions from the reply to such a request (KIP-511)."""


class ApiRouter:
    """The APIs of one broker. A handler is loaded on first use, which keeps start-up short."""

    def __init__(self) -> None:
        self.apis: dict[int, Api] = {}
        self._loaders: dict[Api, HandlerLoader] = {}
        self._routes: dict[tuple[int, int], Route] = {}
        for api in SERVED + OWN:
            self.add(api, partial(core_handler, api))

    def add(self, api: Api, load: HandlerLoader) -> None:
        """The hook by which an extension adds an API, before the broker serves. `load` is called
        once for each version that clients use."""
        self.apis[api.key], self._loaders[api] = api, load

    def route_for(self, key: int, version: int) -> Route:
        if route := self._routes.get((key, version)):
            return route
        if (api := self.apis.get(key)) is None:
            raise CloseConnectionError(f"API key {key} is not served")
        if version not in api.versions:
            if api is Api.API_VERSIONS:
                raise ApiVersionsTooNewError
            raise CloseConnectionError(f"{api.title} v{version} is not served")
        route = self._routes[key, version] = Route(api, version, self._loaders[api]())
        return route


def core_handler(api: Api) -> ApiHandler[Any, Any]:
    module = import_module(f"kbroker.api.handlers.{api.name.lower()}")
    handler: ApiHandler[Any, Any] = module.HANDLER
    return handler
