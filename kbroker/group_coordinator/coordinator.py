"""What the APIs ask of groups, across all shards."""

from collections.abc import Awaitable, Callable
from inspect import isawaitable
from typing import TypeVar, cast

from kbroker.config.broker import BrokerConfig
from kbroker.controller.group_configs import GroupConfigs
from kbroker.controller.image import OFFSETS_TOPIC, MetadataImage, TopicImage
from kbroker.group_coordinator.consumer.group import ConsumerGroup, Found
from kbroker.group_coordinator.consumer.topic_patterns import TopicPatterns
from kbroker.group_coordinator.deletion import expire_groups
from kbroker.group_coordinator.reserved import ReservedGroups
from kbroker.group_coordinator.shard import GroupCoordinatorShard
from kbroker.patterns.matcher import RegexMatcher
from kbroker.protocol.errors import ApiError, Error
from kbroker.replication.coordinator_runtime import CoordinatorRuntime
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.system.bulk import chunks
from kbroker.system.scheduler import Pacer, Scheduler

T = TypeVar("T")


class GroupCoordinator:
    def __init__(
        self,
        image: MetadataImage,
        replicas: ReplicaManager,
        matcher: RegexMatcher,
        config: BrokerConfig,
        scheduler: Scheduler,
    ) -> None:
        self.configs = GroupConfigs(image, config)
        self.reserved = ReservedGroups()
        self.shards = CoordinatorRuntime(
            OFFSETS_TOPIC,
            replicas,
            lambda each: GroupCoordinatorShard(
                each, image, config, scheduler, self.configs, self.reserved, self._count_groups
            ),
        )
        self._image = image
        self._patterns = TopicPatterns(image, matcher)
        self._config = config
        self._scheduler = scheduler

    def shard_of(self, group_id: str) -> GroupCoordinatorShard:
        return self.shards.of(group_id)

    def shard_of_named(self, group_id: str) -> GroupCoordinatorShard:
        """For membership. Offsets may be kept under the empty id, but no one can join it."""
        if not group_id:
            raise ApiError(Error.INVALID_GROUP_ID)
        return self.shards.of(group_id)

    def with_matches(
        self,
        group_id: str,
        new_pattern: str | None,
        may_see: Callable[[str], bool],
        apply: Callable[[Found], T | Awaitable[T]],
    ) -> T | Awaitable[T]:
        """Calls `apply` once the group's patterns, and the new one, are matched against today's
        topics. That is at once, unless a pattern is new or topics came or went."""
        group = self.shards.of(group_id).groups.get(group_id)
        consumer_group = group if isinstance(group, ConsumerGroup) else None
        stale = self._patterns.stale(consumer_group, new_pattern)
        if not stale:
            return apply({})

        async def match_then_apply() -> T:
            seen, pacer = {}, Pacer()
            for pattern, matches in (await self._patterns.find(stale, consumer_group)).items():
                names: set[str] = set()
                for chunk in chunks(list(matches.names)):
                    names.update(filter(may_see, chunk))
                    await pacer.breathe()
                seen[pattern] = matches._replace(names=frozenset(names))
            outcome = apply(seen)
            return cast(T, await outcome if isawaitable(outcome) else outcome)

        return match_then_apply()

    async def start(self) -> None:
        await self.shards.start()
        self._scheduler.every(self._config.offsets_check_interval_ms, self._expire)

    async def on_topics_changed(self, topics: list[TopicImage]) -> None:
        if not all(map(self._image.has_topic, topics)):
            pacer = Pacer()
            for shard in self.shards.all_led:
                await shard.run(shard.drop_offsets_of_deleted_topics(), pacer)

    def _count_groups(self) -> int:
        return sum(len(shard.groups) + len(shard.share_groups) for shard in self.shards.serving)

    async def _expire(self) -> None:
        pacer = Pacer()
        for shard in self.shards.serving:
            await shard.run(expire_groups(shard), pacer)
