"""Wires search into a broker: the key indexer, the FindRecords API and its HTTP route."""

from typing import TYPE_CHECKING, Any

from kbroker.config.broker import declare_topic_settings
from kbroker.controller.image import TopicImage
from kbroker.extensions.search.settings import KEY_INDEX
from kbroker.hooks import CoreParts, Extension
from kbroker.protocol.apis import Api
from kbroker.system.lazy import Lazy
from kbroker.system.scheduler import Pacer

if TYPE_CHECKING:
    from kbroker.api.handler import ApiHandler
    from kbroker.extensions.http.router import HttpRouter
    from kbroker.extensions.search.key_indexer import KeyIndexer


class SearchExtension(Extension):
    @staticmethod
    def declare() -> None:
        declare_topic_settings(KEY_INDEX)

    def attach(self, core: CoreParts) -> None:
        self._replicas, self._scheduler = core.replicas, core.scheduler
        self._indexer = Lazy(self._new_indexer)
        core.router.add(Api.FIND_RECORDS, self._find_records_handler)

    async def on_topics_changed(self, topics: list[TopicImage]) -> None:
        pacer = Pacer()
        for topic in topics:
            for partition in self._replicas.of_topic(topic.id):
                await pacer.breathe()
                if partition.is_hosted and partition.log.config[KEY_INDEX]:
                    self._indexer().watch(partition)

    def add_http_routes(self, router: "HttpRouter") -> None:
        from kbroker.extensions.search import http_routes

        router.add(http_routes.ROUTES, http_routes.PATHS)

    def _new_indexer(self) -> "KeyIndexer":
        from kbroker.extensions.search.key_indexer import KeyIndexer

        return KeyIndexer(self._replicas, self._scheduler)

    def _find_records_handler(self) -> "ApiHandler[Any, Any]":
        from kbroker.extensions.search.find_records import new_handler

        return new_handler(self._replicas, self._indexer())


EXTENSION = SearchExtension
