"""The parts of this package, each built when it is first needed so that start-up stays short."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from socket import socket
from typing import TYPE_CHECKING

from kbroker.config.broker import BrokerConfig
from kbroker.config.topic import DELAY_TARGET
from kbroker.controller.image import CHANNELS_TOPIC, MetadataImage, TopicImage
from kbroker.controller.topic_manager import TopicManager
from kbroker.group_coordinator.coordinator import GroupCoordinator
from kbroker.log.retention import RetentionHolds
from kbroker.replication.partition import Partition
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.system.scheduler import Scheduler
from kbroker.transactions.marker_writer import AskPeer

if TYPE_CHECKING:
    from kbroker.extensions.channels.manager import ChannelManager
    from kbroker.extensions.delays.manager import DelayManager
    from kbroker.rpc.internal_client import InternalClient
    from kbroker.share.share_partition_manager import SharePartitionManager


@dataclass
class Delivery:
    config: BrokerConfig
    scheduler: Scheduler
    image: MetadataImage
    topics: TopicManager
    replicas: ReplicaManager
    groups: GroupCoordinator
    connect_own: Callable[[], socket]
    ask_peer: AskPeer | None
    _closers: list[Callable[[], None]] = field(default_factory=list)

    @cached_property
    def brokers(self) -> "InternalClient":
        from kbroker.rpc.internal_client import InternalClient

        brokers = InternalClient(
            self.config.node_id, self.image, self.topics, self.connect_own, self.ask_peer
        )
        self._closers.append(brokers.close)
        return brokers

    @cached_property
    def queues(self) -> "SharePartitionManager":
        from kbroker.share.share_partition_manager import SharePartitionManager

        queues = SharePartitionManager(
            self.config, self.scheduler, self.image, self.topics, self.groups, self.brokers
        )
        self._closers.append(queues.close)
        return queues

    @cached_property
    def delays(self) -> "DelayManager":
        from kbroker.extensions.delays.manager import DelayManager

        self._closers.append((delays := DelayManager(self)).close)
        return delays

    @cached_property
    def channels(self) -> "ChannelManager":
        from kbroker.extensions.channels.manager import ChannelManager

        self._closers.append((channels := ChannelManager(self)).close)
        return channels

    def follow(self, topics: Iterable[TopicImage]) -> None:
        """Call once the broker serves, and then with the topics that change."""
        if "delays" in vars(self) or any(DELAY_TARGET in topic.configs for topic in topics):
            self.delays.follow(topics)
        if "channels" in vars(self) or CHANNELS_TOPIC in self.image.topics:
            self.channels.follow()

    async def on_topics_changed(self, topics: list[TopicImage]) -> None:
        self.follow(topics)

    async def holds_on(self, partition: Partition) -> RetentionHolds:
        config, acked_below = partition.log.config, 0
        if config.acked_groups:
            from kbroker.extensions.acked_retention import passed_by_all

            acked_below = await passed_by_all(self.brokers, partition)
        if partition.topic == CHANNELS_TOPIC:
            return RetentionHolds(acked_below, self.channels.needed_from(partition))
        if partition.log.config.delay_target:
            return RetentionHolds(acked_below, self.delays.needed_from(partition))
        return RetentionHolds(acked_below)

    def close(self) -> None:
        while self._closers:
            self._closers.pop()()
