"""Splits a connection's incoming bytes into frames."""

import mmap
import struct

from kbroker.network.replies import CloseConnectionError
from kbroker.network.tls import Stream

BUFFER_BYTES = 1024 * 1024
_MAX_SPARE_BUFFERS = 4
# A connection keeps a whole buffer only while it has this much in it, so that memory follows
# the bytes that arrived and not the number of peers or the sizes that they declare.
_KEEP_BUFFER_BYTES = BUFFER_BYTES // 16
_MAX_DOUBLED_BYTES = 2 * BUFFER_BYTES
_SIZE = struct.Struct(">i")
_NOTHING = memoryview(bytearray())


class BufferPool:
    """Lets all connections receive into the same few buffers, which stay in the CPU's cache."""

    def __init__(self) -> None:
        self._spare: list[memoryview] = []

    def take(self) -> memoryview:
        return self._spare.pop() if self._spare else memoryview(bytearray(BUFFER_BYTES))

    def release(self, buffer: memoryview) -> None:
        if len(buffer) == BUFFER_BYTES and len(self._spare) < _MAX_SPARE_BUFFERS:
            self._spare.append(buffer)


class ReceiveBuffer:
    def __init__(self, pool: BufferPool, max_frame_bytes: int) -> None:
        self._pool = pool
        self.max_frame_bytes = max_frame_bytes
        self.limit_name = "socket.request.max.bytes"
        self._buffer = _NOTHING
        self._is_kept = False
        self._start = 0
        self._end = 0
        self.held_bytes = 0  # As of the last `tidy`.

    def __bool__(self) -> bool:
        return self._start < self._end

    def receive(self, peer: Stream) -> int:
        """Reads once. Returns 0 at the end of the stream."""
        if self._buffer is _NOTHING:
            self._buffer = self._pool.take()
        elif len(self._buffer) - self._end < _KEEP_BUFFER_BYTES or len(self._buffer) < BUFFER_BYTES:
            self._grow()
        received = peer.recv_into(
            self._buffer[self._end : self._end + BUFFER_BYTES] if self._end else self._buffer
        )
        self._end += received
        return received

    def next_frame(self) -> memoryview | None:
        """The next whole frame, valid until `receive` or `tidy` is called."""
        body = self._start + _SIZE.size
        if body > self._end:
            return None
        (size,) = _SIZE.unpack_from(self._buffer, self._start)
        if not 0 <= size <= self.max_frame_bytes:
            raise CloseConnectionError(self._explain_size(size))
        if body + size > self._end:
            return None
        self._start = body + size
        return self._buffer[body : self._start]

    def unread(self) -> memoryview:
        """For a handler that takes the next frames too, with `skip`."""
        return self._buffer[self._start : self._end]

    def skip(self, size: int) -> None:
        self._start += size

    def keep_frames(self) -> None:
        """Keeps the frames taken so far valid: their buffer never returns to the pool."""
        self._is_kept = True

    def tidy(self) -> None:
        """Returns the buffer to the pool unless much of it is in use."""
        left = self._end - self._start
        if not left:
            self.clear()
            return
        if left < _KEEP_BUFFER_BYTES and len(self._buffer) >= BUFFER_BYTES:
            self._move_to(memoryview(bytearray(left)))
        is_mapped = isinstance(self._buffer.obj, mmap.mmap)
        self.held_bytes = self._end if is_mapped else len(self._buffer)

    def clear(self) -> None:
        self._release()
        self._buffer, self._start, self._end, self.held_bytes = _NOTHING, 0, 0, 0

    def _grow(self) -> None:
        left = self._end - self._start
        if left <= BUFFER_BYTES - _KEEP_BUFFER_BYTES:
            self._move_to(self._pool.take())
        elif 2 * left <= _MAX_DOUBLED_BYTES:
            self._move_to(memoryview(bytearray(2 * left)))
        else:
            # Doubling further would copy too much in one step. A mapping has room for the whole
            # frame, and takes memory only as the bytes arrive.
            (size,) = _SIZE.unpack_from(self._buffer, self._start)
            capacity = max(left, _SIZE.size + min(size, self.max_frame_bytes)) + _KEEP_BUFFER_BYTES
            self._move_to(memoryview(mmap.mmap(-1, capacity, mmap.MAP_PRIVATE)))

    def _move_to(self, buffer: memoryview) -> None:
        left = self._end - self._start
        buffer[:left] = self._buffer[self._start : self._end]
        self._release()
        self._buffer, self._start, self._end = buffer, 0, left

    def _release(self) -> None:
        if not self._is_kept:
            self._pool.release(self._buffer)
        self._is_kept = False

    def _explain_size(self, size: int) -> str:
        opening = bytes(self._buffer[self._start : self._start + _SIZE.size])
        if opening.startswith(b"\x16\x03"):
            return "it speaks TLS, and this listener does not"
        if opening in (b"GET ", b"POST", b"HEAD", b"PUT "):
            return "it speaks HTTP, and this is the Kafka listener"
        return f"a frame of {size} bytes; {self.limit_name} is {self.max_frame_bytes}"
