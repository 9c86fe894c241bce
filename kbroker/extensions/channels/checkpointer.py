"""What the leader of the channels' partition writes for all: settings, checkpoints, and the leaves
of members whose node is gone."""

import asyncio
import logging
import secrets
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
from kbroker.system.scheduler import Scheduler
from kbroker.system.steps import unpaced

logger = logging.getLogger(__name__)

# A start reads a checkpoint and what follows it. This keeps the two of a like size.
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
        self._checkpointed_bytes = -1  # The reader's count at the last one.
        self._holds_retention_back = self._had_history = False

    def review(self) -> None:
        if self._next_chore():
            self._woken.set()

    def needed_from(self, partition: Partition) -> int:
        """Retention asks this. If it wants more, a new checkpoint lets it have that next time."""
        reader, now_ms = self._reader, self._scheduler.clock.now_ms()
        if reader.ledger is None:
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
            while (chore := self._next_chore()) and self._reader.ledger:
                try:
                    await chore(self._reader.ledger)
                except ClientError as error:
                    if not error.is_retriable:
                        logger.warning("cannot keep the channels' topic: %s", error)
                        self._may_checkpoint = False  # Each attempt could write many megabytes.
                        self._scheduler.call_later(_LONG_RETRY_MS, self._allow_checkpoints)
                    await asyncio.sleep(_RETRY_S)

    def _allow_checkpoints(self) -> None:
        self._may_checkpoint = True
        self.review()

    def _next_chore(self) -> Callable[[ChannelState], Awaitable[None]] | None:
        reader, partitions = self._reader, self._replicas.of_topic(self._topic_id)
        if (ledger := reader.ledger) is None or not partitions:
            return None
        if reader.owes_break:  # The leader cannot know, so this falls to any node.
            return self._break
        if partitions[0].error:
            return None
        if ledger.settings != self._settings:
            return self._announce_settings
        if ledger.members_on.keys() - self._image.live:
            return self._dismiss_strays
        since_bytes = reader.read_bytes - self._checkpointed_bytes
        size_bytes = ledger.history_bytes + 100 * (len(ledger.warm) + len(ledger.cold))
        if self._may_checkpoint and (
            self._holds_retention_back
            or reader.checkpoint_base < partitions[0].log.start_offset
            or since_bytes > max(MIN_BYTES_BETWEEN_CHECKPOINTS, size_bytes)
        ):
            return self._checkpoint
        return None

    async def _break(self, _: ChannelState) -> None:
        await self._writer.write(LogDiverged())

    async def _announce_settings(self, _: ChannelState) -> None:
        await self._writer.write(self._settings)

    async def _dismiss_strays(self, ledger: ChannelState) -> None:
        strays = ledger.members_on[min(ledger.members_on.keys() - self._image.live)]
        await self._writer.write(*(Left(*key) for key in islice(strays, MAX_EVENTS_AT_ONCE)))

    async def _checkpoint(self, ledger: ChannelState) -> None:
        reader = self._reader
        await self._announce_settings(ledger)  # Its time ends the histories that are too old.
        base, read_bytes, has_history = reader.offset, reader.read_bytes, bool(ledger.warm)
        for event in snapshot(ledger, base, secrets.token_hex(8)):
            if reader.ledger is not ledger and not isinstance(event, CheckpointPart):
                return
            await self._writer.write(event)
        reader.checkpoint_base, self._checkpointed_bytes = base, read_bytes
        self._holds_retention_back, self._had_history = False, has_history
