"""One version of one API: its codec, its guards and its handler."""

import asyncio
import logging
import struct
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from types import CoroutineType, GeneratorType
from typing import Any, TypeVar, cast

from kbroker.api.call import Call
from kbroker.api.guards import Amend, joined
from kbroker.api.repeats import ASKED, check_repeats
from kbroker.api.table import OWN, SERVED
from kbroker.network.replies import HangUpError, Later, Reply
from kbroker.observe.bus import CHANGE
from kbroker.protocol.apis import Api
from kbroker.protocol.errors import RefusalError
from kbroker.protocol.reader import reader_for
from kbroker.protocol.writer import writer_for
from kbroker.system.disk import FileRegion
from kbroker.system.steps import Steps, as_steps, begin

logger = logging.getLogger(__name__)

_ALL = SERVED | OWN
_BY_KEY = {api.key: api for api in _ALL}
_HEADER = struct.Struct(">ii")
_HEADER_WITH_TAGS = struct.Struct(">iix")
_SIZE_BYTES = 4

T = TypeVar("T")
Render = Callable[[asyncio.Future[object]], Reply | Later]  # Takes a handler's outcome.


class Route:
    """One version of one API. It is built on first use, which keeps start-up short."""

    def __init__(self, api: Api, version: int) -> None:
        module = import_module(f"kbroker.api.{api.name.lower()}")
        self.api = api
        self.handle = module.handle
        self.refuse = module.refuse
        self.pauses = not _ALL[api].is_pipelined
        self.is_flexible = api.is_flexible(version)
        self.read = reader_for(api.request_type, version, self.is_flexible)
        self._write = writer_for(api.response_type, version, self.is_flexible)
        self._header = _HEADER_WITH_TAGS if api.has_response_header_tags(version) else _HEADER
        self._asked = ASKED.get(api)
        self._may_hold_regions = api in (Api.FETCH, Api.SHARE_FETCH)

    def answer(
        self, request: object, size: int, call: Call, correlation_id: int
    ) -> Steps[Reply | Later | None]:
        """The request has been applied when these steps end, unless its handler is a coroutine."""
        amend = watch = None
        if call.services.measures or CHANGE in call.services.bus.wanted:
            watch = _observing().watch(self.api, request, call)
        try:
            if call.access.is_checked or call.services.throttle.rates:
                amend = self._guard(request, size, call)
            if self._asked:
                check_repeats(self._asked(request))
            response = self.handle(request, call)
            if isinstance(response, GeneratorType):
                response = yield from response
        except RefusalError as refusal:
            response = yield from as_steps(self.refuse(request, refusal, call))
        if watch:
            amend = joined([amend, watch])
        pauses, source = self.pauses, response
        if isinstance(response, CoroutineType):
            pauses = True  # It has yet to be applied.
            source, response = _start_shielded(response, call)
        if isinstance(response, asyncio.Future):
            render: Render = partial(self._render, request, call, amend, correlation_id)
            if watch:
                render = _even_if_unsent(render, source, watch)
            return Later(response, render, pauses)
        if amend:
            amend(response)
        return None if response is None else self.encode(response, correlation_id)

    def answer_with(
        self, refusal: RefusalError, request: object, call: Call, correlation_id: int
    ) -> Steps[Reply]:
        response = yield from as_steps(self.refuse(request, refusal, call))
        return self.encode(response, correlation_id)

    def _guard(self, request: object, size: int, call: Call) -> Amend | None:
        from kbroker.api.rules import RULES  # Most brokers never need them.
        from kbroker.api.throttling import meter

        denials = RULES[self.api](request, call) if call.access.is_checked else None
        return joined(
            [denials, meter(request, size, call) if call.services.throttle.rates else None]
        )

    def encode(self, response: object, correlation_id: int) -> Reply:
        parts: list[Any] = []
        self._write(response, parts)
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
        amend: Amend | None,
        correlation_id: int,
        outcome: asyncio.Future[object],
    ) -> Reply | Later:
        if outcome.cancelled():
            raise HangUpError("the broker is stopping")
        steps = self._conclude(request, call, amend, correlation_id, outcome)
        reply = begin(steps, call.services.threads)
        if not isinstance(reply, CoroutineType):
            return cast(Reply, reply)
        return Later(_start_shielded(reply, call)[1], _rendered, pauses=False)

    def _conclude(
        self,
        request: object,
        call: Call,
        amend: Amend | None,
        correlation_id: int,
        outcome: asyncio.Future[object],
    ) -> Steps[Reply]:
        try:
            response = outcome.result()
        except RefusalError as refusal:
            response = yield from as_steps(self.refuse(request, refusal, call))
        if amend:
            amend(response)
        return b"" if response is None else self.encode(response, correlation_id)


def _rendered(outcome: asyncio.Future[Reply]) -> Reply:
    if outcome.cancelled():
        raise HangUpError("the broker is stopping")
    return outcome.result()


def _start_shielded(
    work: Coroutine[Any, Any, T], call: Call
) -> tuple[asyncio.Task[T], asyncio.Future[T]]:
    """Returns the task, and a future of it that the connection may cancel: a change that has begun
    is finished even if the client leaves."""
    task = call.services.scheduler.start(work)
    shield = asyncio.shield(task)
    task.add_done_callback(partial(_look_at_abandoned, shield))
    return task, shield


@cache
def _observing() -> Any:
    return import_module("kbroker.api.observing")  # Most brokers in tests never need it.


def _even_if_unsent(render: Render, source: asyncio.Future[object], watch: Amend) -> Render:
    """Renders once, as soon as the handler ends, so that a client cannot slip away unaudited."""
    rendered: list[Reply | Later] = []

    def once(outcome: asyncio.Future[object]) -> Reply | Later:
        if not rendered:
            rendered.append(render(outcome))
        if not outcome.cancelled():
            outcome.exception()  # It may be the shield's copy, which asyncio would call unseen.
        return rendered[0]

    def on_done(outcome: asyncio.Future[object]) -> None:
        if outcome.cancelled():
            watch(None)
        elif isinstance(outcome.exception(), RefusalError | None):
            with suppress(HangUpError):  # The reply's turn raises it again.
                once(outcome)

    source.add_done_callback(on_done)
    return once


def _look_at_abandoned(reply: asyncio.Future[Any], task: asyncio.Task[Any]) -> None:
    """Or asyncio would log each refusal whose client has left."""
    error = None if task.cancelled() else task.exception()
    if error and reply.cancelled() and not isinstance(error, RefusalError | HangUpError):
        logger.error("a request whose client has left met a bug", exc_info=error)


class TooNewError(Exception):
    """ApiVersions in a version that we lack, which is how a newer client finds out ours."""


@cache
def route_for(key: int, version: int) -> Route:
    api = _BY_KEY.get(key)
    if api is None:
        raise HangUpError(f"API key {key} is not served")
    if version in api.versions:
        return Route(api, version)
    if api is Api.API_VERSIONS:
        raise TooNewError
    raise HangUpError(f"{api.title} v{version} is not served")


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
