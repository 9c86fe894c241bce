"""Fault injection: errors, delays and dropped replies for the next requests of an API."""

import asyncio
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, NoReturn

from kbroker.api.dispatch import Dispatcher
from kbroker.network.replies import Answer, CloseConnectionError, DeferredResponse, Reply
from kbroker.protocol.apis import Api
from kbroker.protocol.codec import read_request_header
from kbroker.protocol.errors import Error, MalformedError
from kbroker.system.ids import new_id

# The kit's own requests meet no fault. The id is random, so that no client under test has it.
OWN_CLIENT_ID = f"kbroker-test-kit-{new_id().hex()}"


@dataclass
class Fault:
    """With neither an error nor a delay, the reply is dropped."""

    api_key: int
    times: int
    client_id: str | None
    error: Error | None = None
    delay_ms: float | None = None


class Faults:
    def __init__(self) -> None:
        self.waiting: list[Fault] = []

    def handle(self, dispatcher: Dispatcher, frame: memoryview) -> Answer:
        fault = self._take(frame) if self.waiting else None
        if fault is None:
            # A fault may be meant for one of the frames behind it.
            return dispatcher.dispatch(frame, alone=bool(self.waiting))
        if fault.error is not None:
            return dispatcher.dispatch(frame, fault.error)
        if fault.delay_ms is not None:
            copy = memoryview(bytearray(frame))
            work = dispatcher.scheduler.start(_delayed(dispatcher, copy, fault.delay_ms))
            # Like a slow broker, it is applied even if its client has given up.
            return DeferredResponse(asyncio.shield(work))
        return _drop_once_known(dispatcher.dispatch(frame, alone=True))

    def _take(self, frame: memoryview) -> Fault | None:
        try:
            key, _, _, client_id, _ = read_request_header(frame)
        except MalformedError:
            return None
        for number, fault in enumerate(self.waiting if client_id != OWN_CLIENT_ID else ()):
            if fault.api_key == key and fault.client_id in (None, client_id):
                fault.times -= 1
                if not fault.times:
                    del self.waiting[number]
                return fault
        return None


def api_key(name: str) -> int:
    """Accepts any spelling of an API's name, such as `OffsetCommit` or `offset_commit`."""
    keys = {api.title: api.key for api in Api}
    return keys[_spelt_as(name, list(keys), "an API that kbroker serves")]


def error_code(error: str | int) -> Error:
    names = {each.value: each.name for each in Error if each}
    name = names.get(error, str(error)) if isinstance(error, int) else error
    return Error[_spelt_as(name, list(names.values()), "a Kafka error that kbroker knows")]


def _spelt_as(given: str, names: list[str], kind: str) -> str:
    by_letters = {name.replace("_", "").lower(): name for name in names}
    letters = given.replace("_", "").lower()
    if letters not in by_letters:
        closest = by_letters[get_close_matches(letters, by_letters, 1, 0)[0]]
        raise ValueError(f"{given!r} is not {kind}; the closest is {closest!r}")
    return by_letters[letters]


async def _delayed(dispatcher: Dispatcher, frame: memoryview, delay_ms: float) -> Reply:
    await dispatcher.scheduler.sleep(delay_ms)
    reply = dispatcher.dispatch(frame, alone=True)
    return (await reply.wait() if isinstance(reply, DeferredResponse) else reply) or b""


def _drop_once_known(reply: Answer) -> DeferredResponse[Reply]:
    if not isinstance(reply, DeferredResponse):
        _drop()
    if reply.is_applying:
        return DeferredResponse(
            reply.future, lambda task: _drop_once_known(reply.render(task)), is_applying=True
        )
    return DeferredResponse(reply.future, _drop)


def _drop(_: Any = None) -> NoReturn:
    raise CloseConnectionError("a test asked for its reply to be dropped")
