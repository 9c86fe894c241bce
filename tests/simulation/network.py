"""TCP between named hosts on the simulated loop. No real socket is opened.

As in TCP, what one end sends arrives in order or not at all, a blocked link holds it back until the
link is healed, and a sender stops when its peer does not read.
"""

import asyncio
import errno
import hashlib
import os
import socket
import struct
from collections import deque
from contextvars import Context, copy_context
from itertools import count

from tests.simulation.loop import current_process

WINDOW_BYTES = 256 * 1024
_MIN_DELAY_S, _MAX_DELAY_S = 0.0001, 0.001
_SPLIT_SHARE = 0.05  # Of sends, which arrive in two parts.
_FIRST_DESCRIPTOR = 2**24  # No real one is so high, so a real system call on it fails.
_FIRST_FREE_PORT = 32768
# What a packet can hold besides bytes.
_CONNECT, _ACCEPT, _END, _RESET = "connect", "accept", "end", "reset"
_STAMP = struct.Struct(">dii")  # For the digest: a packet's time, and the ports of both ends.


def _error(code):
    return OSError(code, os.strerror(code))


class SimulatedNetwork:
    def __init__(self, loop):
        self.loop = loop
        self.rng = loop.rng("network")
        self.read_file = os.pread
        self.sockets = {}  # The open ones, by descriptor.
        self.listeners = {}  # By host and port.
        self.descriptors, self.ports = count(_FIRST_DESCRIPTOR), count(_FIRST_FREE_PORT)
        self._blocked, self._powerless = set(), set()
        self._extra_delays_s = {}
        self._sending = {}  # The sockets that have packets under way, as keys.
        self._kernel = Context()  # Of no process, so packets move while processes are paused.
        self._hash = hashlib.sha256()
        loop.network = self
        loop.on_start.append(self._on_start)
        loop.on_crash.append(self._on_crash)
        loop.seams |= {
            "getaddrinfo": lambda host, port, type: [(socket.AF_INET, type, 0, "", (host, port))],
            "new_socket": lambda family: _Socket(self, current_process()),
            "socketpair": self._socketpair,
            "poll": lambda: _HangUpPoll(self),
            "sendfile": self._sendfile,
        }

    def block(self, source, target):
        self._blocked.add((source, target))

    def unblock(self, source, target):
        self._blocked.discard((source, target))
        self._retransmit()

    def partition(self, hosts, others):
        for host in hosts:
            for other in others:
                self.block(host, other)
                self.block(other, host)

    def is_blocked(self, source, target):
        return (source, target) in self._blocked or target in self._powerless

    def set_delay(self, source, target, seconds):
        self._extra_delays_s[source, target] = seconds

    def heal(self):
        self._blocked.clear()
        self._extra_delays_s.clear()
        self._retransmit()

    def reset(self, host, other=None):
        ends = [
            end
            for end in self.sockets.values()
            if end.host == host and end.peer and not end.is_reset
            if end.peer.host != host and other in (None, end.peer.host)
        ]
        for end in ends:
            end.receive(_RESET)
            end.peer.receive(_RESET)
        return len(ends)

    def digest(self):
        return self._hash.hexdigest()

    def close(self):
        for end in list(self.sockets.values()):
            end.close()

    async def connect(self, host, port):
        end = _Socket(self, current_process())
        end.target, end.connected = (host, port), self.loop.create_future()
        self.transmit(end, _CONNECT)
        try:
            await end.connected
        except BaseException:
            end.close()
            raise
        return end

    def new_transport(self, end, protocol):
        return _Transport(self.loop, end, protocol)

    def transmit(self, end, packet):
        end.packets.append((self.loop.time() + self._delay_s(end), packet))
        self._sending[end] = None
        if not end.is_delivery_due:
            self._schedule(end, end.packets[0][0])

    def _delay_s(self, end):
        if end.host == end.target[0]:
            return 0
        extra_s = self._extra_delays_s.get((end.host, end.target[0]), 0)
        return _MIN_DELAY_S + (_MAX_DELAY_S + extra_s - _MIN_DELAY_S) * self.rng.random()

    def _schedule(self, end, due_s):
        end.is_delivery_due = True
        self.loop.call_at(due_s, self._deliver, end, context=self._kernel)

    def _retransmit(self):
        for end in self._sending:
            if not end.is_delivery_due:
                self._schedule(end, self.loop.time() + self._delay_s(end))

    def _deliver(self, end):
        end.is_delivery_due = False
        if end.packets and self.is_blocked(end.host, end.target[0]):
            return
        now_s = self.loop.time()
        while end.packets and end.packets[0][0] <= now_s:
            packet = end.packets.popleft()[1]
            self._hash.update(_STAMP.pack(now_s, end.port, end.target[1]))
            self._hash.update(packet if type(packet) is bytes else packet.encode())
            if packet is _CONNECT:
                self._answer_connect(end)
            else:
                end.peer.receive(packet)
        if end.packets:
            self._schedule(end, end.packets[0][0])
        else:
            self._sending.pop(end, None)

    def _answer_connect(self, end):
        self._hash.update(f"{end.host} {end.target[0]}".encode())
        listener = self.listeners.get(end.target)
        answering = _Socket(self, listener and listener.process, *end.target)
        answering.join(end)
        if listener:
            self.transmit(answering, _ACCEPT)
            listener.unaccepted.append(answering)
            listener.reader.check()
        else:
            answering.abort()

    def _socketpair(self):
        one, other = _Socket(self, current_process()), _Socket(self, current_process())
        one.join(other)
        return one, other

    def _sendfile(self, descriptor, file_descriptor, position, size):
        data = self.read_file(file_descriptor, min(size, WINDOW_BYTES), position)
        return self.sockets[descriptor].send(data) if data else 0

    def _on_start(self, process):
        if process.host in self._powerless:
            self._powerless.remove(process.host)
            self._retransmit()

    def _on_crash(self, process, is_power_cut):
        for end in [end for end in self.sockets.values() if end.process is process]:
            end.close()
        if is_power_cut:
            self._powerless.add(process.host)
            for end in self._sending:
                if end.host == process.host:
                    end.packets.clear()
                    end.has_sent_reset = False


