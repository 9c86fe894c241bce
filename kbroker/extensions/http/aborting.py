"""Aborts a connection that may be closed already."""

import asyncio
from contextlib import suppress


def abort(transport: asyncio.WriteTransport) -> None:
    # asyncio raises this if an earlier close had to wait for the last bytes to be sent.
    with suppress(AttributeError):
        transport.abort()
