"""What the reactor and the code that answers frames hand to each other."""

import asyncio
from collections.abc import Callable
from typing import Any, NamedTuple

from kbroker.system.disk import FileRegion

# A whole frame with its size in front, in one piece or several.
Reply = bytes | list[bytes | FileRegion]


class DeferredResponse(NamedTuple):
    """A reply that is not known yet. The future is cancelled if the connection closes first."""

    future: asyncio.Future[Any]
    # A reply that takes long to encode is rendered as another `DeferredResponse`.
    render: Callable[[asyncio.Future[Any]], "Reply | DeferredResponse"]
    pauses: bool  # Whether the frames behind it must wait to be applied.


class Applying(NamedTuple):
    """A request that is being applied in slices. The frames behind it wait for the task, which is
    finished even if the connection closes, and whose result is the request's real answer."""

    task: asyncio.Task[Reply | DeferredResponse | None]


Answer = Reply | DeferredResponse | Applying | None  # None means no reply.
# Takes a frame without its size. The view is valid only during the call, unless the handler calls
# `ReceiveBuffer.keep_frames`.
FrameHandler = Callable[[memoryview], Answer]


class CloseConnectionError(Exception):
    """Closes the connection, once the replies to earlier frames are sent."""
