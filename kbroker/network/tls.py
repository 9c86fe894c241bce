"""A TLS connection that reads and writes as a non-blocking socket does."""

import socket
import ssl
from typing import Any

from kbroker.system.sockets import shut_down

_RECORD_BYTES = 16 * 1024
_MAX_BYTES_PER_TURN = 256 * 1024
_MUST_WAIT = ssl.SSLWantReadError, ssl.SSLWantWriteError


class TlsStream:
    def __init__(self, peer: socket.socket, context: ssl.SSLContext) -> None:
        self.is_ready = False
        self._socket = context.wrap_socket(peer, server_side=True, do_handshake_on_connect=False)
        self.fileno = self._socket.fileno

    def close(self) -> None:
        shut_down(self._socket)
        self._socket.close()

    @property
    def subject(self) -> Any:
        """The subject of the client's verified certificate, or None."""
        return (self._socket.getpeercert() or {}).get("subject")

    def recv_into(self, buffer: memoryview) -> int:
        """Reads only whole TLS records: no selector reports bytes that OpenSSL still holds."""
        received, last_start = 0, min(len(buffer), _MAX_BYTES_PER_TURN) - _RECORD_BYTES
        try:
            if not self.is_ready:
                self._socket.do_handshake()
                self.is_ready = True
            while received <= last_start:
                received += (size := self._socket.recv_into(buffer[received:]))
                if size < _RECORD_BYTES:
                    break
        except _MUST_WAIT:
            if not received:
                raise BlockingIOError from None
        return received

    def send(self, data: bytes | memoryview, _flags: int) -> int:
        """After a short write, the next call must begin with the unsent bytes."""
        sent, view = 0, memoryview(data)
        try:
            while sent < min(len(view), _MAX_BYTES_PER_TURN):
                sent += self._socket.send(view[sent : sent + _RECORD_BYTES])
        except _MUST_WAIT:
            pass
        return sent


Stream = socket.socket | TlsStream