class _Watch:
    """A reader or a writer of the loop: it is called in each turn in which its socket is ready."""

    def __init__(self, loop, is_ready):
        self._loop, self._is_ready = loop, is_ready
        self._callback = self._handle = None

    def set(self, callback, arguments=()):
        self._callback, self._arguments, self._context = callback, arguments, copy_context()
        self.check()

    def clear(self):
        if self._handle:
            self._handle.cancel()
        self._callback = self._arguments = self._handle = None

    def check(self):
        if self._callback and not self._handle and self._is_ready():
            self._handle = self._loop.call_soon(self._call, context=self._context)

    def _call(self):
        self._handle = None
        if self._is_ready():
            self._callback(*self._arguments)
            self.check()


class _Socket:
    """A listener or one end of a connection, with those methods of a socket that kbroker calls."""

    def __init__(self, network, process, host=None, port=None):
        self.process = process
        self.host, self.port = host or process.host, port or next(network.ports)
        self.peer = self.target = self.connected = None
        self.is_reset = self.is_ended = self.has_sent_reset = self.is_delivery_due = False
        self.packets, self.unaccepted = deque(), deque()
        self.unread_bytes = 0  # Of those that it has sent.
        self.reader = _Watch(network.loop, self._is_readable)
        self.writer = _Watch(network.loop, self._is_writable)
        self._network = network
        self._received = bytearray()
        self._resets_on_close = False
        self._descriptor = next(network.descriptors)
        network.sockets[self._descriptor] = self

    def join(self, other):
        self.peer, self.target = other, other.getsockname()
        other.peer, other.target = self, self.getsockname()

    def receive(self, packet):
        if packet is _RESET:
            self.is_reset = True
            self.packets.clear()
            if self.connected and not self.connected.done():
                self.connected.set_exception(_error(errno.ECONNREFUSED))
            self.writer.check()
        elif self._descriptor < 0:
            if packet is not _END:
                self._send_reset()
        elif packet is _ACCEPT:
            if not self.connected.done():
                self.connected.set_result(None)
        elif packet is _END:
            self.is_ended = True
        else:
            self._received += packet
        self.reader.check()

    def abort(self):
        self._resets_on_close = True
        self.close()

    def _send_reset(self):
        if not (self.has_sent_reset or self.is_reset):
            self.has_sent_reset = True
            self.packets.clear()
            self._network.transmit(self, _RESET)

    def _is_readable(self):
        return self._received or self.unaccepted or self.is_ended or self.is_reset

    def _is_writable(self):
        return self.unread_bytes < WINDOW_BYTES or self.is_reset

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def fileno(self):
        return self._descriptor

    def getsockname(self):
        return self.host, self.port

    def setblocking(self, is_blocking):
        assert not is_blocking

    def setsockopt(self, level, option, value):
        if (level, option) == (socket.SOL_SOCKET, socket.SO_LINGER):
            self._resets_on_close = True

    def bind(self, address):
        if address[0] not in (self.host, "0.0.0.0"):
            raise _error(errno.EADDRNOTAVAIL)
        if (self.host, address[1]) in self._network.listeners:
            raise _error(errno.EADDRINUSE)
        self.port = address[1] or self.port

    def listen(self, backlog):
        self._network.listeners[self.getsockname()] = self

    def accept(self):
        if not self.unaccepted:
            raise _error(errno.EAGAIN)
        end = self.unaccepted.popleft()
        return end, end.target

    def recv_into(self, buffer):
        if size := min(len(buffer), len(self._received)):
            buffer[:size] = self.recv(size)
            return size
        return len(self.recv(0))

    def recv(self, size):
        if not self._received:
            if self.is_ended:
                return b""
            raise _error(errno.ECONNRESET if self.is_reset else errno.EAGAIN)
        data = bytes(self._received[:size])
        del self._received[:size]
        self.peer.unread_bytes -= len(data)
        self.peer.writer.check()
        return data

    def send(self, data, flags=0):
        if self.is_reset or self._descriptor < 0:
            raise _error(errno.EPIPE)
        if self.unread_bytes >= WINDOW_BYTES:
            raise _error(errno.EAGAIN)
        data, rng = bytes(data[: WINDOW_BYTES - self.unread_bytes]), self._network.rng
        self.unread_bytes += len(data)
        cut = rng.randrange(len(data)) if data and rng.random() < _SPLIT_SHARE else 0
        if cut:
            self._network.transmit(self, data[:cut])
        if data:
            self._network.transmit(self, data[cut:])
        return len(data)

    def close(self):
        network = self._network
        if not network.sockets.pop(self._descriptor, None):
            return
        self._descriptor = -1
        self.reader.clear()
        self.writer.clear()
        if network.listeners.get(self.getsockname()) is self:
            del network.listeners[self.getsockname()]
            while self.unaccepted:
                self.unaccepted.popleft().abort()
        elif not self.peer:
            self.packets.clear()
        elif self._resets_on_close or self._received:
            self._send_reset()
        elif not self.is_reset:
            network.transmit(self, _END)


