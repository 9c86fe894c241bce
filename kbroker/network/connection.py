"""A client connection. As in Kafka, requests are applied and answered in order of arrival."""

import asyncio
import logging
import select
import ssl
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from kbroker.network.connection_budget import ConnectionBudget
from kbroker.network.receive_buffer import ReceiveBuffer
from kbroker.network.replies import (
    CloseConnectionError,
    DeferredResponse,
    FrameHandler,
    Reply,
)
from kbroker.network.send_buffer import SendBuffer
from kbroker.network.tls import Stream
from kbroker.system import seams
from kbroker.system.clock import Timer
from kbroker.system.completion import Pending
from kbroker.system.scheduler import LOOP_THREAD

logger = logging.getLogger(__name__)

# Past either bound no further frame is applied or read, and TCP pushes back on the peer.
MAX_UNSENT_BYTES = 1024 * 1024
MAX_WAITING_REPLIES = 256
# After this long the other connections get their turn.
TURN_S = 0.001
_SMALL_BYTES = MAX_UNSENT_BYTES // MAX_WAITING_REPLIES


@dataclass(eq=False, repr=False)
class Connection:
    _peer: Stream
    _name: str
    _receive_buffer: ReceiveBuffer
    _handle: FrameHandler
    _settle: Callable[[], None]
    _on_close: Callable[["Connection"], None]
    _budget: ConnectionBudget

    def __post_init__(self) -> None:
        self.is_unauthenticated = False  # On a SASL listener, until authentication ends.
        self.active_tick = self._budget.tick
        self._held_bytes = self._paused_bytes = 0
        self._muting: Timer | None = None
        self._loop = asyncio.get_running_loop()
        self._progress = LOOP_THREAD.progress
        self._descriptor = self._peer.fileno()
        self._send_buffer = SendBuffer()
        # Replies that cannot be sent yet. The first is always a `DeferredResponse`.
        self._waiting: deque[Reply | DeferredResponse[Reply]] = deque()
        self._paused_by: DeferredResponse[Reply] | None = None
        self._applying_bytes = 0  # The size of the request that is being applied in slices.
        self._awaits_turn = False
        self._has_backlog = False  # Whether the receive buffer may hold a whole frame.
        self._reading = False
        self._writing = False
        self._hanging_up = False
        self._has_dropped_replies = False  # Then no later reply may be sent either.
        self._closed = False
        self._set_reading(True)

    @property
    def awaits_reply(self) -> bool:
        return (
            bool(self._waiting or self._muting or self._applying_bytes)
            and not self._send_buffer.size
        )

    @property
    def has_unanswered_request(self) -> bool:
        """Unlike `awaits_reply`, this holds also while the peer leaves earlier replies unread."""
        return bool(self._waiting or self._applying_bytes)

    def has_left(self) -> bool:
        """Whether the peer has closed, even if unread frames lie before the close."""
        poller = seams.poll()
        poller.register(self._descriptor, getattr(select, "POLLRDHUP", select.POLLHUP))
        return self._closed or bool(poller.poll(0))

    def evict(self, cause: object) -> None:
        if not self._closed:
            self._complain(cause)
            self.close()

    def mute(self, schedule_end: Callable[[Callable[[], None]], Timer]) -> None:
        """Applies no frame until the timer fires. Replies still go out."""
        if not (self._muting or self._closed):
            self._muting = schedule_end(self._unmute)

    def _unmute(self) -> None:
        self._muting = None
        self._advance()

    def close(self) -> None:
        if self._closed:
            return
        self._set_reading(False)
        self._set_writing(False)
        self._closed = True
        if self._muting:
            self._muting.cancel()
        self._peer.close()
        self._receive_buffer.clear()
        self._send_buffer.clear()
        self._drop_waiting()
        self._budget.hold(self, 0)
        self._on_close(self)

    def _on_readable(self) -> None:
        # Reading stops only here, when more arrives: a client that waits for its reply costs no
        # change to the selector, and its leaving is noticed while its fetch is delayed. A client
        # that leaves while its request is being applied still counts against the limits.
        if self._has_backlog or self._hanging_up or self._applying_bytes:
            self._set_reading(False)
            return
        try:
            received = self._receive_buffer.receive(self._peer)
        except BlockingIOError:
            self._receive_buffer.tidy()
            return
        except OSError as error:
            received = 0
            if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError):
                self._complain(f"TLS failed ({error.reason})")
        if not received:
            self.close()
            return
        self._has_backlog = True
        self._advance()

    def _on_reply_known(self, _: object) -> None:
        waiting = self._waiting
        deadline = None
        while waiting:
            reply = waiting[0]
            if not isinstance(reply, DeferredResponse):
                waiting.popleft()
                self._send_buffer.add(reply)
                continue
            if not reply.future.done():
                break
            if deadline is None:
                deadline = seams.perf_counter() + TURN_S
            elif seams.perf_counter() >= deadline:
                self._loop.call_soon(self._on_reply_known, None)
                break
            waiting.popleft()
            self._render(reply)
        if deadline is not None:
            self._advance()

    def _render(self, reply: DeferredResponse[Reply]) -> None:
        self._budget.deferred_slots += 1
        try:
            rendered = reply.render(reply.future)
        except Exception as error:  # noqa: BLE001
            self._drop_waiting()
            self.hang_up(error)
            return
        if isinstance(rendered, DeferredResponse):
            self._budget.deferred_slots -= 1
            self._waiting.appendleft(rendered)
            rendered.future.add_done_callback(self._on_reply_known)
            if reply is self._paused_by:
                self._paused_by = rendered
            return
        self._send_buffer.add(rendered)
        if reply is self._paused_by:
            self._paused_by, self._paused_bytes = None, 0

    def _advance(self) -> None:
        self._progress.slices += 1
        if self._has_backlog and not (self._closed or self._awaits_turn):
            self._apply_frames()
            self._settle()  # Consumers that wait for these writes are answered first.
        if self._closed:
            return
        self.active_tick = self._budget.tick
        if self._send_buffer.size:
            try:
                self._send_buffer.send(self._peer)
            except OSError as error:
                if not isinstance(error, ConnectionError | ssl.SSLEOFError):
                    self._complain(error)
                self.close()
                return
            if self._writing or self._send_buffer.size:
                self._set_writing(self._send_buffer.size > 0)
        send_buffer = self._send_buffer
        held = self._receive_buffer.held_bytes + self._paused_bytes + self._applying_bytes
        held += send_buffer.size - send_buffer.file_bytes
        if held != self._held_bytes:
            self._held_bytes = held
            self._budget.hold(self, held)
            if self._closed:
                return
        if self._hanging_up:
            if not (self._send_buffer.size or self._waiting or self._applying_bytes):
                self.close()
        elif not self._has_backlog:
            if not (self._reading or self._applying_bytes):
                self._set_reading(True)
        elif not self._awaits_turn and self._may_apply():
            self._awaits_turn = True
            self._loop.call_soon(self._take_turn)

    def _take_turn(self) -> None:
        self._awaits_turn = False
        self._advance()

    def _may_apply(self) -> bool:
        return (
            self._paused_by is None
            and not self._applying_bytes
            and self._muting is None
            and self._send_buffer.size < MAX_UNSENT_BYTES
            and len(self._waiting) < MAX_WAITING_REPLIES
        )

    def _apply_frames(self) -> None:
        receive_buffer = self._receive_buffer
        deadline = seams.perf_counter() + TURN_S
        try:
            while self._may_apply():
                frame = receive_buffer.next_frame()
                if frame is None:
                    self._has_backlog = False
                    break
                reply = self._handle(frame)
                if isinstance(reply, bytes) and not self._waiting:
                    self._send_buffer.add(reply)
                elif isinstance(reply, DeferredResponse) and reply.is_applying:
                    self._applying_bytes = len(frame) or 1
                    reply.future.add_done_callback(partial(self._on_applied, reply, len(frame)))
                elif reply is not None:
                    self._queue(reply, len(frame))
                if not receive_buffer:
                    self._has_backlog = False
                    break
                if seams.perf_counter() >= deadline:
                    break
        except Exception as error:  # noqa: BLE001
            self.hang_up(error)
        receive_buffer.tidy()

    def _on_applied(
        self, applying: DeferredResponse[Reply], request_bytes: int, task: Pending[object]
    ) -> None:
        self._applying_bytes = 0
        if task.cancelled():
            self.close()  # The broker is stopping.
            return
        try:
            reply = applying.render(task)
        except Exception as error:  # noqa: BLE001
            self.hang_up(error)
        else:
            if self._closed or self._has_dropped_replies:
                _abandon(reply)
            elif reply:
                self._queue(reply, request_bytes)
        self._advance()

    def _queue(self, reply: Reply | DeferredResponse[Reply], request_bytes: int) -> None:
        if isinstance(reply, DeferredResponse):
            self._waiting.append(reply)
            reply.future.add_done_callback(self._on_reply_known)
            if reply.pauses:
                self._paused_by = reply
                self._paused_bytes = request_bytes if request_bytes > _SMALL_BYTES else 0
            self._budget.deferred_slots -= 1
            if self._closed or self._budget.deferred_slots < 0:
                self._drop_waiting()
                self.evict("parked.requests.max.count is used up")
        elif self._waiting:
            self._waiting.append(reply)
            # Held replies are not counted as unsent, so a large one must stop the flow itself.
            if not isinstance(reply, bytes) or len(reply) > _SMALL_BYTES:
                self._paused_bytes = _size_in_memory(reply)
                self._paused_by = next(
                    r for r in reversed(self._waiting) if isinstance(r, DeferredResponse)
                )
        else:
            self._send_buffer.add(reply)

    def hang_up(self, cause: Exception) -> None:
        """Closes the connection once the replies to the earlier frames are sent."""
        if isinstance(cause, CloseConnectionError):
            self._complain(cause)
        else:
            logger.error("closing the connection from %s: a bug", self._name, exc_info=cause)
        self._hanging_up = True
        self._has_backlog = False
        self._receive_buffer.clear()

    def _complain(self, cause: object) -> None:
        self._budget.complain(f"closing the connection from {self._name}: {cause}")

    def _drop_waiting(self) -> None:
        dropped = [reply for reply in self._waiting if isinstance(reply, DeferredResponse)]
        self._waiting.clear()
        self._budget.deferred_slots += len(dropped)
        self._has_dropped_replies = True
        for reply in dropped:
            _abandon(reply)

    def _set_reading(self, wanted: bool) -> None:
        if wanted and not self._reading:
            self._loop.add_reader(self._descriptor, self._on_readable)
        elif self._reading and not wanted:
            self._loop.remove_reader(self._descriptor)
        self._reading = wanted

    def _set_writing(self, wanted: bool) -> None:
        if wanted and not self._writing:
            self._loop.add_writer(self._descriptor, self._advance)
        elif self._writing and not wanted:
            self._loop.remove_writer(self._descriptor)
        self._writing = wanted


def _abandon(reply: Reply | DeferredResponse[Reply]) -> None:
    if isinstance(reply, DeferredResponse):
        reply.future.cancel()
        if reply.future.done() and not reply.future.cancelled():
            reply.future.exception()  # Retrieved, so that asyncio does not log it.


def _size_in_memory(reply: Reply) -> int:
    parts = [reply] if isinstance(reply, bytes) else reply
    return sum(len(part) for part in parts if isinstance(part, bytes))
