"""The channels as this node serves them, for as long as their topic exists."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from kbroker.controller.image import CHANNELS_TOPIC
from kbroker.controller.topic_rules import TopicSpec
from kbroker.extensions.channels.checkpointer import ChannelCheckpointer
from kbroker.extensions.channels.partition_client import ChannelPartitionClient
from kbroker.extensions.channels.presence import Presence
from kbroker.extensions.channels.reader import ChannelListener, ChannelReader
from kbroker.extensions.channels.writer import ChannelsUnavailableError, ChannelWriter
from kbroker.extensions.parts import Delivery
from kbroker.protocol.errors import ApiError
from kbroker.replication.partition import Partition


class ChannelService:
    """For one topic. Another of the same name gets its own."""

    def __init__(self, parts: Delivery, topic_id: bytes, audience: ChannelListener | None) -> None:
        self.topic_id = topic_id
        source, self.audiences = (
            ChannelPartitionClient(parts, topic_id),
            [audience] if audience else [],
        )
        self.writer = ChannelWriter(parts, source)
        self.reader = ChannelReader(source, self.writer, self.audiences)
        self.presence = Presence(parts, self.reader, self.writer)
        self.checkpointer = ChannelCheckpointer(parts, topic_id, self.reader, self.writer)
        self.audiences.append(self.presence)
        self.reader.on_progress = self.review

    def work(self) -> list[Coroutine[Any, Any, None]]:
        return [each.run() for each in (self.writer, self.reader, self.presence, self.checkpointer)]

    def review(self) -> None:
        self.presence.review()
        self.checkpointer.review()


class ChannelManager:
    def __init__(self, parts: Delivery) -> None:
        self.service: ChannelService | None = None
        self._parts = parts
        self._audience: ChannelListener | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._is_closed = False

    def serve(self, audience: ChannelListener) -> None:
        self._audience = audience
        if self.service:
            self.service.audiences.append(audience)

    async def open(self) -> ChannelService:
        """Creates the topic at first use. Raises `ClientError`."""
        if self.service is None:
            try:
                await self._parts.topics.ensure([TopicSpec(CHANNELS_TOPIC)])
            except ApiError as refusal:
                raise ChannelsUnavailableError(
                    f"cannot create {CHANNELS_TOPIC}: {refusal}"
                ) from None
            self.follow()
        if self.service is None:
            raise ChannelsUnavailableError(f"{CHANNELS_TOPIC} is not there yet; try again")
        return self.service

    def follow(self) -> None:
        """Call when the cluster's metadata has changed."""
        parts = self._parts
        topic = None if self._is_closed else parts.image.topics.get(CHANNELS_TOPIC)
        if self.service and not (topic and topic.id == self.service.topic_id):
            self.service.reader.withdraw()
            self.service = None
            while self._tasks:
                self._tasks.pop().cancel()
        if topic and not self.service:
            self.service = ChannelService(parts, topic.id, self._audience)
            self._tasks = list(map(parts.scheduler.spawn, self.service.work()))
        if self.service:
            for partition in parts.replicas.of_topic(self.service.topic_id):
                partition.watchers.add(
                    self.service.checkpointer.review
                )  # For a purge, or a new leader.
            self.service.review()

    def needed_from(self, partition: Partition) -> int:
        return self.service.checkpointer.needed_from(partition) if self.service else 0

    def close(self) -> None:
        self._is_closed = True
        self.follow()