class _HangUpPoll:
    """Stands in for `select.poll`, which the broker asks only whether a peer has closed."""

    def __init__(self, network):
        self._network = network

    def register(self, descriptor, events):
        self._end, self._event = self._network.sockets.get(descriptor), (descriptor, events)

    def poll(self, timeout_ms):
        return [self._event] if not self._end or self._end.is_ended or self._end.is_reset else []


class _Transport(asyncio.Transport):
    """What `asyncio.open_connection` needs of a transport."""

    def __init__(self, loop, end, protocol):
        super().__init__({"socket": end})
        self._loop, self._end, self._protocol = loop, end, protocol
        self._unsent = bytearray()
        protocol.connection_made(self)
        self.resume_reading()

    def is_closing(self):
        return self._end.fileno() < 0

    def pause_reading(self):
        self._end.reader.clear()

    def resume_reading(self):
        if not self.is_closing():
            self._end.reader.set(self._read)

    def write(self, data):
        if not self.is_closing():
            self._unsent += data
            self._write()

    def abort(self, error=None):
        if not self.is_closing():
            self._end.close()
            self._loop.call_soon(self._protocol.connection_lost, error)

    def close(self):
        """kbroker's clients only abort. What the socket has not taken yet is dropped here too."""
        self.abort()

    def _read(self):
        try:
            data = self._end.recv(WINDOW_BYTES)
        except ConnectionError as error:
            self.abort(error)
            return
        if data:
            self._protocol.data_received(data)
        else:
            self.pause_reading()
            if not self._protocol.eof_received():
                self.close()

    def _write(self):
        try:
            del self._unsent[: self._end.send(self._unsent)]
        except BlockingIOError:
            pass
        except ConnectionError as error:
            self.abort(error)
            return
        if self._unsent:
            self._end.writer.set(self._write)
        else:
            self._end.writer.clear()
