"""The group coordinator: it routes each request to the shard that holds the request's group."""

from collections.abc import Awaitable, Callable
from functools import partial
from inspect import isawaitable
from typing import TypeVar, cast

from kbroker.config.broker import BrokerConfig
from kbroker.controller.group_configs import GroupConfigs
from kbroker.controller.image import OFFSETS_TOPIC, MetadataImage, TopicImage
from kbroker.group_coordinator.consumer.group import ConsumerGroup
from kbroker.group_coordinator.consumer.heartbeat import JOINING, heartbeat, known_member
from kbroker.group_coordinator.consumer.topic_patterns import TopicFilter, TopicPatterns
from kbroker.group_coordinator.deletion import expire_groups
from kbroker.group_coordinator.group import ClientInfo, Group, JoinCall, JoinResult, ResolvedRegexes
from kbroker.group_coordinator.reserved import ReservedGroups
from kbroker.group_coordinator.shard import GroupCoordinatorShard
from kbroker.patterns.matcher import RegexMatcher
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.consumer_group_heartbeat import (
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
)
from kbroker.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from kbroker.replication.coordinator_runtime import CoordinatorRuntime
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.system.scheduler import Pacer, Scheduler
from kbroker.system.steps import paced

T = TypeVar("T")
U = TypeVar("U")
_HeartbeatResult = ConsumerGroupHeartbeatResponse | Awaitable[ConsumerGroupHeartbeatResponse]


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
        self.matcher = matcher
        self._image = image
        self._patterns = TopicPatterns(image, matcher)
        self._config = config
        self._scheduler = scheduler

    def shard_of(self, group_id: str) -> GroupCoordinatorShard:
        return self.shards.of(group_id)

    def shard_of_named(self, group_id: str) -> GroupCoordinatorShard:
        """For membership requests. The empty group id may have offsets, but never members."""
        if not group_id:
            raise ApiError(Error.INVALID_GROUP_ID)
        return self.shards.of(group_id)

    def group_of_member(self, group_id: str) -> Group:
        return self.shard_of_named(group_id).group_of_member(group_id)

    def join_group(
        self, request: JoinGroupRequest, version: int, client: ClientInfo, may_see: TopicFilter
    ) -> JoinGroupResponse | Awaitable[JoinGroupResponse]:
        def join(resolved: ResolvedRegexes) -> JoinResult:
            shard = self.shard_of(request.group_id)
            group = shard.group_to_join(request.group_id, create=not request.member_id)
            return group.join(JoinCall(request, version, client, resolved))

        return self._with_resolved_regexes(request.group_id, None, may_see, join)

    def consumer_group_heartbeat(
        self, request: ConsumerGroupHeartbeatRequest, client: ClientInfo, may_see: TopicFilter
    ) -> _HeartbeatResult:
        group_id, is_joining = request.group_id, request.member_epoch == JOINING
        pattern = request.subscribed_topic_regex if request.member_epoch >= JOINING else None
        if pattern and not is_joining:  # The pattern of an unknown member is never run.
            known_member(self.shard_of(group_id).consumer_group(group_id), request)

        def apply(resolved: ResolvedRegexes) -> _HeartbeatResult:
            shard = self.shard_of(group_id)
            group = shard.consumer_group(group_id, create=is_joining)
            with group.using(resolved):
                return shard.log.reply(heartbeat(group, request, client))

        def join(resolved: ResolvedRegexes) -> _HeartbeatResult:
            shard = self.shard_of(group_id)
            if shard.is_large_classic_group(group_id):
                upgrade = partial(paced, shard.upgrade_in_steps(group_id))
                return _after(upgrade, lambda _: apply(resolved))
            return apply(resolved)

        return self._with_resolved_regexes(
            group_id, pattern, may_see, join if is_joining else apply
        )

    async def start(self) -> None:
        await self.shards.start()
        self._scheduler.every(self._config.offsets_check_interval_ms, self._expire)

    async def on_topics_changed(self, topics: list[TopicImage]) -> None:
        if not all(map(self._image.has_topic, topics)):
            pacer = Pacer()
            for shard in self.shards.all_led:
                await shard.run(shard.drop_offsets_of_deleted_topics(), pacer)

    def _with_resolved_regexes(
        self,
        group_id: str,
        new_pattern: str | None,
        may_see: TopicFilter,
        apply: Callable[[ResolvedRegexes], T | Awaitable[T]],
    ) -> T | Awaitable[T]:
        """Calls `apply` once the group's patterns, and the new one, are resolved against the
        current topics. That is at once, unless a pattern is new or the topics have changed."""
        group = self.shards.of(group_id).find(group_id, ConsumerGroup)
        if stale := self._patterns.stale(group, new_pattern):
            return _after(partial(self._patterns.resolve, stale, group, may_see), apply)
        return apply({})

    def _count_groups(self) -> int:
        return sum(len(shard.groups) for shard in self.shards.serving)

    async def _expire(self) -> None:
        pacer = Pacer()
        for shard in self.shards.serving:
            await shard.run(expire_groups(shard), pacer)


async def _after(first: Callable[[], Awaitable[U]], then: Callable[[U], T | Awaitable[T]]) -> T:
    outcome = then(await first())
    return cast(T, await outcome if isawaitable(outcome) else outcome)
