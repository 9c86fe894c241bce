"""A blocking client that sends exactly the requests it is given."""

import socket
import struct
from collections import deque

from kbroker.protocol.apis import Api
from kbroker.protocol.codec import decode_response, encode_request


class Wire:
    def __init__(self, address, client_id="test", timeout_s=30, *, tls=None, source=None):
        host, _, port = address.rpartition(":")
        self.socket = socket.create_connection(
            (host.strip("[]"), int(port)), timeout_s, source and (source, 0)
        )
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname=host)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._client_id = client_id
        self._sent = 0
        self._expected = deque()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.socket.close()

    def call(self, request, version=None):
        self.send(request, version)
        return self.receive()

    def send(self, request, version=None, *, replied=True):
        self.socket.sendall(self.frame(request, version, replied=replied))

    def frame(self, request, version=None, *, replied=True):
        """The bytes of the next request, at the newest version unless one is given."""
        api = Api.of(request)
        version = api.versions[-1] if version is None else version
        self._sent += 1
        if replied:
            self._expected.append((api, version, self._sent))
        return encode_request(request, version, self._sent, self._client_id)

    def receive(self):
        api, version, expected_id = self._expected.popleft()
        correlation_id, response = decode_response(api, version, self.receive_frame())
        assert correlation_id == expected_id
        return response

    def receive_frame(self):
        (size,) = struct.unpack(">i", self._read(4))
        return self._read(size)

    def is_closed_by_peer(self):
        """Waits for the next byte or the end of the stream."""
        try:
            return self.socket.recv(1, socket.MSG_PEEK) == b""
        except ConnectionResetError:
            return True

    def _read(self, size):
        data = bytearray()
        while len(data) < size:
            chunk = self.socket.recv(min(size - len(data), 1 << 20))
            if not chunk:
                raise ConnectionResetError("the broker closed the connection")
            data += chunk
        return bytes(data)
