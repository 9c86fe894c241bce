"""Holds a connection's outgoing bytes until the socket takes them."""

import socket
from collections import deque

from kbroker.network.replies import Reply
from kbroker.network.tls import Stream, TlsStream
from kbroker.system.disk import FileRegion

_MAX_JOINED_BYTES = 256 * 1024
_MAX_BYTES_PER_TURN = 2 * 1024 * 1024  # The socket of a peer that reads fast never fills.
# Keeps a header in the same packet as the file bytes behind it. Only Linux has it.
_MORE_FOLLOWS: int = getattr(socket, "MSG_MORE", 0)


class SendBuffer:
    def __init__(self) -> None:
        self._parts: deque[bytes | memoryview | FileRegion] = deque()
        self.size = 0
        self.file_bytes = 0  # The part of `size` that is in files, not in memory.

    def add(self, reply: Reply) -> None:
        if not reply:
            return
        if isinstance(reply, bytes):
            self._parts.append(reply)
            self.size += len(reply)
        else:
            self._parts.extend(reply)
            self.size += sum(map(len, reply))
            self.file_bytes += sum(part.size for part in reply if isinstance(part, FileRegion))

    def send(self, peer: Stream) -> None:
        """Sends until the buffer is empty, the socket is full, or the turn is used up."""
        parts, has_copied = self._parts, False
        try:
            is_small = self.size <= _MAX_BYTES_PER_TURN
            if len(parts) == 1 and is_small and isinstance(only := parts[0], bytes):  # Most often.
                self.size -= (sent := peer.send(only, 0))
                parts.clear()
                if self.size:
                    parts.append(memoryview(only)[sent:])
                return
            last_size = self.size - _MAX_BYTES_PER_TURN
            while parts and self.size > last_size:
                first = parts[0]
                if isinstance(first, FileRegion) and isinstance(peer, TlsStream):
                    if has_copied:
                        return  # Other connections get their turn.
                    self._copy_front(first)
                    has_copied = True
                    continue
                if isinstance(first, FileRegion):
                    self.size -= (sent := first.send_to(peer.fileno()))
                    self.file_bytes -= sent
                    if first.size:
                        return
                else:
                    data = self._join_front(first) if len(parts) > 1 else first
                    front = memoryview(data)[:_MAX_BYTES_PER_TURN]
                    sent = peer.send(front, _MORE_FOLLOWS if len(parts) > 1 else 0)
                    self.size -= sent
                    if sent < len(data):
                        parts[0] = memoryview(data)[sent:]
                        return
                parts.popleft()
        except BlockingIOError:
            return

    def clear(self) -> None:
        self._parts.clear()
        self.size = self.file_bytes = 0

    def _copy_front(self, region: FileRegion) -> None:
        data = region.take(_MAX_JOINED_BYTES)
        self.file_bytes -= len(data)
        if not region.size:
            self._parts.popleft()
        self._parts.appendleft(data)

    def _join_front(self, first: bytes | memoryview) -> bytes | memoryview:
        """Makes one part of the small ones at the front: a copy costs less than a system call."""
        run = []
        size = 0
        for part in self._parts:
            size += len(part)
            if isinstance(part, FileRegion) or size > _MAX_JOINED_BYTES:
                break
            run.append(part)
        if len(run) < 2:
            return first
        for _ in run:
            self._parts.popleft()
        joined = b"".join(run)
        self._parts.appendleft(joined)
        return joined
