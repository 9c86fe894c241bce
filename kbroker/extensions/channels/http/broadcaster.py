"""Routes the reader's notices to this node's subscribers."""

import asyncio
from collections import defaultdict
from typing import NamedTuple, Protocol

from kbroker.extensions.channels.http import messages
from kbroker.extensions.channels.http.messages import ChannelMessage, Framing
from kbroker.extensions.channels.state import ChannelEvicted, Notice, Publication
from kbroker.extensions.http.connections import abort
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
    """The unsent output of one subscriber's connection."""

    __slots__ = "framing", "pending", "transport", "unsent_bytes"

    def __init__(self, transport: asyncio.Transport, framing: Framing) -> None:
        self.transport, self.framing = transport, framing
        self.pending: list[bytes] = []
        self.unsent_bytes = 0  # An upper bound.


class LiveSubscriber(Protocol):
    def check_acls(self) -> None: ...

    def send_heartbeat(self) -> None: ...


class Broadcaster:
    def __init__(self, buffer_bytes: int, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._writing: asyncio.Task[None] | None = None
        self._backlog_bytes = 0  # Queued since this round of writes began.
        self._round_began = asyncio.Event()
        self.connections: set[SubscriberTransport] = set()
        self.subscribers: set[LiveSubscriber] = set()  # Those whose streams have begun.
        self.views: dict[str, dict[SubscriberView, set[SubscriberTransport]]] = {}
        self.delivered = self.dropped = 0
        self._buffer_bytes = buffer_bytes
        self._unsent_bytes = 0
        self._with_pending: set[SubscriberTransport] = set()

    def attach(self, connection: SubscriberTransport, channel: str, view: SubscriberView) -> None:
        self.views.setdefault(channel, {}).setdefault(view, set()).add(connection)

    def detach(self, connection: SubscriberTransport, channel: str, view: SubscriberView) -> None:
        if connection in (views := self.views.get(channel, {})).get(view, ()):
            views[view].remove(connection)
            if not views[view]:
                del views[view]
            if not views:
                del self.views[channel]

    def remove(self, connection: SubscriberTransport) -> None:
        self.connections.discard(connection)
        self._with_pending.discard(connection)
        connection.pending.clear()
        self._unsent_bytes -= connection.unsent_bytes
        connection.unsent_bytes = 0

    def send(self, connection: SubscriberTransport, *outgoing: ChannelMessage) -> None:
        connection.pending += map(connection.framing.frame, outgoing)
        self._write(connection)

    def send_later(self, connection: SubscriberTransport, content: bytes) -> None:
        connection.pending.append(content)
        self._with_pending.add(connection)

    def on_notices(self, notices: list[Notice]) -> None:
        by_channel = defaultdict[str, list[Notice]](list)
        for notice in notices:
            if notice.channel in self.views:
                by_channel[notice.channel].append(notice)
        for channel, of_channel in by_channel.items():
            outgoing = list(map(messages.of_notice, of_channel))
            framed = dict[Framing, list[bytes]]()
            for view, connections in self.views[channel].items():
                if view.framing not in framed:
                    framed[view.framing] = list(map(view.framing.frame, outgoing))
                pairs = zip(of_channel, framed[view.framing], strict=True)
                if frames := [frame for notice, frame in pairs if view.shows(notice)]:
                    content = b"".join(frames)
                    for connection in connections:
                        connection.pending.append(content)
                    self._with_pending |= connections
                    self._backlog_bytes += len(content)
                    self.delivered += len(frames) * len(connections)

    async def flush(self) -> None:
        """Writes run alongside the reader, so under load each write carries several events."""
        if self._with_pending and not self._writing:
            self._writing = self._scheduler.spawn(self._write_in_rounds())
        if self._writing and self._backlog_bytes > _MAX_BACKLOG_BYTES:
            self._round_began.clear()
            await self._round_began.wait()

    async def send_heartbeats(self) -> None:
        pacer = Pacer()
        for each in list(self.subscribers):
            if each in self.subscribers:
                each.send_heartbeat()
                await self.flush()
                await pacer.breathe()

    def on_reset(self) -> None:
        """Disconnects all subscribers. Each reconnects with its position and recovers from it."""
        for connection in self.connections:
            abort(connection.transport)

    async def _write_in_rounds(self) -> None:
        while True:
            self._backlog_bytes = 0
            self._round_began.set()
            if not self._with_pending:
                break
            for count, connection in enumerate(list(self._with_pending), 1):
                self._write(connection)
                if not count % _WRITES_PER_TURN:
                    await asyncio.sleep(0)
        self._writing = None

    def _write(self, connection: SubscriberTransport) -> None:
        transport, content = connection.transport, b"".join(connection.pending)
        connection.pending.clear()
        self._with_pending.discard(connection)
        if not content or transport.is_closing():
            return
        # Asking for the buffer's size is slow when it is full, so the upper bound is tried first.
        unsent = connection.unsent_bytes
        is_over_budget = self._unsent_bytes > MAX_UNSENT_BYTES_IN_ALL
        if unsent and (unsent + len(content) > self._buffer_bytes or is_over_budget):
            unsent = transport.get_write_buffer_size()
            if unsent and (unsent + len(content) > self._buffer_bytes or is_over_budget):
                self.dropped += 1
                abort(transport)
                return
        transport.write(content)
        unsent = unsent + len(content) if unsent else transport.get_write_buffer_size()
        self._unsent_bytes += unsent - connection.unsent_bytes
        connection.unsent_bytes = unsent
