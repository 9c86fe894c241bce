"""Wires delay topics into a broker. A broker that has none loads nothing more of this package."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from kbroker.client.delay_topics import DELAY_PREFIX
from kbroker.config.broker import BrokerConfig, declare_topic_settings
from kbroker.controller.image import TopicImage
from kbroker.controller.topic_policies import CONFIG_ACLS, CONFIG_POLICIES
from kbroker.extensions.delays import settings
from kbroker.extensions.delays.settings import TARGET
from kbroker.hooks import CoreParts, Extension
from kbroker.log.retention import RetentionHolds
from kbroker.observe.metrics import MetricFamily
from kbroker.protocol.apis import Api
from kbroker.protocol.resources import ResourceType
from kbroker.replication.partition import Partition
from kbroker.security.authorizer import Authorizer
from kbroker.system.lazy import Lazy

if TYPE_CHECKING:
    from kbroker.api.handler import ApiHandler
    from kbroker.extensions.delays.manager import DelayManager


class DelaysExtension(Extension):
    def __init__(self) -> None:
        self._manager = Lazy(self._new_manager)

    @staticmethod
    def declare() -> None:
        BrokerConfig.declare(settings.MAX_WAITING_RECORDS)
        declare_topic_settings(TARGET, settings.PARTITIONER, on_load=settings.force_checks)
        CONFIG_POLICIES.append(settings.check_target)
        CONFIG_ACLS[TARGET.name] = settings.check_target_acls

    def attach(self, core: CoreParts) -> None:
        self._core = core
        core.replicas.add_batch_check(lambda _, config: self._manager() if config[TARGET] else None)
        core.replicas.retention_hooks.append(self._retention_holds)
        # Without its group's offsets, a topic's records would all be delivered again. The offsets
        # are also kept while the topic's delays are turned off.
        core.groups.reserved.add(DELAY_PREFIX, self._has_target)
        core.router.add(Api.DESCRIBE_QUEUES, self._describe_queues_handler)

    async def on_topics_changed(self, topics: list[TopicImage]) -> None:
        if self._manager.built or any(TARGET.name in topic.configs for topic in topics):
            self._manager().on_topics_changed(topics)

    def metrics(self, authorizer: Authorizer) -> Iterable[MetricFamily | None]:
        from kbroker.extensions.delays.status import metrics

        return metrics(self._manager(), authorizer, self._core.scheduler.clock)

    def close(self) -> None:
        if self._manager.built:
            self._manager.built.close()

    def _has_target(self, topic: str) -> bool:
        return bool(self._core.image.configs_of(ResourceType.TOPIC, topic).get(TARGET.name))

    async def _retention_holds(self, partition: Partition) -> RetentionHolds:
        if not partition.log.config[TARGET]:
            return RetentionHolds()
        return RetentionHolds(needed_from=self._manager().needed_from(partition))

    def _new_manager(self) -> "DelayManager":
        from kbroker.extensions.delays.manager import DelayManager

        core = self._core
        return DelayManager(core.config, core.scheduler, core.image, core.replicas, core.brokers())

    def _describe_queues_handler(self) -> "ApiHandler[Any, Any]":
        from kbroker.extensions.delays.status import describe_queues_handler

        return describe_queues_handler(self._manager())


EXTENSION = DelaysExtension
