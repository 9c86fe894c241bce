"""This node's one reader of the channels' topic, which keeps the ledger."""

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
    def hear(self, notices: list[Notice]) -> None:
        """Called before anything else can look at the ledger that has them."""

    async def flush(self) -> None: ...

    def dismiss(self) -> None:
        """It may have missed notices, or its positions are void."""


class ChannelReader:
    def __init__(
        self,
        source: ChannelPartitionClient,
        writer: ChannelWriter,
        audiences: list[ChannelListener],
    ) -> None:
        self.ledger: ChannelState | None = None  # Once it has caught up.
        self.offset = 0
        self.checkpoint_base = 0  # Of the last one that this node has loaded or written.
        self.read_bytes = 0  # Not those of checkpoints.
        self.skipped = 0
        self.owes_break = False
        self.on_progress: Callable[[], None] = lambda: None
        self._source, self._writer, self.audiences = source, writer, audiences
        self._problem = ""
        self._last_epoch = -1
        self._loaded_below = 0
        self._progress = asyncio.Event()
        self._asking = asyncio.Lock()
        self._questions = self._answered = self._latest = 0

    async def current(self) -> ChannelState:
        """With all that any node had confirmed before this call. It waits for as long as the
        reader gets nearer to that, and gives up after `PATIENCE_S` in which it did not."""
        wanted: int | None = None
        while True:
            reached = self.offset
            try:
                async with asyncio.timeout(PATIENCE_S):
                    while True:
                        # Later writes are not waited for, but a new leader's log may be shorter.
                        latest = await self._latest_offset()
                        wanted = latest if wanted is None else min(wanted, latest)
                        if not (self.ledger and self.offset >= wanted):
                            await self._progress.wait()
                        if self.ledger and self.offset >= wanted and not self.owes_break:
                            return self.ledger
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
                self.owes_break |= isinstance(error, DivergedError) and self.ledger is not None
                self.withdraw()
                await self._pause(error)

    def withdraw(self) -> None:
        if self.ledger:
            self.ledger = None
            for each in self.audiences:
                each.dismiss()

    def announce(self, ledger: ChannelState) -> None:
        """The reader may pause with notices that nobody has heard. Call this before adding a
        subscriber, which would otherwise get what its position already includes."""
        notices, ledger.notices = ledger.notices, []
        if notices and self.ledger:
            for each in self.audiences:
                each.hear(notices)

    async def _latest_offset(self) -> int:
        """Callers that wait together share one question, asked after all of them came."""
        needed = self._questions + 1
        async with self._asking:
            while self._answered < needed:
                self._questions += 1
                try:
                    self._latest = await self._source.offset(LATEST)
                    self._answered = self._questions
                except ClientError as error:
                    self._problem = str(error)
                    await asyncio.sleep(RETRY_S)
        return self._latest

    async def _follow(self) -> None:
        ledger, self.offset, self._loaded_below, self.checkpoint_base = await load(self._source)
        self._last_epoch = -1
        while True:
            if self.offset >= self._loaded_below:
                self.ledger, self._problem = ledger, ""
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
                await self._apply_all(ledger, batches)

    async def _pause(self, error: ClientError) -> None:
        is_brief = error.is_retriable or isinstance(error, BelowLogStartError | DivergedError)
        if not error.is_retriable and self._problem != str(error):
            logger.warning("reading channels anew: %s", error)
        self._problem = str(error)
        await asyncio.sleep(RETRY_S if is_brief else _LONG_RETRY_S)

    async def _apply_all(self, ledger: ChannelState, batches: Iterable[Batch]) -> None:
        pacer = Pacer()
        for header, batch in batches:
            await pacer.breathe()
            records = await paced(records_of(header, batch), self._source.threads, pacer)
            receipts = self._writer.take_receipts(header)
            if batch is not None and records is None:
                self.skipped += header.record_count
            for record in records or ():
                if record and record.offset >= self.offset:
                    position = self._apply(ledger, record)
                    if (number := record.offset - header.base_offset) < len(receipts):
                        resolve(receipts[number], position)
                if pacer.is_due:
                    await self._tell(ledger)
                    await pacer.breathe()
            self.offset, self._last_epoch = header.last_offset + 1, header.leader_epoch
        await self._tell(ledger)

    def _apply(self, ledger: ChannelState, record: Record) -> ChannelPosition | None:
        self.offset = record.offset + 1
        try:
            event = decode(record)
        except ValueError:
            self.skipped += 1
            return None
        if isinstance(event, CheckpointEnd):
            if event.origin != ledger.origin and record.offset >= self._loaded_below:
                raise BelowLogStartError(f"the leader of {CHANNELS_TOPIC} counts from elsewhere")
        elif not isinstance(event, CheckpointPart):
            self.read_bytes += len(record.value or b"") + 100
            if isinstance(event, LogDiverged) and self.ledger:
                self.owes_break = False
                for each in self.audiences:
                    each.dismiss()
            return ledger.apply(event, record.offset, record.timestamp)
        return None

    async def _tell(self, ledger: ChannelState) -> None:
        self.announce(ledger)
        if self.ledger:
            for each in self.audiences:
                await each.flush()
