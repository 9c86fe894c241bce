"""Accepts HTTP connections under the Kafka listeners' limits and certificates."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from kbroker.config.broker import BrokerConfig
from kbroker.network.server import SocketServer
from kbroker.security.certificates import Certificates

_ACCEPT_RETRY_S = 0.25


def abort(transport: asyncio.WriteTransport) -> None:
    # asyncio raises this if an earlier close had to wait for the last bytes to be sent.
    with suppress(AttributeError):
        transport.abort()


class IdleTimeoutProtocol(asyncio.Protocol):
    """Wraps aiohttp's protocol, and aborts a connection that sends no request or stops reading."""

    def __init__(self, inner: Any, config: BrokerConfig) -> None:
        self.ended = asyncio.Event()
        self.transport: Any = None
        self._inner = inner
        self._config = config
        self._timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = transport
        self._inner.connection_made(transport)
        self._abort_after(self._config.handshake_ms)

    def data_received(self, data: bytes) -> None:
        self._inner.data_received(data)

    def eof_received(self) -> None:
        self._inner.eof_received()

    def pause_writing(self) -> None:
        self._abort_after(self._config.handshake_ms)
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self.cancel_timeout()
        self._inner.resume_writing()

    def connection_lost(self, error: Exception | None) -> None:
        self.cancel_timeout()
        self.ended.set()
        self._inner.connection_lost(error)

    def cancel_timeout(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _abort_after(self, delay_ms: int) -> None:
        self.cancel_timeout()
        self._timer = asyncio.get_running_loop().call_later(delay_ms / 1000, abort, self.transport)


def on_request(request: web.Request) -> None:
    """A connection that has sent a request may stay."""
    if request.transport:
        protocol: Any = request.transport.get_protocol()
        protocol.cancel_timeout()


@dataclass(eq=False)
class HttpAcceptor:
    _new_protocol: Callable[[], Any]
    _config: BrokerConfig
    _server: SocketServer
    _certificates: Certificates | None

    async def run(self, listener: socket.socket) -> None:
        loop, connection_quotas = asyncio.get_running_loop(), self._server.connection_quotas
        async with asyncio.TaskGroup() as connections:
            while True:
                try:
                    client, (host, *_) = await loop.sock_accept(listener)
                except OSError as error:
                    self._server.budget.complain(f"cannot accept an HTTP connection: {error}")
                    await asyncio.sleep(_ACCEPT_RETRY_S)
                    continue
                if reason := connection_quotas.rejection_reason(host, is_inter_broker=False):
                    self._server.budget.complain(
                        f"closing an HTTP connection from {host}: {reason}"
                    )
                    client.close()
                else:
                    connection_quotas.count(host, 1)
                    connections.create_task(self._serve(client, host))
                await asyncio.sleep(0)

    async def _serve(self, client: socket.socket, host: str) -> None:
        protocol, tls = IdleTimeoutProtocol(self._new_protocol(), self._config), dict[str, Any]()
        if self._certificates:
            timeout_s = self._config.handshake_ms / 1000
            tls = {"ssl": self._certificates.context(), "ssl_handshake_timeout": timeout_s}
        try:
            with suppress(OSError):  # Its TLS handshake failed.
                await asyncio.get_running_loop().connect_accepted_socket(
                    lambda: protocol, client, **tls
                )
                await protocol.ended.wait()
        finally:
            self._server.connection_quotas.count(host, -1)
            if protocol.transport:
                abort(protocol.transport)
