"""CreateTopics, CreatePartitions and DeleteTopics, as the controller commits them."""

import logging
from collections.abc import Sequence
from functools import partial

from kbroker.config.broker import BrokerConfig
from kbroker.controller.config_manager import log_settings
from kbroker.controller.controller import Controller
from kbroker.controller.deleted_topics import note_deletions
from kbroker.controller.image import OFFSETS_TOPIC, TRANSACTIONS_TOPIC, MetadataImage, TopicImage
from kbroker.controller.internal_topics import internal_factors, replicated_settings
from kbroker.controller.records import ConfigRecord, MetadataRecord, RemoveTopicRecord
from kbroker.controller.topic_rules import (
    PartitionIncrease,
    PartitionIncreasePlan,
    TopicPlan,
    TopicSpec,
    most_replicas,
    plan_partition_increase,
    plan_topic,
)
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.resources import ResourceType
from kbroker.system.ids import id_text
from kbroker.system.scheduler import Pacer
from kbroker.system.steps import Steps

logger = logging.getLogger(__name__)


class TopicManager:
    def __init__(self, controller: Controller, config: BrokerConfig) -> None:
        self._controller = controller
        self._config = config

    async def create(
        self, specs: Sequence[TopicSpec], *, validate_only: bool = False
    ) -> list[TopicPlan | ApiError]:
        """Returns one outcome per spec. The topic names must differ."""
        outcomes = await self._controller.commit_each(
            specs,
            partial(plan_topic, config=self._config),
            lambda plan: [] if validate_only else plan.records(),
        )
        pacer = Pacer()
        for plan in outcomes:
            await pacer.breathe()
            if isinstance(plan, TopicPlan) and not validate_only:
                logger.info("created topic %s with %d partitions", plan.name, len(plan.replicas))
                if plan.configs:
                    log_settings(ConfigRecord(ResourceType.TOPIC, plan.name, plan.configs))
        return outcomes

    async def create_partitions(
        self, increases: Sequence[PartitionIncrease], *, validate_only: bool
    ) -> list[PartitionIncreasePlan | ApiError]:
        """Returns one outcome per topic. The topic names must differ."""
        return await self._controller.commit_each(
            increases,
            partial(plan_partition_increase, config=self._config),
            lambda plan: [] if validate_only else plan.records,
        )

    async def ensure(self, specs: Sequence[TopicSpec]) -> None:
        """Creates the topics that do not exist yet, and raises the first other error."""
        for outcome in await self.create(specs):
            if isinstance(outcome, ApiError) and outcome.code != Error.TOPIC_ALREADY_EXISTS:
                raise outcome

    def default_spec(self, name: str) -> TopicSpec:
        """The spec of a topic that is created automatically."""
        config = self._config
        if name == OFFSETS_TOPIC:
            count, segment_bytes = config.offsets_partitions, config.offsets_segment_bytes
            configs = {"compression.type": "producer"}
        elif name == TRANSACTIONS_TOPIC:
            count, segment_bytes = config.transactions_partitions, config.transactions_segment_bytes
            configs = {"compression.type": "uncompressed"}
        else:
            return TopicSpec(name)
        configs |= {"cleanup.policy": "compact", "segment.bytes": str(segment_bytes)}
        factor = min(internal_factors(config)[name], most_replicas(self._controller.image))
        if factor > 1:
            configs |= replicated_settings(name, config)
        return TopicSpec(name, count, factor, configs)

    async def delete(self, topic_ids: Sequence[bytes], now_ms: int) -> None:
        """An id that names no topic is ignored."""
        deleted: list[TopicImage] = []
        expired_ms = now_ms - self._config.producer_expiration_ms

        def decide(image: MetadataImage) -> Steps[list[MetadataRecord]]:
            deleted.clear()
            records: list[MetadataRecord] = []
            for topic_id in dict.fromkeys(topic_ids):
                if topic := image.topics_by_id.get(topic_id):
                    deleted.append(topic)
                    records.append(RemoveTopicRecord(id_text(topic_id)))
                yield None
            return records + (yield from note_deletions(image, deleted, now_ms, expired_ms))

        await self._controller.commit(decide)
        pacer = Pacer()
        for topic in deleted:
            logger.info("deleted topic %s", topic.name)
            await pacer.breathe()
