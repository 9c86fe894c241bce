"""The socket server accepts connections on each listener, and closes idle ones."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from functools import partial
from math import inf
from typing import NamedTuple

from kbroker.config.broker import BrokerConfig
from kbroker.config.listeners import ANY_HOSTS, Address, Listener
from kbroker.network.binding import listen
from kbroker.network.connection import Connection
from kbroker.network.connection_budget import ConnectionBudget
from kbroker.network.connection_quotas import ConnectionQuotas
from kbroker.network.receive_buffer import BufferPool, ReceiveBuffer
from kbroker.network.replies import FrameHandler
from kbroker.network.tls import Stream, TlsStream
from kbroker.system import seams
from kbroker.system.scheduler import Scheduler

_MAX_ACCEPTS_PER_TURN = 16
_IDLE_TICKS = 10
_ACCEPT_RETRY_S = 0.25


class ClientConnection:
    """A client, as the code that answers its frames sees it."""

    connection: Connection
    receive_buffer: ReceiveBuffer
    admit: Callable[[], None]  # Lifts the limits that hold until authentication.
    tls: TlsStream | None = None
    is_own = False  # The broker's own code, which needs no login.
    audited_commit_ms = -inf

    def __init__(self, host: str, listener_name: str) -> None:
        self.host = host
        self.listener_name = listener_name
        self.on_close: dict[Callable[[], None], None] = {}


class Endpoint(NamedTuple):
    bound: Address
    advertised: Address


class SocketServer:
    def __init__(self, config: BrokerConfig, scheduler: Scheduler) -> None:
        """Timeouts use real time, so a test that moves the clock keeps its connections."""
        self.budget = ConnectionBudget(config)
        self.connection_quotas = ConnectionQuotas(config)
        self.endpoints: dict[str, Endpoint] = {}
        self._loop = asyncio.get_running_loop()
        self._config = config
        self._settle = scheduler.settle
        self._buffers = BufferPool()
        self._sockets: dict[socket.socket, Listener] = {}
        self._contexts: dict[str, Callable[[], ssl.SSLContext] | None] = {}
        self._connections: dict[Connection, ClientConnection] = {}
        self._handshakes: dict[Connection, asyncio.TimerHandle] = {}
        self._ticking: asyncio.TimerHandle | None = None

    def bind(self, listener: Listener, tls: Callable[[], ssl.SSLContext] | None) -> None:
        """Takes the port. Clients queue in the kernel until `serve` is called."""
        sockets = listen(listener.bind)
        self._sockets |= dict.fromkeys(sockets, listener)
        self._contexts[listener.name] = tls
        bound = Address(listener.bind.host or "0.0.0.0", sockets[0].getsockname()[1])
        host, port = listener.advertised or bound
        advertised = Address(
            socket.gethostname() if host in ANY_HOSTS else host, port or bound.port
        )
        self.endpoints[listener.name] = Endpoint(bound, advertised)

    def serve(self, handler_for: Callable[[ClientConnection], FrameHandler]) -> None:
        self._handler_for = handler_for
        for listener in self._sockets:
            self._watch(listener)
        if self._config.idle_ms > 0:
            self._tick()

    def close(self) -> None:
        if self._ticking:
            self._ticking.cancel()
        for listener in self._sockets:
            self._loop.remove_reader(listener.fileno())
            listener.close()
        self._sockets.clear()
        for connection in list(self._connections):
            connection.close()

    def _watch(self, listener: socket.socket) -> None:
        if listener in self._sockets:
            self._loop.add_reader(listener.fileno(), self._accept, listener)

    def _accept(self, listener: socket.socket) -> None:
        for _ in range(_MAX_ACCEPTS_PER_TURN):
            try:
                client, (host, port, *_) = listener.accept()
            except (BlockingIOError, ConnectionError):
                return
            except OSError as error:
                # Out of descriptors, most likely. The listener stays readable, so wait or spin.
                self.budget.complain(f"cannot accept a connection: {error}")
                self._loop.remove_reader(listener.fileno())
                self._loop.call_later(_ACCEPT_RETRY_S, self._watch, listener)
                return
            self._adopt(client, Address(host, port), self._sockets[listener])

    def _adopt(self, client: socket.socket, address: Address, listener: Listener) -> None:
        config, peer = self._config, ClientConnection(address.host, listener.name)
        is_inter_broker = listener.name == config.peer_listener and listener != config.listeners[0]
        if reason := self.connection_quotas.rejection_reason(
            peer.host, is_inter_broker=is_inter_broker
        ):
            self.budget.complain(f"closing the connection from {address}: {reason}")
            client.close()
            return
        try:
            client.setblocking(False)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            if context := self._contexts[listener.name]:
                peer.tls = TlsStream(client, context())
        except OSError:
            client.close()  # The peer has reset it already.
            return
        receive_buffer = self._attach(peer, peer.tls or client, str(address))
        connection = peer.connection
        if listener.uses_sasl:
            connection.is_unauthenticated = True
            peer.admit = partial(
                _admit,
                connection,
                receive_buffer,
                receive_buffer.max_frame_bytes,
                receive_buffer.limit_name,
            )
            receive_buffer.max_frame_bytes = config.max_unauthenticated_bytes
            receive_buffer.limit_name = "before a login, sasl.server.max.receive.size"
        if listener.uses_sasl or peer.tls:
            delay_s = config.handshake_ms / 1000
            self._handshakes[connection] = self._loop.call_later(delay_s, _check_handshake, peer)

    def connect_own(self) -> socket.socket:
        """Returns the client's end of a connection that never leaves the process."""
        ours, theirs = seams.socketpair()
        ours.setblocking(False)
        peer = ClientConnection("", self._config.peer_listener)
        peer.is_own = True
        self._attach(peer, ours, "this broker")
        return theirs

    def _attach(self, peer: ClientConnection, stream: Stream, name: str) -> ReceiveBuffer:
        peer.receive_buffer = receive_buffer = ReceiveBuffer(
            self._buffers, self._config.max_request_bytes
        )
        handle = self._handler_for(peer)
        peer.connection = Connection(
            stream, name, receive_buffer, handle, self._settle, self._forget, self.budget
        )
        self._connections[peer.connection] = peer
        self.connection_quotas.count(peer.host, 1)
        return receive_buffer

    def _forget(self, connection: Connection) -> None:
        peer = self._connections.pop(connection)
        self.connection_quotas.count(peer.host, -1)
        while peer.on_close:
            peer.on_close.popitem()[0]()
        if timer := self._handshakes.pop(connection, None):
            timer.cancel()

    def _tick(self) -> None:
        self.budget.tick += 1
        oldest = self.budget.tick - _IDLE_TICKS
        for connection in [each for each in self._connections if each.active_tick < oldest]:
            if not connection.awaits_reply or connection.has_left():
                connection.close()
        self._ticking = self._loop.call_later(self._config.idle_ms / 1000 / _IDLE_TICKS, self._tick)


def _admit(
    connection: Connection, receive_buffer: ReceiveBuffer, max_frame_bytes: int, limit_name: str
) -> None:
    connection.is_unauthenticated = False
    receive_buffer.max_frame_bytes, receive_buffer.limit_name = max_frame_bytes, limit_name


def _check_handshake(peer: ClientConnection) -> None:
    if peer.connection.is_unauthenticated or (peer.tls and not peer.tls.is_ready):
        peer.connection.evict("it did not get in within connection.handshake.timeout.ms")
