"""Wires channels into a broker. They load once their topic exists or HTTP is served."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from kbroker.config.broker import BrokerConfig
from kbroker.controller.image import TopicImage
from kbroker.controller.topic_policies import CONFIG_POLICIES, RESERVED_TOPICS
from kbroker.extensions.channels import settings
from kbroker.extensions.channels.settings import CHANNELS_TOPIC
from kbroker.hooks import CoreParts, Extension
from kbroker.log.retention import RetentionHolds
from kbroker.observe.metrics import MetricFamily
from kbroker.replication.partition import Partition
from kbroker.system.lazy import Lazy

if TYPE_CHECKING:
    from kbroker.extensions.channels.http.api import ChannelHttpApi
    from kbroker.extensions.channels.manager import ChannelManager
    from kbroker.extensions.http.router import HttpRouter


class ChannelsExtension(Extension):
    def __init__(self) -> None:
        self.manager = Lazy(self._new_manager)
        self._http: ChannelHttpApi | None = None

    @staticmethod
    def declare() -> None:
        BrokerConfig.declare(*settings.ALL, on_load=settings.check_broker)
        RESERVED_TOPICS[CHANNELS_TOPIC] = settings.RESERVED_TOPIC
        CONFIG_POLICIES.append(settings.check_topic)

    def attach(self, core: CoreParts) -> None:
        self._core = core
        core.replicas.retention_hooks.append(self._retention_holds)

    def add_http_routes(self, router: "HttpRouter") -> None:
        from kbroker.extensions.channels.http.api import ChannelHttpApi

        self._http = ChannelHttpApi(self._core.config, self._core.scheduler, self.manager(), router)

    async def on_topics_changed(self, topics: list[TopicImage]) -> None:
        image = self._core.image
        if self.manager.built or CHANNELS_TOPIC in image.topics:
            self.manager().on_metadata_changed()
        if self._http:
            self._http.check_acls(image.security.acls.version)

    def metrics(self, authorizer: object) -> Iterator[MetricFamily]:
        return self._http.metrics() if self._http else iter(())

    def close(self) -> None:
        if self.manager.built:
            self.manager.built.close()

    async def _retention_holds(self, partition: Partition) -> RetentionHolds:
        if partition.topic != CHANNELS_TOPIC:
            return RetentionHolds()
        return RetentionHolds(needed_from=self.manager().needed_from(partition))

    def _new_manager(self) -> "ChannelManager":
        from kbroker.extensions.channels.manager import ChannelManager

        core = self._core
        return ChannelManager(
            core.config, core.scheduler, core.image, core.topics, core.replicas, core.brokers()
        )


EXTENSION = ChannelsExtension
