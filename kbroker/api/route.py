"""One version of one API: its codec, its guards and its handler."""

import asyncio
import logging
import struct
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import cache, cached_property, partial
from importlib import import_module
from types import CoroutineType, GeneratorType
from typing import Any, TypeVar, cast

from kbroker.api.acl_rules import chain_hooks
from kbroker.api.call import Call
from kbroker.api.duplicates import check_duplicates
from kbroker.api.handler import ApiHandler, ResponseHook
from kbroker.api.request_quotas import meter
from kbroker.network.replies import CloseConnectionError, DeferredResponse, Reply
from kbroker.observe.event_bus import CHANGE
from kbroker.protocol.apis import Api
from kbroker.protocol.errors import ApiError
from kbroker.protocol.reader import PacedReader, paced_reader_for, reader_for
from kbroker.protocol.writer import PLAIN_WRITER_ITEMS, paced_writer_for, writer_for
from kbroker.system.bulk import free_in_steps
from kbroker.system.disk import FileRegion
from kbroker.system.steps import Steps, as_steps, begin, detach, paced

logger = logging.getLogger(__name__)

_HEADER = struct.Struct(">ii")
_HEADER_WITH_TAGS = struct.Struct(">iix")
_SIZE_BYTES = 4
_LARGE_PIECES = 64  # Of a reply from the paced writer.

T = TypeVar("T")
Render = Callable[[asyncio.Future[object]], Reply | DeferredResponse]  # Takes a handler's outcome.


class Route:
    """One version of one API. It is built on first use, which keeps start-up short."""

    def __init__(self, api: Api, version: int, handler: ApiHandler[Any, Any]) -> None:
        self._handler = handler
        self.api = api
        self._version = version
        self.handle = handler.handle
        self.error_response = handler.error_response
        self.pauses = not handler.is_pipelined
        self.is_flexible = api.is_flexible(version)
        self.read = reader_for(api.request_type, version, self.is_flexible)
        self._write = writer_for(api.response_type, version, self.is_flexible)
        self._header = _HEADER_WITH_TAGS if api.has_response_header_tags(version) else _HEADER
        self._may_hold_regions = handler.sends_file_regions

    @cached_property
    def read_in_steps(self) -> PacedReader:
        return paced_reader_for(self.api.request_type, self._version, self.is_flexible)

    def answer(
        self, request: object, size: int, call: Call, correlation_id: int
    ) -> Steps[Reply | DeferredResponse | None]:
        """The request has been applied when these steps end, unless its handler is a coroutine."""
        amend = watch = None
        response: Any
        if call.metrics or CHANGE in call.bus.wanted:
            watch = yield from _observing().watch(self.api, self._handler, request, call)
        try:
            if call.authorizer.is_checked or call.quotas.rates:
                amend = yield from self._guard(request, size, call)
            if self._handler.duplicate_keys:
                yield from check_duplicates(self._handler.duplicate_keys(request))
            response = self.handle(request, call)
            if isinstance(response, GeneratorType):
                response = yield from response
        except ApiError as refusal:
            response = yield from as_steps(self.error_response(request, refusal, call))
        if watch:
            amend = chain_hooks([amend, watch])
        pauses, source = self.pauses, response
        if isinstance(response, CoroutineType):
            pauses = True  # It has yet to be applied.
            source, response = _start_shielded(response, call)
        if isinstance(response, asyncio.Future):
            render: Render = partial(self._render, request, call, amend, correlation_id)
            if watch:
                render = _even_if_unsent(render, source, watch, call)
            return DeferredResponse(response, render, pauses)
        return (yield from self._reply(request, response, amend, call, correlation_id)) or None

    def answer_with(
        self, refusal: ApiError, request: object, call: Call, correlation_id: int
    ) -> Steps[Reply]:
        response = yield from as_steps(self.error_response(request, refusal, call))
        return (yield from self._reply(request, response, None, call, correlation_id))

    def _guard(self, request: object, size: int, call: Call) -> Steps[ResponseHook[Any] | None]:
        denials = None
        if call.authorizer.is_checked:
            denials = yield from as_steps(self._handler.acl(request, call))
        return chain_hooks([denials, meter(request, size, call) if call.quotas.rates else None])

    def encode(self, response: object, correlation_id: int) -> Reply:
        """In one step, for a response that is known to be small."""
        parts: list[Any] = []
        self._write(response, parts)
        return self._frame(parts, correlation_id)

    def _frame(self, parts: list[Any], correlation_id: int) -> Reply:
        header = self._header
        if not self._may_hold_regions:
            body = b"".join(parts)
            return header.pack(header.size - _SIZE_BYTES + len(body), correlation_id) + body
        size = header.size - _SIZE_BYTES + sum(map(len, parts))
        return _join_around_regions([header.pack(size, correlation_id), *parts])

    def _render(
        self,
        request: object,
        call: Call,
        amend: ResponseHook[Any] | None,
        correlation_id: int,
        outcome: asyncio.Future[object],
    ) -> Reply | DeferredResponse:
        if outcome.cancelled():
            raise CloseConnectionError("the broker is stopping")
        steps = self._conclude(request, call, amend, correlation_id, outcome)
        reply = begin(steps, call.threads)
        if not isinstance(reply, CoroutineType):
            return cast(Reply, reply)
        return DeferredResponse(_start_shielded(reply, call)[1], _rendered, pauses=False)

    def _conclude(
        self,
        request: object,
        call: Call,
        amend: ResponseHook[Any] | None,
        correlation_id: int,
        outcome: asyncio.Future[object],
    ) -> Steps[Reply]:
        try:
            response = outcome.result()
        except ApiError as refusal:
            response = yield from as_steps(self.error_response(request, refusal, call))
        return (yield from self._reply(request, response, amend, call, correlation_id))

    def _reply(
        self,
        request: object,
        response: object,
        amend: ResponseHook[Any] | None,
        call: Call,
        correlation_id: int,
    ) -> Steps[Reply]:
        """It is empty if there is no response."""
        if amend:
            yield from amend(response) or ()
        parts: list[Any] = []
        is_large = call.is_large
        if response is None:
            reply: Reply = b""
        elif self._write(response, parts, PLAIN_WRITER_ITEMS):
            reply = self._frame(parts, correlation_id)
        else:
            reply = yield from self._encode_in_steps(response, correlation_id)
            is_large = is_large or len(reply) > _LARGE_PIECES
        if is_large:  # The task begins in the next turn, when nothing else refers to them.
            call.scheduler.spawn(paced(free_in_steps([request, response]), call.threads))
        return reply

    def _encode_in_steps(self, response: object, correlation_id: int) -> Steps[Reply]:
        write = paced_writer_for(self.api.response_type, self._version, self.is_flexible)
        pieces: list[Any] = [b""]
        yield from write(response, pieces)
        size = self._header.size - _SIZE_BYTES + sum(map(len, pieces))
        pieces[0] = self._header.pack(size, correlation_id)
        return pieces


