"""Ending a connection that may have ended already."""

import asyncio
from contextlib import suppress


def abort(transport: asyncio.WriteTransport) -> None:
    # asyncio trips over what it has let go of, if a close had to wait for the last bytes.
    with suppress(AttributeError):
        transport.abort()
