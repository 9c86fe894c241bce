"""Sockets that end when the broker closes them, whoever else holds their descriptors."""

import os
import socket
from contextlib import suppress
from typing import Any, Self


class OwnedSocket(socket.socket):
    """A child that the host program forks gets a copy of every descriptor. After a plain close,
    that copy would keep a listener taking connections, and a connection open and silent."""

    __slots__ = ("_process_id",)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._process_id = os.getpid()

    def accept(self) -> tuple[Self, Any]:
        client, address = super().accept()
        return type(self)(client.family, client.type, client.proto, client.detach()), address

    def close(self) -> None:
        if self._process_id == os.getpid():  # A child that closes its copy must end nothing.
            shut_down(self)
        super().close()


def shut_down(peer: socket.socket) -> None:
    with suppress(OSError):  # It was never connected, or has ended already.
        peer.shutdown(socket.SHUT_RDWR)
