"""Serves one version of one API: authorizes a request, calls its handler and encodes the reply."""

from __future__ import annotations  # Or each request would evaluate its closures' annotations.

import asyncio
import logging
import struct
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module
from itertools import chain
from types import CoroutineType, GeneratorType
from typing import Any, cast

from kbroker.api.acl_rules import chain_hooks
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, ResponseHook
from kbroker.api.request_quotas import charge_produce
from kbroker.network.replies import CloseConnectionError, DeferredResponse, Reply
from kbroker.observe.event_bus import CHANGE
from kbroker.protocol.apis import Api
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.reader import PacedReader, paced_reader_for, reader_for
from kbroker.protocol.writer import PLAIN_WRITER_ITEMS, paced_writer_for, writer_for
from kbroker.system.bulk import distinct_in_steps, free_in_steps
from kbroker.system.completion import Pending
from kbroker.system.disk import FileRegion
from kbroker.system.scheduler import resolve
from kbroker.system.steps import Steps, as_steps, begin, detach, paced

logger = logging.getLogger(__name__)

MAX_DUPLICATES = 100
_HEADER = struct.Struct(">ii")
_HEADER_WITH_TAGS = struct.Struct(">iix")
_SIZE_BYTES = 4
_LARGE_PIECES = 64  # In a reply from the paced writer.

_Hook = ResponseHook[Any] | None
_Rendered = Reply | DeferredResponse[Reply]
_Render = Callable[[Pending[Any]], _Rendered]


class Route:
    def __init__(self, api: Api, version: int, handler: ApiHandler[Any, Any]) -> None:
        self.api, self._version, self._handler = api, version, handler
        self.handle, self.error_response = handler.handle, handler.error_response
        self.is_flexible = api.is_flexible(version)
        self.read = reader_for(api.request_type, version, self.is_flexible)
        self._write = writer_for(api.response_type, version, self.is_flexible)
        self._header = _HEADER_WITH_TAGS if api.has_response_header_tags(version) else _HEADER

    @cached_property
    def read_in_steps(self) -> PacedReader:
        return paced_reader_for(self.api.request_type, self._version, self.is_flexible)

    def answer(
        self, request: object, size: int, call: Call, correlation_id: int
    ) -> Steps[_Rendered]:
        """The reply is empty if the request needs none."""
        handler, hook, observer = self._handler, None, None
        call.is_pipelined = handler.is_pipelined
        if call.metrics or CHANGE in call.replicas.bus.wanted:
            observer = yield from _observer_module().observe(self.api, handler, request, call)
        try:
            if call.authorizer.is_checked:
                hook = yield from as_steps(handler.acl(request, call))
            if call.quotas.rates:
                hook = chain_hooks([hook, charge_produce(request, size, call)])
            if handler.duplicate_keys:
                yield from _check_duplicates(handler.duplicate_keys(request))
            response = self.handle(request, call)
            if isinstance(response, GeneratorType):
                response = yield from response
        except ApiError as error:
            response = yield from as_steps(self.error_response(request, error, call))
        if observer:
            hook = chain_hooks([hook, observer])
        if isinstance(response, DeferredResponse):
            return self._defer(request, response, hook, observer, call, correlation_id)
        return (yield from self._reply(request, response, hook, call, correlation_id))

    def answer_with(
        self, error: ApiError, request: object, call: Call, correlation_id: int, hook: _Hook = None
    ) -> Steps[Reply]:
        response = yield from as_steps(self.error_response(request, error, call))
        return (yield from self._reply(request, response, hook, call, correlation_id))

    def encode(self, response: object, correlation_id: int) -> Reply:
        """Encodes in one step, for a response that is known to be small."""
        parts: list[Any] = []
        self._write(response, parts)
        return self._frame(parts, correlation_id)

    def _frame(self, parts: list[Any], correlation_id: int) -> Reply:
        header = self._header
        if not (self._handler.sends_file_regions and FileRegion in map(type, parts)):
            body = b"".join(parts)
            return header.pack(header.size - _SIZE_BYTES + len(body), correlation_id) + body
        size = header.size - _SIZE_BYTES + sum(map(len, parts))
        return _join_around_regions([header.pack(size, correlation_id), *parts])

    def _defer(
        self,
        request: object,
        deferred: DeferredResponse[Any],
        hook: _Hook,
        observer: _Hook,
        call: Call,
        correlation_id: int,
    ) -> DeferredResponse[Reply]:
        """Turns a handler's deferred response into the connection's deferred reply."""

        def render(future: Pending[Any]) -> _Rendered:
            try:
                response = deferred.render(future)
            except ApiError as error:
                steps = self.answer_with(error, request, call, correlation_id, hook)
            else:
                if isinstance(response, DeferredResponse):
                    return self._defer(request, response, hook, observer, call, correlation_id)
                parts: list[Any] = []
                has_steps = hook or call.is_large or response is None
                if not has_steps and self._write(response, parts, PLAIN_WRITER_ITEMS):
                    return self._frame(parts, correlation_id)
                steps = self._reply(request, response, hook, call, correlation_id)
            reply = begin(steps, call.threads)
            if not isinstance(reply, CoroutineType):
                return cast(_Rendered, reply)
            return DeferredResponse(_shielded(call.scheduler.start(reply)), pauses=False)

        source = deferred.future
        return DeferredResponse(
            _shielded(source) if deferred.is_applying else source,
            _even_if_unsent(render, source, observer, call) if observer else render,
            deferred.pauses,
        )

    def _reply(
        self, request: object, response: object, hook: _Hook, call: Call, correlation_id: int
    ) -> Steps[Reply]:
        if hook:
            yield from hook(response) or ()
        parts: list[Any] = []
        is_large = call.is_large
        if response is None:
            reply: Reply = b""
        elif self._write(response, parts, PLAIN_WRITER_ITEMS):
            reply = self._frame(parts, correlation_id)
        else:
            reply = yield from self._encode_in_steps(response, correlation_id)
            is_large = is_large or len(reply) > _LARGE_PIECES
        if is_large:  # The task begins in the next turn, when nothing else refers to the two.
            call.scheduler.spawn(paced(free_in_steps([request, response]), call.threads))
        return reply

    def _encode_in_steps(self, response: object, correlation_id: int) -> Steps[Reply]:
        write = paced_writer_for(self.api.response_type, self._version, self.is_flexible)
        pieces: list[Any] = [b""]
        yield from write(response, pieces)
        size = self._header.size - _SIZE_BYTES + sum(map(len, pieces))
        pieces[0] = self._header.pack(size, correlation_id)
        return pieces


