"""Checks the broker's address without a JVM, so that a wrong one is reported at once."""

import socket

from kbroker.config.listeners import parse_address
from kbroker.pipeline.errors import PipelineError

_TIMEOUT_S = 3


def check_reachable(bootstrap_servers: str) -> None:
    causes = []
    for text in bootstrap_servers.split(","):
        address = parse_address(text.strip(), "the bootstrap address")
        try:
            socket.create_connection(address, _TIMEOUT_S).close()
        except OSError as error:
            causes.append(f"{address} ({error.strerror or error})")
        else:
            return
    raise PipelineError(
        f"No broker answers at {', '.join(causes)}: start one, or correct the address"
    )
