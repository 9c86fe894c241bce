"""Routes the reader's notices to this node's subscribers."""

import asyncio
from collections import defaultdict
from typing import NamedTuple, Protocol

from kbroker.extensions.channels.http import messages
from kbroker.extensions.channels.http.messages import ChannelMessage, Framing
from kbroker.extensions.channels.state import ChannelEvicted, Notice, Publication
from kbroker.extensions.http.aborting import abort
from kbroker.system.scheduler import Pacer, Scheduler

MAX_UNSENT_BYTES_IN_ALL = 256 * 1024 * 1024
_WRITES_PER_TURN = 32
_MAX_BACKLOG_BYTES = 128 * 1024


class SubscriberView(NamedTuple):
    """Subscribers of a channel that have the same view get the same bytes."""

    framing: Framing
    tags: frozenset[str]
    sees_members: bool

    def shows(self, notice: Notice) -> bool:
        if isinstance(notice, Publication):
            return not self.tags or notice.entry[1] in self.tags
        return self.sees_members or isinstance(notice, ChannelEvicted)


class SubscriberTransport:
    """One connection's outgoing side."""

    __slots__ = "framing", "pending", "transport", "unsent_bytes"

    def __init__(self, transport: asyncio.Transport, framing: Framing) -> None:
        self.transport, self.framing = transport, framing
        self.pending: list[bytes] = []
        self.unsent_bytes = 0  # At most.


class LiveSubscriber(Protocol):
    def check_rights(self) -> None: ...

    def beat(self) -> None: ...


class Broadcaster:
    def __init__(self, buffer_bytes: int, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._writing: asyncio.Task[None] | None = None
        self._backlog_bytes = 0  # Heard since this round of writes began.
        self._round_began = asyncio.Event()
        self.outlets: set[SubscriberTransport] = set()
        self.subscribers: set[LiveSubscriber] = set()  # Those whose streams have begun.
        self.views: dict[str, dict[SubscriberView, set[SubscriberTransport]]] = {}
        self.delivered = self.dropped = 0
        self._buffer_bytes = buffer_bytes
        self._unsent_bytes = 0
        self._with_pending: set[SubscriberTransport] = set()

    def attach(self, outlet: SubscriberTransport, channel: str, view: SubscriberView) -> None:
        self.views.setdefault(channel, {}).setdefault(view, set()).add(outlet)

    def detach(self, outlet: SubscriberTransport, channel: str, view: SubscriberView) -> None:
        if outlet in (views := self.views.get(channel, {})).get(view, ()):
            views[view].remove(outlet)
            if not views[view]:
                del views[view]
            if not views:
                del self.views[channel]

    def remove(self, outlet: SubscriberTransport) -> None:
        self.outlets.discard(outlet)
        self._with_pending.discard(outlet)
        outlet.pending.clear()
        self._unsent_bytes -= outlet.unsent_bytes
        outlet.unsent_bytes = 0

    def send(self, outlet: SubscriberTransport, *told: ChannelMessage) -> None:
        outlet.pending += map(outlet.framing.frame, told)
        self._write(outlet)

    def send_later(self, outlet: SubscriberTransport, content: bytes) -> None:
        outlet.pending.append(content)
        self._with_pending.add(outlet)

    def hear(self, notices: list[Notice]) -> None:
        by_channel = defaultdict[str, list[Notice]](list)
        for notice in notices:
            if notice.channel in self.views:
                by_channel[notice.channel].append(notice)
        for channel, heard in by_channel.items():
            told, framed = list(map(messages.of_notice, heard)), dict[Framing, list[bytes]]()
            for view, outlets in self.views[channel].items():
                if view.framing not in framed:
                    framed[view.framing] = list(map(view.framing.frame, told))
                pairs = zip(heard, framed[view.framing], strict=True)
                if frames := [frame for notice, frame in pairs if view.shows(notice)]:
                    content = b"".join(frames)
                    for outlet in outlets:
                        outlet.pending.append(content)
                    self._with_pending |= outlets
                    self._backlog_bytes += len(content)
                    self.delivered += len(frames) * len(outlets)

    async def flush(self) -> None:
        """Writing goes on beside reading, so in a crowd each write carries several events."""
        if self._with_pending and not self._writing:
            self._writing = self._scheduler.spawn(self._write_in_rounds())
        if self._writing and self._backlog_bytes > _MAX_BACKLOG_BYTES:
            self._round_began.clear()
            await self._round_began.wait()

    async def send_heartbeats(self) -> None:
        pacer = Pacer()
        for each in list(self.subscribers):
            if each in self.subscribers:
                each.beat()
                await self.flush()
                await pacer.breathe()

    def dismiss(self) -> None:
        """They come back with their positions, and learn then what holds."""
        for outlet in self.outlets:
            abort(outlet.transport)

    async def _write_in_rounds(self) -> None:
        while True:
            self._backlog_bytes = 0
            self._round_began.set()
            if not self._with_pending:
                break
            for count, outlet in enumerate(list(self._with_pending), 1):
                self._write(outlet)
                if not count % _WRITES_PER_TURN:
                    await asyncio.sleep(0)
        self._writing = None

    def _write(self, outlet: SubscriberTransport) -> None:
        transport, content = outlet.transport, b"".join(outlet.pending)
        outlet.pending.clear()
        self._with_pending.discard(outlet)
        if not content or transport.is_closing():
            return
        # Asking the transport takes longer the more it holds, so an upper bound often stands in.
        unsent, is_crowded = outlet.unsent_bytes, self._unsent_bytes > MAX_UNSENT_BYTES_IN_ALL
        if unsent and (unsent + len(content) > self._buffer_bytes or is_crowded):
            unsent = transport.get_write_buffer_size()
            if unsent and (unsent + len(content) > self._buffer_bytes or is_crowded):
                self.dropped += 1
                abort(transport)
                return
        transport.write(content)
        unsent = unsent + len(content) if unsent else transport.get_write_buffer_size()
        self._unsent_bytes += unsent - outlet.unsent_bytes
        outlet.unsent_bytes = unsent
