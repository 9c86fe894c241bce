"""A forked child has a copy of each of the broker's descriptors."""

import gc
import multiprocessing
import socket
import ssl
import subprocess
import sys
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import pytest

from kbroker.protocol.messages.metadata import MetadataRequest
from kbroker.testing import EmbeddedBroker, EmbeddedCluster
from tests.support.certificates import Authority
from tests.support.http import WITH_HTTP
from tests.support.node import RunningNode
from tests.support.secured import tls_settings
from tests.support.wire import Wire

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux shuts a listener down"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]
CHILD_LIFETIME_S = 60


@contextmanager
def forked_child():
    context = multiprocessing.get_context("fork")
    may_end = context.Event()
    child = context.Process(target=may_end.wait, args=[CHILD_LIFETIME_S])
    child.start()
    try:
        yield
        assert child.is_alive()
    finally:
        child.kill()
        child.join()


@pytest.mark.parametrize("in_own_process", [False, True])
def test_an_outage_is_one_and_the_broker_returns(in_own_process):
    with EmbeddedBroker(subprocess=in_own_process) as broker:
        broker.produce("t", "a")
        with Wire(broker.bootstrap_servers, timeout_s=10) as wire:
            wire.call(MetadataRequest())
            with forked_child():
                with broker.stopped():
                    with pytest.raises(ConnectionRefusedError):
                        Wire(broker.bootstrap_servers).close()
                    assert wire.is_closed_by_peer()
                broker.restart()
                assert [each.value for each in broker.read("t")] == [b"a"]
                broker.stop()


def test_a_dropped_reply_closes_its_connection():
    with EmbeddedBroker() as broker, Wire(broker.bootstrap_servers, timeout_s=10) as wire:
        wire.call(MetadataRequest())
        with forked_child():
            broker.drop_next_reply("Metadata")
            wire.send(MetadataRequest())
            assert wire.is_closed_by_peer()


def test_a_killed_node_returns():
    with EmbeddedCluster(3, topics=["t"]) as cluster, forked_child():
        cluster.kill_node(2)
        cluster.start_node(2)
        cluster.produce("t", "a")
        cluster.wait_for_in_sync()
        assert cluster.in_sync("t") == [1, 2, 3]


def test_tls_and_http_connections_end_too(tmp_path):
    settings = WITH_HTTP | tls_settings(Authority(tmp_path)) | {"listeners": "SSL://127.0.0.1:0"}
    tls = ssl.create_default_context()
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    with RunningNode(tmp_path / "data", settings) as node:
        addresses = node.address, urlsplit(node.web.url).netloc
        first, second = (Wire(each, timeout_s=10, tls=tls) for each in addresses)
        with closing(first), closing(second), forked_child():
            node.stop()
            assert (first.socket.recv(1), second.socket.recv(1)) == (b"", b"")
            for address in addresses:
                with pytest.raises(ConnectionRefusedError):
                    socket.create_connection(tuple(address.split(":"))).close()


CHILD_THAT_EXITS = """
import os, signal, sys
from kbroker import KbrokerError
from kbroker.testing import EmbeddedBroker

with EmbeddedBroker() as broker:
    broker.produce("t", "a")
    if not os.fork():
        signal.alarm(10)
        try:
            broker.read("t")
        except KbrokerError as error:
            print(error)
        sys.exit()
    assert os.wait()[1] == 0
    broker.restart()
    print(len(broker.read("t")))
"""


def test_a_child_cannot_control_the_broker_and_its_exit_leaves_it_whole():
    ended = subprocess.run([sys.executable, "-c", CHILD_THAT_EXITS], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    complaint, count = ended.stdout.splitlines()
    assert "only the process that started the broker" in complaint
    assert count == "1"


def close_every_socket():
    """As the finalisers of asyncio's transports do with theirs, when a child exits."""
    for each in gc.get_objects():
        if issubclass(type(each), socket.socket):
            each.close()


def test_a_child_that_closes_its_copies_ends_nothing():
    with EmbeddedBroker() as broker, Wire(broker.bootstrap_servers, timeout_s=10) as wire:
        wire.call(MetadataRequest())
        child = multiprocessing.get_context("fork").Process(target=close_every_socket)
        child.start()
        child.join()
        assert child.exitcode == 0
        with Wire(broker.bootstrap_servers, timeout_s=10) as later:
            assert wire.call(MetadataRequest()).brokers == later.call(MetadataRequest()).brokers
