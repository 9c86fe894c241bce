"""What a connection gets back for a request: a reply, or a `DeferredResponse`."""

from asyncio import CancelledError
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from kbroker.system.completion import Pending
from kbroker.system.disk import FileRegion

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

# A whole frame with its size in front, in one piece or several.
Reply = bytes | list[bytes | FileRegion]


class CloseConnectionError(Exception):
    """Closes the connection, once the replies to earlier frames are sent."""


def result_of(future: Pending[T]) -> T:
    try:
        return future.result()
    except CancelledError:
        raise CloseConnectionError("the broker is stopping") from None


@dataclass(slots=True)
class DeferredResponse(Generic[T_co]):
    """The only way for a request to wait. The future is cancelled if the connection closes first.
    An exception from it, or from `render`, closes the connection."""

    future: Pending[Any]
    # Takes the finished future. It may defer again, as for a reply that takes long to encode.
    render: Callable[[Any], "T_co | DeferredResponse[T_co]"] = result_of
    pauses: bool = True  # Whether the frames behind it must wait to be applied.
    # Whether the future is a task that is still applying the request. That always pauses the
    # connection, and the task is finished even if the connection closes.
    is_applying: bool = False

    async def wait(self) -> T_co:
        with suppress(Exception):  # `render` raises it again, or turns it into a reply.
            await self.future
        outcome = self.render(self.future)
        return await outcome.wait() if isinstance(outcome, DeferredResponse) else outcome


Answer = Reply | DeferredResponse[Reply] | None  # None means no reply.
# Takes a frame without its size. The view is valid only during the call, unless the handler calls
# `ReceiveBuffer.keep_frames`.
FrameHandler = Callable[[memoryview], Answer]