def _shielded(task: Pending[Any]) -> asyncio.Future[Any]:
    """The connection may cancel the result: a change that has begun is still finished. From
    Python 3.14, `asyncio.shield` would log each `ApiError` whose client has left."""
    shield = asyncio.get_running_loop().create_future()

    def pass_on(_: object) -> None:
        if task.cancelled():
            shield.cancel()
        elif (error := task.exception()) is None:
            resolve(shield, task.result())
        elif not shield.cancelled():
            shield.set_exception(error)
        elif not isinstance(error, ApiError | CloseConnectionError):
            logger.error("a request whose client has left met a bug", exc_info=error)

    task.add_done_callback(pass_on)
    return shield


@cache
def _observer_module() -> Any:
    return import_module("kbroker.api.request_observer")  # Most brokers in tests never need it.


def _even_if_unsent(
    render: _Render, source: Pending[Any], observer: ResponseHook[Any], call: Call
) -> _Render:
    """Renders once, as soon as the handler ends, so that a client which leaves is still audited."""
    rendered: list[_Rendered | Exception] = []

    def on_done(future: Pending[Any]) -> None:
        if future.cancelled():
            detach(as_steps(observer(None)), call.scheduler, call.threads)
        elif isinstance(future.exception(), ApiError | None):
            with suppress(Exception):  # The connection gets it when the reply's turn comes.
                render_once(future)

    def render_once(future: Pending[Any]) -> _Rendered:
        if not future.cancelled():
            future.exception()  # It may be the shield's copy, which asyncio would log as unseen.
        if not rendered:
            try:
                rendered.append(render(future))
            except Exception as error:  # noqa: BLE001
                rendered.append(error)
        if isinstance(rendered[0], Exception):
            raise rendered[0]
        return rendered[0]

    source.add_done_callback(on_done)
    return render_once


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


def _check_duplicates(keys: Iterable[Hashable | None]) -> Steps[None]:
    """A small request must not draw a huge reply by repeating a name."""
    count = 0

    def counted(name: Hashable | None) -> Hashable | None:
        nonlocal count
        count += name is not None
        return name

    names = yield from distinct_in_steps(chain([None], map(counted, keys)))
    duplicates = count - (len(names) - 1)
    yield from free_in_steps(names)
    if duplicates > MAX_DUPLICATES:
        raise ApiError(Error.INVALID_REQUEST, f"It has more than {MAX_DUPLICATES} repeats.")
