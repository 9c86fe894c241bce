import asyncio
import socket
import struct

import pytest

from kbroker.config.listeners import Address
from kbroker.config.sources import SettingsSource, merge
from kbroker.controller.topic_rules import TopicSpec
from kbroker.network.binding import listen
from kbroker.node import Node
from kbroker.protocol.messages.metadata import MetadataRequest
from kbroker.protocol.records import Record
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.fetch import fetch
from kbroker.rpc.producer import Producer
from kbroker.system.disk import Disk
from tests.simulation.loop import SimulatedClock, SimulatedLoop
from tests.simulation.network import WINDOW_BYTES, SimulatedNetwork
from tests.simulation.threads import SimulatedThreads


class Link:
    """A connection from the host "main" to a process on the host "server"."""

    def __init__(self):
        self.loop = SimulatedLoop(1)
        self.network = SimulatedNetwork(self.loop)
        self.server = self.loop.new_process("server")

    def run(self, test):
        async def main():
            (listener,) = self.server.run(listen, Address("server", 9092))
            self.reader, self.writer = await asyncio.open_connection("server", 9092)
            self.end, _ = listener.accept()
            await test()

        self.loop.run(main())

    async def arrived(self):
        await asyncio.sleep(10)
        try:
            return self.end.recv(10 * WINDOW_BYTES)
        except BlockingIOError:
            return None


@pytest.fixture
def link():
    return Link()


def test_a_block_holds_one_direction_until_it_is_healed(link):
    async def test():
        link.network.block("main", "server")
        link.network.set_delay("main", "server", 1)
        for number in range(100):
            link.writer.write(bytes([number]))
        link.end.send(b"back")
        assert await link.reader.readexactly(4) == b"back"
        assert await link.arrived() is None
        link.network.unblock("main", "server")
        assert await link.arrived() == bytes(range(100))

    link.run(test)


def test_a_sender_waits_for_a_peer_that_does_not_read(link):
    async def test():
        link.writer.write(bytes(WINDOW_BYTES + 5))
        assert len(await link.arrived()) == WINDOW_BYTES
        assert len(await link.arrived()) == 5

    link.run(test)


def test_held_bytes_arrive_after_a_close(link):
    async def test():
        link.network.partition(["main"], ["server"])
        link.writer.write(b"late")
        link.writer.transport.abort()
        link.network.heal()
        assert [await link.arrived(), await link.arrived()] == [b"late", b""]

    link.run(test)


def test_a_close_without_lingering_drops_held_bytes(link):
    async def test():
        link.network.partition(["main"], ["server"])
        link.writer.write(b"late")
        end = link.writer.get_extra_info("socket")
        end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        link.writer.transport.abort()
        link.network.heal()
        with pytest.raises(ConnectionResetError):
            await link.arrived()

    link.run(test)


def test_a_reset_reaches_both_ends(link):
    async def test():
        assert link.network.reset("server", "another") == 0
        assert link.network.reset("server") == 1
        with pytest.raises(ConnectionResetError):
            await link.reader.read()
        with pytest.raises(BrokenPipeError):
            link.end.send(b"x")

    link.run(test)


def test_a_killed_process_closes_its_connections_and_refuses_new_ones(link):
    async def test():
        link.server.crash()
        assert await link.reader.read() == b""
        with pytest.raises(ConnectionRefusedError):
            await asyncio.open_connection("server", 9092)

    link.run(test)


def test_a_host_without_power_is_silent_until_it_returns(link):
    async def test():
        link.server.crash(is_power_cut=True)
        link.writer.write(b"x")
        for attempt in link.reader.read(), asyncio.open_connection("server", 9092):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(attempt, 60)
        link.loop.new_process("server")
        with pytest.raises(ConnectionResetError):
            await link.reader.read()

    link.run(test)


def digest_of_a_broker(seed, folder):
    loop = SimulatedLoop(seed)
    network = SimulatedNetwork(loop)
    value = loop.rng("value").randbytes(2 * WINDOW_BYTES)  # It goes out by sendfile, in parts.

    async def main():
        settings = {"listeners": "PLAINTEXT://node:9092", "log.dirs": str(folder)}
        process, disk = loop.new_process("node"), Disk()
        disk.threads = SimulatedThreads(loop.rng("threads"))
        config = merge([SettingsSource("the test", settings)])
        node = process.run(Node, config, SimulatedClock(loop), disk, ())
        await process.spawn(node.start([TopicSpec("t", 1)]))
        client = ClusterClient("node:9092")
        await Producer(client).send("t", {0: [Record(None, value, 1)]})
        fetched = await fetch(client, {("t", 0): 0}, committed=False)
        assert value in bytes(fetched["t", 0].records)
        own = await process.spawn(node.brokers().call(MetadataRequest(None)))
        assert [topic.name for topic in own.topics] == ["t"]
        await asyncio.sleep(3600)
        assert not network.reset("node")  # The broker has closed the idle connection.
        await process.spawn(node.stop())

    loop.run(main())
    assert not loop.errors
    return network.digest()


def test_a_real_broker_sends_the_same_bytes_at_the_same_times_for_a_seed(tmp_path):
    first, again = (digest_of_a_broker(1, tmp_path / name) for name in "ab")
    assert first == again != digest_of_a_broker(2, tmp_path / "c")
