"""Runs this node's channel reader, writer, presence and checkpointer while the topic exists."""

import asyncio
from dataclasses import dataclass

from kbroker.config.broker import BrokerConfig
from kbroker.controller.image import MetadataImage
from kbroker.controller.topic_manager import TopicManager
from kbroker.controller.topic_rules import TopicSpec
from kbroker.extensions.channels.checkpointer import ChannelCheckpointer
from kbroker.extensions.channels.partition_client import ChannelPartitionClient
from kbroker.extensions.channels.presence import Presence
from kbroker.extensions.channels.reader import ChannelListener, ChannelReader
from kbroker.extensions.channels.settings import CHANNELS_TOPIC
from kbroker.extensions.channels.writer import ChannelsUnavailableError, ChannelWriter
from kbroker.protocol.errors import ApiError
from kbroker.replication.partition import Partition
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.rpc.internal_client import InternalClient
from kbroker.system.scheduler import Scheduler


@dataclass
class ChannelService:
    """The components for one topic id. A re-created topic gets new ones."""

    topic_id: bytes
    writer: ChannelWriter
    reader: ChannelReader
    presence: Presence
    checkpointer: ChannelCheckpointer

    def review(self) -> None:
        self.presence.review()
        self.checkpointer.review()


@dataclass(eq=False)
class ChannelManager:
    _config: BrokerConfig
    _scheduler: Scheduler
    _image: MetadataImage
    _topics: TopicManager
    _replicas: ReplicaManager
    _brokers: InternalClient

    def __post_init__(self) -> None:
        self.service: ChannelService | None = None
        self._listener: ChannelListener | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._is_closed = False

    def serve(self, listener: ChannelListener) -> None:
        self._listener = listener
        if self.service:
            self.service.reader.listeners.append(listener)

    async def open(self) -> ChannelService:
        """Creates the topic at first use. Raises `ClientError`."""
        if self.service is None:
            try:
                await self._topics.ensure([TopicSpec(CHANNELS_TOPIC)])
            except ApiError as error:
                raise ChannelsUnavailableError(f"cannot create {CHANNELS_TOPIC}: {error}") from None
            self.on_metadata_changed()
        if self.service is None:
            raise ChannelsUnavailableError(f"{CHANNELS_TOPIC} is not there yet; try again")
        return self.service

    def on_metadata_changed(self) -> None:
        topic = None if self._is_closed else self._image.topics.get(CHANNELS_TOPIC)
        if self.service and not (topic and topic.id == self.service.topic_id):
            self.service.reader.drop_state()
            self.service = None
            while self._tasks:
                self._tasks.pop().cancel()
        if topic and not self.service:
            self._start_service(topic.id)
        if self.service:
            for partition in self._replicas.of_topic(self.service.topic_id):
                # A purge or a new leader may call for a checkpoint.
                partition.watchers[self.service.checkpointer.review] = None
            self.service.review()

    def needed_from(self, partition: Partition) -> int:
        return self.service.checkpointer.needed_from(partition) if self.service else 0

    def close(self) -> None:
        self._is_closed = True
        self.on_metadata_changed()

    def _start_service(self, topic_id: bytes) -> None:
        config, scheduler = self._config, self._scheduler
        image, replicas = self._image, self._replicas
        source = ChannelPartitionClient(topic_id, image, replicas, self._brokers, scheduler.clock)
        writer = ChannelWriter(source, scheduler.clock)
        reader = ChannelReader(source, writer, [self._listener] if self._listener else [])
        presence = Presence(config.node_id, image, reader, writer)
        checkpointer = ChannelCheckpointer(
            topic_id, config, scheduler, image, replicas, reader, writer
        )
        self.service = ChannelService(topic_id, writer, reader, presence, checkpointer)
        reader.listeners.append(presence)
        reader.on_progress = self.service.review
        self._tasks = [scheduler.spawn(p.run()) for p in (writer, reader, presence, checkpointer)]
