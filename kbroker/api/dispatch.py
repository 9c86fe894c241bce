"""From a connection's frame to a shortcut or a route."""

import asyncio
from collections.abc import Callable, Generator
from functools import partial
from time import perf_counter
from types import CoroutineType
from typing import TypeVar, cast

from kbroker.api.call import Call, Services
from kbroker.api.commit_shortcut import CommitShortcut
from kbroker.api.gate import Gate
from kbroker.api.produce_shortcut import ProduceShortcut
from kbroker.api.route import TooNewError, route_for
from kbroker.network.replies import Answer, Applying, HangUpError, Later, Reply
from kbroker.network.server import Peer
from kbroker.observe.measures import Durations
from kbroker.protocol.apis import Api
from kbroker.protocol.codec import read_request_header, skip_header_tags
from kbroker.protocol.errors import Error, MalformedError, RefusalError
from kbroker.protocol.reader import PLAIN_READER_BYTES
from kbroker.security.access import OWN_USER, Access
from kbroker.system.steps import Steps, begin, take_permit
from kbroker.system.threads import Limit

_UNTIMED_PRODUCES = 31  # In a row. Timing each would add some percent to its cost.
_MAX_COPIED_BYTES = 256 * 1024
_LARGE_ITEMS = 10_000
# An item can take a hundred times its bytes in memory, so few requests may decode very many.
STEPS_WITHOUT_PERMIT = 800  # About 50,000 items.
_HUGE_REQUESTS = Limit("huge requests", 2)
_PRODUCE_KEY, _COMMIT_KEY = Api.PRODUCE.key, Api.OFFSET_COMMIT.key
_PRODUCE_KEY_BYTES = _PRODUCE_KEY.to_bytes(2)

T = TypeVar("T")


class Dispatcher:
    """Answers the frames of one connection."""

    def __init__(self, services: Services, peer: Peer, complain: Callable[[str], None]) -> None:
        self._commits: CommitShortcut | None = None
        self.services = services
        self._peer = peer
        self._produces: ProduceShortcut | None = None
        self._untimed_left = 0
        self._produce_times = (
            services.measures.requests[_PRODUCE_KEY] if services.measures else Durations()
        )
        self._quotas, config, logins = services.throttle.rates, services.config, services.logins
        self._access = Access(services.image.rights.acls, config, peer.host, complain, services.bus)
        self._gate: Gate | None = None
        if peer.is_own:
            self._access.become(OWN_USER)
            self._access.is_checked = False
        elif logins.listeners[peer.listener_name].listener.protocol != "PLAINTEXT":
            delay_ms = config.failed_login_delay_ms
            self._gate = Gate(peer, self._access, logins, services.scheduler, delay_ms)

    def dispatch(self, frame: memoryview, error: Error = Error.NONE, alone: bool = False) -> Answer:
        """With an error, the request is refused instead of applied. Unless it is to be applied
        `alone`, the frames behind it in the inbox may be taken with it."""
        if self._gate and (token := self._gate.screen(frame)):
            return token
        measures = self.services.measures
        began_s = perf_counter() if measures else 0
        reply: Answer = None
        if not (error or self._quotas):
            if self._produces and (reply := self._produces.attempt(frame, alone)) is not None:
                if measures and self._is_untimed(self._produces.taken):
                    return reply or None  # Empty for `acks=0`.
            elif self._commits:
                reply = self._commits.attempt(frame)
        if reply is None:
            reply = self._serve(frame, error)
        if measures:
            _time(measures.requests[int.from_bytes(frame[:2])], began_s, reply)
        return reply or None

    def _is_untimed(self, count: int) -> bool:
        is_untimed = self._untimed_left > 0
        self._untimed_left = self._untimed_left - count if is_untimed else _UNTIMED_PRODUCES
        self._produce_times.untimed += count - (not is_untimed)
        return is_untimed

    def _serve(self, frame: memoryview, error: Error) -> Answer:
        # Copying a frame is cheaper than keeping the buffer that it lies in, up to a size.
        # A Produce is never copied: its records are views, and are written from where they are.
        is_view = len(frame) > _MAX_COPIED_BYTES or frame[:2] == _PRODUCE_KEY_BYTES
        if len(frame) > PLAIN_READER_BYTES and not is_view:
            frame = memoryview(bytes(frame))
        answer = begin(self._answer(frame, error), self.services.threads)
        if not isinstance(answer, CoroutineType):
            return cast(Answer, answer)
        if is_view:
            self._peer.inbox.keep_frames()
        return Applying(self.services.scheduler.start(answer))

    def _answer(self, frame: memoryview, error: Error) -> Steps[Reply | Later | None]:
        try:
            key, version, correlation_id, client_id, position = read_request_header(frame)
            route = route_for(key, version)
            if route.is_flexible:
                position = skip_header_tags(frame, position)
            if len(frame) <= PLAIN_READER_BYTES:
                request, items, has_permit = route.read(frame, position), 0, False
            else:
                reading = route.read_in_steps(frame, position)
                (request, items), has_permit = yield from _decode(reading)
        except MalformedError as fault:
            raise HangUpError(f"a malformed request: {fault}") from None
        except TooNewError:
            route, refusal = route_for(key, 0), RefusalError(Error.UNSUPPORTED_VERSION)
            call = Call(self.services, self._peer, client_id, 0, self._access)
            return (yield from route.answer_with(refusal, None, call, correlation_id))
        call = Call(self.services, self._peer, client_id, version, self._access, self._gate)
        call.is_large, call.has_permit = items > _LARGE_ITEMS, has_permit
        if error:
            refusal = RefusalError(error)
            return (yield from route.answer_with(refusal, request, call, correlation_id))
        if key == _PRODUCE_KEY:
            self._produces = self._produces or ProduceShortcut(self._peer.inbox)
            self._produces.learn(request, call, route.encode)
        elif key == _COMMIT_KEY:
            self._commits = self._commits or CommitShortcut()
            self._commits.learn(request, len(frame), call, route.encode)
        return (yield from route.answer(request, len(frame), call, correlation_id))


def _decode(reading: Generator[None, None, T]) -> Steps[tuple[T, bool]]:
    """Also returns whether it took a permit."""
    try:
        for _ in range(STEPS_WITHOUT_PERMIT):
            yield next(reading)
    except StopIteration as end:
        return cast(T, end.value), False
    yield from take_permit(_HUGE_REQUESTS)
    return (yield from reading), True


def _time(durations: Durations, began_s: float, answer: Answer) -> None:
    if isinstance(answer, Later):
        answer.future.add_done_callback(lambda _: durations.add(perf_counter() - began_s))
    elif isinstance(answer, Applying):
        answer.task.add_done_callback(partial(_time_applied, durations, began_s))
    else:
        durations.add(perf_counter() - began_s)


def _time_applied(
    durations: Durations, began_s: float, task: asyncio.Task[Reply | Later | None]
) -> None:
    _time(durations, began_s, None if task.cancelled() or task.exception() else task.result())
