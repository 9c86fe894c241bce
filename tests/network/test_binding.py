import errno
import socket

import pytest

from kbroker.config.listeners import Address
from kbroker.errors import StartupError
from kbroker.network import binding
from kbroker.protocol.messages.metadata import MetadataRequest
from kbroker.system import seams
from tests.support.node import RunningNode
from tests.support.wire import Wire


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


needs_ipv6 = pytest.mark.skipif(not has_ipv6(), reason="there is no IPv6 loopback")


@needs_ipv6
def test_localhost_is_both_loopbacks_on_one_port(tmp_path):
    with RunningNode(tmp_path, {"listeners": "PLAINTEXT://localhost:0"}) as node:
        port = node.node.endpoint.bound.port
        for host in ("127.0.0.1", "[::1]"):
            with Wire(f"{host}:{port}") as wire:
                (broker,) = wire.call(MetadataRequest()).brokers
                assert (broker.host, broker.port) == ("localhost", port)


@needs_ipv6
def test_port_taken_on_one_loopback_is_refused_and_the_other_is_freed():
    with socket.create_server(("::1", 0), family=socket.AF_INET6) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(StartupError, match="in use"):
            binding.listen(Address("localhost", port))
        socket.create_server(("127.0.0.1", port)).close()


def test_localhost_works_without_ipv6(monkeypatch):
    class OnlyIpv4(socket.socket):
        def bind(self, address):
            if self.family == socket.AF_INET6:
                raise OSError(errno.EADDRNOTAVAIL, "no such address")
            super().bind(address)

    monkeypatch.setattr(seams, "new_socket", OnlyIpv4)
    (listener,) = binding.listen(Address("localhost", 0))
    with listener:
        assert listener.getsockname()[0] == "127.0.0.1"


def test_empty_host_is_shown_as_every_address(tmp_path, monkeypatch):
    monkeypatch.setitem(binding.BOTH_FAMILIES, "", ["127.0.0.1"])  # Tests stay on loopback.
    with RunningNode(tmp_path, {"listeners": "PLAINTEXT://:0"}) as node:
        bound, advertised = node.node.endpoint
        assert (bound.host, advertised.host) == ("0.0.0.0", socket.gethostname())


def test_each_listener_advertises_its_own_address(tmp_path):
    settings = {
        "listeners": "IN://127.0.0.1:0,OUT://127.0.0.1:0",
        "advertised.listeners": "OUT://outside.example:19092",
        "listener.security.protocol.map": "IN:PLAINTEXT,OUT:PLAINTEXT",
    }
    with RunningNode(tmp_path, settings) as node:
        told = []
        for endpoint in node.node.endpoints.values():
            with Wire(str(endpoint.bound)) as wire:
                (broker,) = wire.call(MetadataRequest()).brokers
                told.append(f"{broker.host}:{broker.port}")
        assert told == [node.address, "outside.example:19092"]
