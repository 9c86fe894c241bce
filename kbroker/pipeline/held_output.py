"""Buffers a starting JVM's standard error until the start has succeeded or failed."""

import os
import selectors
import threading
from contextlib import suppress

_STDERR = 2
_CHUNK_BYTES = 65536


class HeldOutput:
    """A pipe whose bytes are collected until `release`, and go to standard error after it.

    A child's standard error cannot be changed once it runs, so the pipe lasts as long as it does.
    """

    def __init__(self) -> None:
        self._read_fd, self.write_fd = os.pipe()
        os.set_blocking(self._read_fd, False)
        self._held: bytearray | None = bytearray()
        self._lock = threading.Lock()
        threading.Thread(target=self._pump, name="kbroker-spark-stderr", daemon=True).start()

    def release(self) -> str:
        """Return all that was written so far. Call it once."""
        with self._lock:
            self._drain()
            held, self._held = self._held, None
            os.close(self.write_fd)
        assert held is not None
        return held.decode(errors="replace")

    def _pump(self) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._read_fd, selectors.EVENT_READ)
            writers_remain = True
            while writers_remain:
                selector.select()
                with self._lock:
                    writers_remain = self._drain()
        os.close(self._read_fd)

    def _drain(self) -> bool:
        try:
            while chunk := os.read(self._read_fd, _CHUNK_BYTES):
                if self._held is None:
                    _pass_on(chunk)
                else:
                    self._held += chunk
        except BlockingIOError:
            return True
        return False


def _pass_on(chunk: bytes) -> None:
    # Keep reading even if nobody listens: a full pipe would freeze the JVM at its next log line.
    with suppress(OSError):
        while chunk:
            chunk = chunk[os.write(_STDERR, chunk) :]
