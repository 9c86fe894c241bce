"""Tails the channels topic and applies its events to this node's channel state."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from typing import Protocol

from kbroker.extensions.channels.events import CheckpointEnd, CheckpointPart, LogDiverged, decode
from kbroker.extensions.channels.partition_client import (
    Batch,
    BelowLogStartError,
    ChannelPartitionClient,
    DivergedError,
    records_of,
)
from kbroker.extensions.channels.settings import CHANNELS_TOPIC
from kbroker.extensions.channels.state import ChannelPosition, ChannelState, Notice
from kbroker.extensions.channels.state_loader import load
from kbroker.extensions.channels.writer import (
    PATIENCE_S,
    RETRY_S,
    ChannelsUnavailableError,
    ChannelWriter,
)
from kbroker.protocol.records import Record
from kbroker.rpc.errors import ClientError
from kbroker.rpc.list_offsets import LATEST
from kbroker.system.scheduler import Pacer, resolve
from kbroker.system.steps import paced

logger = logging.getLogger(__name__)

_WAIT_MS = 4000
_LONG_RETRY_S = 5


class ChannelListener(Protocol):
    def on_notices(self, notices: list[Notice]) -> None:
        """Called before anything else can see the state that includes these notices."""

    async def flush(self) -> None: ...

    def on_reset(self) -> None:
        """The listener may have missed notices, or its positions are no longer valid."""


class ChannelReader:
    def __init__(
        self,
        source: ChannelPartitionClient,
        writer: ChannelWriter,
        listeners: list[ChannelListener],
    ) -> None:
        self.state: ChannelState | None = None  # None until the reader has caught up.
        self.offset = 0
        self.checkpoint_base = 0  # Of the last checkpoint that this node has loaded or written.
        self.read_bytes = 0  # Checkpoints do not count.
        self.skipped = 0
        self.must_record_divergence = False
        self.on_progress: Callable[[], None] = lambda: None
        self._source, self._writer, self.listeners = source, writer, listeners
        self._problem = ""
        self._last_epoch = -1
        self._loaded_below = 0
        self._progress = asyncio.Event()
        self._list_offsets_lock = asyncio.Lock()
        self._requests_sent = self._last_answered = self._latest = 0

    async def current(self) -> ChannelState:
        """Returns the state once it includes all that any node had confirmed before this call.
        Gives up when the reader has made no progress for `PATIENCE_S`."""
        wanted: int | None = None
        while True:
            reached = self.offset
            try:
                async with asyncio.timeout(PATIENCE_S):
                    while True:
                        # Later writes are not waited for, but a new leader's log may be shorter.
                        latest = await self._latest_offset()
                        wanted = latest if wanted is None else min(wanted, latest)
                        if not (self.state and self.offset >= wanted):
                            await self._progress.wait()
                        if self.state and self.offset >= wanted and not self.must_record_divergence:
                            return self.state
            except TimeoutError:
                if self._problem or wanted is None or reached >= min(self.offset, wanted):
                    raise ChannelsUnavailableError(
                        self._problem or "channels are being loaded"
                    ) from None

    async def run(self) -> None:
        while True:
            try:
                await self._follow()
            except ClientError as error:
                self.must_record_divergence |= (
                    isinstance(error, DivergedError) and self.state is not None
                )
                self.drop_state()
                await self._pause(error)

    def drop_state(self) -> None:
        if self.state:
            self.state = None
            for each in self.listeners:
                each.on_reset()

    def deliver_notices(self, state: ChannelState) -> None:
        """The reader may pause with undelivered notices. Call this before adding a
        subscriber, which would otherwise get what its position already includes."""
        notices, state.notices = state.notices, []
        if notices and self.state:
            for each in self.listeners:
                each.on_notices(notices)

    async def _latest_offset(self) -> int:
        """Concurrent callers share one ListOffsets request, sent after all of them arrived."""
        needed = self._requests_sent + 1
        async with self._list_offsets_lock:
            while self._last_answered < needed:
                self._requests_sent += 1
                try:
                    self._latest = await self._source.offset(LATEST)
                    self._last_answered = self._requests_sent
                except ClientError as error:
                    self._problem = str(error)
                    await asyncio.sleep(RETRY_S)
        return self._latest

    async def _follow(self) -> None:
        state, self.offset, self._loaded_below, self.checkpoint_base = await load(self._source)
        self._last_epoch = -1
        while True:
            if self.offset >= self._loaded_below:
                self.state, self._problem = state, ""
                self._progress.set()
                self._progress = asyncio.Event()
                self.on_progress()
            try:
                batches = await self._source.fetch(self.offset, _WAIT_MS, self._last_epoch)
            except ClientError as error:
                if not error.is_retriable:
                    raise
                await self._pause(error)
            else:
                await self._apply_all(state, batches)

    async def _pause(self, error: ClientError) -> None:
        is_brief = error.is_retriable or isinstance(error, BelowLogStartError | DivergedError)
        if not error.is_retriable and self._problem != str(error):
            logger.warning("reading channels anew: %s", error)
        self._problem = str(error)
        await asyncio.sleep(RETRY_S if is_brief else _LONG_RETRY_S)

    async def _apply_all(self, state: ChannelState, batches: Iterable[Batch]) -> None:
        pacer = Pacer()
        for header, batch in batches:
            await pacer.breathe()
            records = await paced(records_of(header, batch), self._source.threads, pacer)
            receipts = self._writer.take_receipts(header)
            if batch is not None and records is None:
                self.skipped += header.record_count
            for record in records or ():
                if record and record.offset >= self.offset:
                    position = self._apply(state, record)
                    if (number := record.offset - header.base_offset) < len(receipts):
                        resolve(receipts[number], position)
                if pacer.is_due:
                    await self._notify_listeners(state)
                    await pacer.breathe()
            self.offset, self._last_epoch = header.last_offset + 1, header.leader_epoch
        await self._notify_listeners(state)

    def _apply(self, state: ChannelState, record: Record) -> ChannelPosition | None:
        self.offset = record.offset + 1
        try:
            event = decode(record)
        except ValueError:
            self.skipped += 1
            return None
        if isinstance(event, CheckpointEnd):
            if event.origin != state.origin and record.offset >= self._loaded_below:
                raise BelowLogStartError(f"the leader of {CHANNELS_TOPIC} counts from elsewhere")
        elif not isinstance(event, CheckpointPart):
            self.read_bytes += len(record.value or b"") + 100
            if isinstance(event, LogDiverged) and self.state:
                self.must_record_divergence = False
                for each in self.listeners:
                    each.on_reset()
            return state.apply(event, record.offset, record.timestamp)
        return None

    async def _notify_listeners(self, state: ChannelState) -> None:
        self.deliver_notices(state)
        if self.state:
            for each in self.listeners:
                await each.flush()
