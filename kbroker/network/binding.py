"""Opens the sockets of one listener."""

import errno
import socket
from contextlib import ExitStack

from kbroker.config.listeners import Address
from kbroker.errors import StartupError
from kbroker.system import seams

_BACKLOG = 4096
_FREE_PORT_ATTEMPTS = 20
_NO_SUCH_FAMILY = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT, errno.EPROTONOSUPPORT)
BOTH_FAMILIES = {"localhost": ["127.0.0.1", "::1"], "": ["0.0.0.0", "::"]}
_REMEDIES = {
    errno.EADDRINUSE: "stop the program that uses the port, or choose another",
    errno.EACCES: "choose a port above 1023",
}


def listen(address: Address) -> list[socket.socket]:
    """One socket per address of the host, all on the same port."""
    attempts_left = _FREE_PORT_ATTEMPTS if address.port == 0 else 1
    while True:
        attempts_left -= 1
        try:
            return _listen_on_all(_hosts_of(address.host), address.port)
        except UnicodeError:
            raise StartupError(f"cannot listen on {address}: the host name is malformed") from None
        except OSError as error:
            # The port that was free on the first address may be taken on the second.
            if error.errno == errno.EADDRINUSE and attempts_left:
                continue
            remedy = _REMEDIES.get(error.errno or 0, "choose an address of this machine")
            raise StartupError(
                f"cannot listen on {address}: {error.strerror}; {remedy} with --listen"
            ) from None


def _hosts_of(name: str) -> list[str]:
    if name in BOTH_FAMILIES:
        return BOTH_FAMILIES[name]
    found = seams.getaddrinfo(name, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


def _listen_on_all(hosts: list[str], port: int) -> list[socket.socket]:
    sockets: list[socket.socket] = []
    with ExitStack() as on_failure:
        for host in hosts:
            try:
                sockets.append(on_failure.enter_context(_listen_on(host, port)))
            except OSError as error:
                # Containers often lack IPv6; one working address is enough.
                if error.errno not in _NO_SUCH_FAMILY or (host == hosts[-1] and not sockets):
                    raise
            else:
                port = sockets[0].getsockname()[1]
        on_failure.pop_all()
    return sockets


def _listen_on(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with ExitStack() as on_failure:
        listener = on_failure.enter_context(seams.new_socket(family))
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if family == socket.AF_INET6:
            listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        listener.bind((host, port))
        listener.listen(_BACKLOG)
        listener.setblocking(False)
        on_failure.pop_all()
    return listener
