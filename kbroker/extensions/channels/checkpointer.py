"""Writes what the channels topic's leader owes all nodes: the settings, checkpoints, and a leave
event for each member whose node is gone."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from itertools import islice

from kbroker.config.broker import BrokerConfig
from kbroker.controller.image import MetadataImage
from kbroker.extensions.channels.checkpoints import snapshot
from kbroker.extensions.channels.events import CheckpointPart, Left, LogDiverged, SettingsChanged
from kbroker.extensions.channels.presence import MAX_EVENTS_AT_ONCE
from kbroker.extensions.channels.reader import ChannelReader
from kbroker.extensions.channels.settings import (
    HISTORY_BYTES,
    HISTORY_MS,
    HISTORY_SIZE,
    MAX_CHANNELS,
)
from kbroker.extensions.channels.state import ChannelState
from kbroker.extensions.channels.writer import ChannelWriter
from kbroker.log.retention import retained_from
from kbroker.replication.partition import Partition
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.rpc.errors import ClientError
from kbroker.system import seams
from kbroker.system.scheduler import Scheduler
from kbroker.system.steps import unpaced

logger = logging.getLogger(__name__)

# A start reads a checkpoint and what follows it. This keeps both of a similar size.
MIN_BYTES_BETWEEN_CHECKPOINTS = 16 * 1024 * 1024
_RETRY_S, _LONG_RETRY_MS = 0.5, 60_000


class ChannelCheckpointer:
    def __init__(
        self,
        topic_id: bytes,
        config: BrokerConfig,
        scheduler: Scheduler,
        image: MetadataImage,
        replicas: ReplicaManager,
        reader: ChannelReader,
        writer: ChannelWriter,
    ) -> None:
        self._topic_id, self._reader, self._writer = topic_id, reader, writer
        self._scheduler, self._image, self._replicas = scheduler, image, replicas
        self._settings = SettingsChanged(
            config[HISTORY_SIZE], config[HISTORY_MS], config[HISTORY_BYTES], config[MAX_CHANNELS]
        )
        self._woken = asyncio.Event()
        self._may_checkpoint = True
        self._checkpointed_bytes = -1  # The reader's byte count at the last checkpoint.
        self._holds_retention_back = self._had_history = False

    def review(self) -> None:
        if self.next_task():
            self._woken.set()

    def needed_from(self, partition: Partition) -> int:
        """The offset that retention must keep. If retention could delete more, a new checkpoint
        allows that at its next run."""
        reader, now_ms = self._reader, self._scheduler.clock.now_ms()
        if reader.state is None:
            return 0
        if reader.read_bytes != self._checkpointed_bytes or self._had_history:
            try:
                wanted = unpaced(retained_from(partition.log, partition.last_stable_offset, now_ms))
            except OSError:
                return 0
            self._holds_retention_back = wanted > reader.checkpoint_base
            self.review()
        return reader.checkpoint_base

    async def run(self) -> None:
        while True:
            await self._woken.wait()
            self._woken.clear()
            while (task := self.next_task()) and self._reader.state:
                try:
                    await task(self._reader.state)
                except ClientError as error:
                    if not error.is_retriable:
                        logger.warning("cannot keep the channels' topic: %s", error)
                        self._may_checkpoint = False  # Each attempt could write many megabytes.
                        self._scheduler.call_later(_LONG_RETRY_MS, self._allow_checkpoints)
                    await asyncio.sleep(_RETRY_S)

    def _allow_checkpoints(self) -> None:
        self._may_checkpoint = True
        self.review()

    def next_task(self) -> Callable[[ChannelState], Awaitable[None]] | None:
        reader, partitions = self._reader, self._replicas.of_topic(self._topic_id)
        if (state := reader.state) is None or not partitions:
            return None
        if reader.must_record_divergence:  # Any node does it: the leader cannot know.
            return self._record_divergence
        if partitions[0].error:
            return None
        if state.settings != self._settings:
            return self._write_settings
        if state.members_on.keys() - self._image.live:
            return self._remove_orphaned_members
        since_bytes = reader.read_bytes - self._checkpointed_bytes
        size_bytes = state.history_bytes + 100 * (
            len(state.with_history) + len(state.without_history)
        )
        if self._may_checkpoint and (
            self._holds_retention_back
            or reader.checkpoint_base < partitions[0].log.start_offset
            or since_bytes > max(MIN_BYTES_BETWEEN_CHECKPOINTS, size_bytes)
        ):
            return self._checkpoint
        return None

    async def _record_divergence(self, _: ChannelState) -> None:
        await self._writer.write(LogDiverged())

    async def _write_settings(self, _: ChannelState) -> None:
        await self._writer.write(self._settings)

    async def _remove_orphaned_members(self, state: ChannelState) -> None:
        orphans = state.members_on[min(state.members_on.keys() - self._image.live)]
        await self._writer.write(*(Left(*key) for key in islice(orphans, MAX_EVENTS_AT_ONCE)))

    async def _checkpoint(self, state: ChannelState) -> None:
        reader = self._reader
        await self._write_settings(state)  # Its timestamp expires the old histories.
        base, read_bytes, has_history = reader.offset, reader.read_bytes, bool(state.with_history)
        for event in snapshot(state, base, seams.random_bytes(8).hex()):
            if reader.state is not state and not isinstance(event, CheckpointPart):
                return
            await self._writer.write(event)
        reader.checkpoint_base, self._checkpointed_bytes = base, read_bytes
        self._holds_retention_back, self._had_history = False, has_history