def _rendered(outcome: asyncio.Future[Reply]) -> Reply:
    if outcome.cancelled():
        raise CloseConnectionError("the broker is stopping")
    return outcome.result()


def _start_shielded(
    work: Coroutine[Any, Any, T], call: Call
) -> tuple[asyncio.Task[T], asyncio.Future[T]]:
    """Returns the task, and a future of it that the connection may cancel: a change that has begun
    is finished even if the client leaves."""
    task = call.scheduler.start(work)
    shield = asyncio.shield(task)
    task.add_done_callback(partial(_look_at_abandoned, shield))
    return task, shield


@cache
def _observing() -> Any:
    return import_module("kbroker.api.request_observer")  # Most brokers in tests never need it.


def _even_if_unsent(
    render: Render, source: asyncio.Future[object], watch: ResponseHook[Any], call: Call
) -> Render:
    """Renders once, as soon as the handler ends, so that a client cannot slip away unaudited."""
    rendered: list[Reply | DeferredResponse] = []

    def once(outcome: asyncio.Future[object]) -> Reply | DeferredResponse:
        if not rendered:
            rendered.append(render(outcome))
        if not outcome.cancelled():
            outcome.exception()  # It may be the shield's copy, which asyncio would call unseen.
        return rendered[0]

    def on_done(outcome: asyncio.Future[object]) -> None:
        if outcome.cancelled():
            detach(as_steps(watch(None)), call.scheduler, call.threads)
        elif isinstance(outcome.exception(), ApiError | None):
            with suppress(CloseConnectionError):  # The reply's turn raises it again.
                once(outcome)

    source.add_done_callback(on_done)
    return once


def _look_at_abandoned(reply: asyncio.Future[Any], task: asyncio.Task[Any]) -> None:
    """Or asyncio would log each refusal whose client has left."""
    error = None if task.cancelled() else task.exception()
    if error and reply.cancelled() and not isinstance(error, ApiError | CloseConnectionError):
        logger.error("a request whose client has left met a bug", exc_info=error)


def _join_around_regions(parts: list[bytes | FileRegion]) -> Reply:
    pieces: list[bytes | FileRegion] = []
    run: list[bytes] = []
    for part in parts:
        if isinstance(part, FileRegion):
            pieces += (b"".join(run), part)
            run.clear()
        else:
            run.append(part)
    if not pieces:
        return b"".join(run)
    return [*pieces, b"".join(run)] if run else pieces
