"""How the process's file descriptors are shared out between logs and connections.

Half of the limit is for connections. Of the rest, the logs' open files take two fifths. Sends and
syncs under way hold at most three quarters as many again, and the remainder is for the disk's
threads, the listeners and the like. Brokers that run in one process share each part.
"""

import sys
from contextlib import suppress
from typing import Protocol

from kbroker.system.posix import resource

_MAX_LOG_DESCRIPTORS = 4096
_MACOS_MAX_DESCRIPTORS = 10240


class HasConnections(Protocol):
    connection_count: int


# One for each broker that is running in this process, on whichever thread.
BROKERS: set[HasConnections] = set()


def descriptor_limit() -> int:
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return sys.maxsize if soft == resource.RLIM_INFINITY else soft


def descriptors_for_logs() -> int:
    """How many files the logs of all brokers in the process keep open."""
    limit = descriptor_limit()
    return min(_MAX_LOG_DESCRIPTORS, limit // 5, max(limit // 8, 1024))


def share_of_one_broker(descriptors: int) -> int:
    return descriptors // (len(BROKERS) or 1) or 1


def descriptors_for_connections() -> int:
    return descriptor_limit() - descriptors_for_logs() * 5 // 2


def raise_descriptor_limit() -> None:
    """Raises the soft limit to the hard limit, as the JVM does. macOS starts with only 256."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (hard, _MACOS_MAX_DESCRIPTORS):
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return
