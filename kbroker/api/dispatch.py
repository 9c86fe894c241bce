"""Dispatches each of a connection's frames to a fast path or to its API's route."""

from collections.abc import Callable, Generator
from functools import partial
from types import CoroutineType
from typing import TypeVar, cast

from kbroker.api.call import Call
from kbroker.api.offset_commit_fast_path import OffsetCommitFastPath
from kbroker.api.produce_fast_path import ProduceFastPath
from kbroker.api.router import ApiRouter, ApiVersionsTooNewError
from kbroker.api.sasl_authenticator import SaslAuthenticator
from kbroker.network.replies import Answer, CloseConnectionError, DeferredResponse
from kbroker.network.server import ClientConnection
from kbroker.observe.metrics import DurationHistogram
from kbroker.protocol.apis import Api
from kbroker.protocol.codec import read_request_header, skip_header_tags
from kbroker.protocol.errors import ApiError, Error, MalformedError
from kbroker.protocol.reader import PLAIN_READER_BYTES
from kbroker.replication.append_queue import AppendQueue
from kbroker.security.authorizer import OWN_USER, Authorizer
from kbroker.security.credential_provider import CredentialProvider
from kbroker.system import seams
from kbroker.system.completion import Pending
from kbroker.system.steps import Steps, begin, take_permit
from kbroker.system.threads import ConcurrencyLimit

_UNTIMED_PRODUCES = 31  # In a row. Timing each would add some percent to its cost.
_MAX_COPIED_BYTES = 256 * 1024
_LARGE_ITEMS = 10_000
# An item can take a hundred times its bytes in memory, so few requests may decode very many.
STEPS_WITHOUT_PERMIT = 800  # About 50,000 items.
_HUGE_REQUESTS = ConcurrencyLimit("huge requests", 2)
_PRODUCE_KEY, _COMMIT_KEY = Api.PRODUCE.key, Api.OFFSET_COMMIT.key
_PRODUCE_KEY_BYTES = _PRODUCE_KEY.to_bytes(2)

T = TypeVar("T")
CallFactory = Callable[[ClientConnection, str, int, Authorizer, SaslAuthenticator | None], Call]


class Dispatcher:
    """Answers the frames of one connection."""

    def __init__(
        self,
        peer: ClientConnection,
        authorizer: Authorizer,
        credentials: CredentialProvider,
        router: ApiRouter,
        new_call: CallFactory,
    ) -> None:
        self._peer, self._authorizer = peer, authorizer
        self._router, self._new_call = router, new_call
        call = new_call(peer, "", 0, authorizer, None)
        self.scheduler, self._threads = call.scheduler, call.threads
        self._metrics, self._quotas = call.metrics, call.quotas.rates
        self._commits: OffsetCommitFastPath | None = None
        self._produces: ProduceFastPath | None = None
        self._appends = AppendQueue(call.replicas)
        self._untimed_left = 0
        self._produce_times = (
            call.metrics.requests[_PRODUCE_KEY] if call.metrics else DurationHistogram()
        )
        self._authenticator: SaslAuthenticator | None = None
        if peer.is_own:
            authorizer.become(OWN_USER)
            authorizer.is_checked = False
        elif credentials.listeners[peer.listener_name].listener.protocol != "PLAINTEXT":
            delay_ms = call.config.failed_login_delay_ms
            self._authenticator = SaslAuthenticator(
                peer, authorizer, credentials, call.scheduler, delay_ms
            )

    def dispatch(self, frame: memoryview, error: Error = Error.NONE, alone: bool = False) -> Answer:
        """With an error, the request fails instead of being applied. Unless `alone` is set,
        the produce fast path may take the following frames in the receive buffer too."""
        if self._authenticator and (token := self._authenticator.screen(frame)):
            return token
        metrics = self._metrics
        began_s = seams.perf_counter() if metrics else 0
        reply: Answer = None
        if not (error or self._quotas or self._appends.runs):
            if self._produces and (reply := self._produces.attempt(frame, alone)) is not None:
                if metrics and self._is_untimed(self._produces.taken):
                    return reply or None  # Empty for `acks=0`.
            elif self._commits:
                reply = self._commits.attempt(frame)
        if reply is None:
            reply = self._serve(frame, error)
        if metrics:
            _time(metrics.requests[int.from_bytes(frame[:2])], began_s, reply)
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
        answer = begin(self._answer(frame, error), self._threads)
        if not isinstance(answer, CoroutineType):
            return cast(Answer, answer)
        if is_view:
            self._peer.receive_buffer.keep_frames()
        return DeferredResponse(self.scheduler.start(answer), is_applying=True)

    def _answer(self, frame: memoryview, error: Error) -> Steps[Answer]:
        try:
            key, version, correlation_id, client_id, position = read_request_header(frame)
            if self._appends.runs and (error or key != _PRODUCE_KEY):
                yield from self._appends.drain()  # It must see the writes that came before it.
            route = self._router.route_for(key, version)
            if route.is_flexible:
                position = skip_header_tags(frame, position)
            if len(frame) <= PLAIN_READER_BYTES:
                request, items, has_permit = route.read(frame, position), 0, False
            else:
                reading = route.read_in_steps(frame, position)
                (request, items), has_permit = yield from _decode(reading)
        except MalformedError as fault:
            raise CloseConnectionError(f"a malformed request: {fault}") from None
        except ApiVersionsTooNewError:
            route, failure = self._router.route_for(key, 0), ApiError(Error.UNSUPPORTED_VERSION)
            call = self._new_call(self._peer, client_id, 0, self._authorizer, None)
            return (yield from route.answer_with(failure, None, call, correlation_id))
        call = self._new_call(self._peer, client_id, version, self._authorizer, self._authenticator)
        call.is_large, call.has_permit = items > _LARGE_ITEMS, has_permit
        if key == _PRODUCE_KEY:
            call.appends = self._appends
        if error:
            failure = ApiError(error)
            return (yield from route.answer_with(failure, request, call, correlation_id))
        if key == _PRODUCE_KEY:
            self._produces = self._produces or ProduceFastPath(self._peer.receive_buffer)
            self._produces.learn(request, call, route.encode)
        elif key == _COMMIT_KEY:
            self._commits = self._commits or OffsetCommitFastPath()
            self._commits.learn(request, len(frame), call, route.encode)
        return (yield from route.answer(request, len(frame), call, correlation_id))


def _decode(reading: Generator[None, None, T]) -> Steps[tuple[T, bool]]:
    """Returns the decoded request, and whether a permit for its memory was taken."""
    try:
        for _ in range(STEPS_WITHOUT_PERMIT):
            yield next(reading)
    except StopIteration as end:
        return cast(T, end.value), False
    yield from take_permit(_HUGE_REQUESTS)
    return (yield from reading), True


def _time(durations: DurationHistogram, began_s: float, answer: Answer) -> None:
    if not isinstance(answer, DeferredResponse):
        durations.add(seams.perf_counter() - began_s)
    elif answer.is_applying:
        answer.future.add_done_callback(partial(_time_applied, durations, began_s))
    else:
        answer.future.add_done_callback(lambda _: durations.add(seams.perf_counter() - began_s))


def _time_applied(durations: DurationHistogram, began_s: float, task: Pending[Answer]) -> None:
    _time(durations, began_s, None if task.cancelled() or task.exception() else task.result())
