"""A blocking connection that spends as little as it can on each frame."""

import mmap
import socket
import struct

from compat.bench.row import WrongAnswer
from kbroker.protocol.apis import Api
from kbroker.protocol.codec import decode_response, encode_request

TIMEOUT_S = 60
BUFFER_BYTES = 4 << 20
SIZE = struct.Struct(">i")


def encode(request, correlation_id=0):
    """A frame at the newest version, as a current client would send."""
    return encode_request(request, Api.of(request).versions[-1], correlation_id, "bench")


def decode(api, reply):
    """The correlation id and the response."""
    return decode_response(api, api.versions[-1], reply)


class Connection:
    def __init__(self, broker, buffer_bytes=BUFFER_BYTES):
        self.socket = socket.create_connection(broker.address)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # The kernel's timeouts are free; settimeout() would add a poll to every call.
        for option in socket.SO_RCVTIMEO, socket.SO_SNDTIMEO:
            self.socket.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", TIMEOUT_S, 0))
        if context := getattr(broker, "client_tls", None):
            self.socket = context.wrap_socket(self.socket, server_hostname=broker.address[0])
        self.send = self.socket.sendall
        self._buffer = memoryview(mmap.mmap(-1, buffer_bytes))  # Its pages come when needed.
        self._start = self._end = 0

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        self.socket.close()

    def call(self, request):
        self.send(encode(request))
        return decode(Api.of(request), bytes(self.receive()))[1]

    def receive(self):
        """Wait for one reply. The view is valid until the next read."""
        while (reply := self._take()) is None:
            self._read()
        return reply

    def receive_some(self):
        """Read once, and return copies of the replies which that completed."""
        self._read()
        replies = []
        while (reply := self._take()) is not None:
            replies.append(bytes(reply))
        return replies

    def _take(self):
        body = self._start + SIZE.size
        if body > self._end:
            return None
        end = body + SIZE.unpack_from(self._buffer, self._start)[0]
        if end > self._end:
            return None
        self._start = end
        return self._buffer[body:end]

    def _read(self):
        if self._start:
            left = self._end - self._start
            self._buffer[:left] = self._buffer[self._start : self._end]
            self._start, self._end = 0, left
        try:
            count = self.socket.recv_into(self._buffer[self._end :])
        except BlockingIOError:
            raise WrongAnswer(f"no reply in {TIMEOUT_S} s") from None
        if not count:
            raise WrongAnswer("the broker closed the connection, or its reply is too large")
        self._end += count
