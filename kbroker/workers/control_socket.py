"""The socket between a worker and its parent: one JSON object a line."""

import asyncio
import json
import socket
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, Self

_MAX_LINE_BYTES = 1024 * 1024 * 1024  # A snapshot of the metadata is one line.

Message = dict[str, Any]


class ControlSocket:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def over(cls, end: socket.socket) -> Self:
        return cls(*await asyncio.open_connection(sock=end, limit=_MAX_LINE_BYTES))

    def send(self, **message: object) -> None:
        """Each side waits for an answer before it sends more, which bounds the buffer."""
        if not self._writer.is_closing():
            self._writer.write(json.dumps(message).encode() + b"\n")

    async def __aiter__(self) -> AsyncIterator[Message]:
        """Yields messages until the other side closes the socket."""
        with suppress(ConnectionError):
            while (line := await self._reader.readline()).endswith(b"\n"):
                yield json.loads(line)

    def close(self) -> None:
        self._writer.close()
