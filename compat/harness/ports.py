"""Ports for programs that must be told theirs in advance."""

import os
import random
import socket
from contextlib import ExitStack, suppress

from compat.harness.broker_process import HOST

# Below those that the kernel hands out, so that no connection takes one before it is bound.
_PORTS = range(20_000, 32_000)
_given = set()


def _own_ports():
    """A port is unbound while its program starts or restarts, so each worker has its own range."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    size = len(_PORTS) // workers
    return _PORTS[worker % workers * size :][:size]  # A replaced worker gets a higher number.


def free_ports(count):
    """In a row."""
    while True:
        first = random.SystemRandom().choice(_own_ports()[:-count])
        ports = range(first, first + count)
        with suppress(OSError), ExitStack() as bound:
            for port in ports:
                bound.enter_context(socket.create_server((HOST, port)))
            if _given.isdisjoint(ports):
                _given.update(ports)
                return list(ports)
