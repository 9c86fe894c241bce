"""The commands in the docs, word for word. `compat/release` has those that need Spark."""

import configparser
import shutil
import signal
import subprocess
import textwrap
from urllib.parse import urlsplit

import pytest

from tests.support import stock
from tests.support.channels import Channels
from tests.support.http import WITH_HTTP
from tests.support.node import RunningNode
from tests.support.snippets import ROOT, blocks, placed, shell

UNIT = ROOT / "examples" / "kbroker.service"
needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="install curl")


@pytest.fixture
def node(tmp_path):
    with RunningNode(tmp_path / "running", WITH_HTTP | {"channels.token.secret": "s" * 32}) as node:
        node.places = {"localhost:8080": urlsplit(node.web.url).netloc}
        node.run = lambda script: shell(
            script, tmp_path, node.places, KBROKER_BOOTSTRAP=node.address
        )
        yield node


def test_the_readmes_first_commands(serve, tmp_path):
    _, start, *use = blocks("README.md")[0].splitlines()
    program = serve(*start.split()[2:])
    assert shell("\n".join(use), tmp_path, KBROKER_BOOTSTRAP=program.ready()).endswith("first\n")


@needs_curl
def test_writing_over_http_and_finding(node):
    _, _, finding, writing, *_ = blocks("docs/observing.md")
    assert '"key": "4711"' in node.run(writing)
    producer = stock.producer(node.address)
    for _ in range(1831):
        producer.produce("orders", b"old", partition=2, timestamp=node.clock.now_ms() - 5_400_000)
    order = b'{"customer": {"id": 7}}'
    producer.produce("orders", order, partition=0, headers={"source": "web"})
    assert not producer.flush(30)
    found = node.run(finding)
    assert "4711" in found and order.decode() in found


@needs_curl
def test_channels(node):
    basics, _, token = blocks("docs/channels.md")
    listen, *others = basics.splitlines()
    command = [*placed(listen, node.places).partition("#")[0].split(), "-s", "--noproxy", "*"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as listener:
        try:
            assert "event: subscribed\n" in listener.stdout
            assert "hello" in node.run("\n".join(others))
            assert any("hello" in line for line in listener.stdout)
        finally:
            listener.terminate()
    assert '"token"' in node.run(token)
    with Channels(node.web.url).socket() as client:
        for command in blocks("docs/channels.md", "json")[0].splitlines():
            client.connection.send(command)
        assert "error" not in [each["event"] for each in client.until("unsubscribed")]


def test_backup_and_restore(node, serve, tmp_path):
    *copy, start = blocks("docs/backup.md")[0].splitlines()
    node.run("\n".join(["echo first | kbroker produce orders", *copy]))
    program = serve("--data-dir", tmp_path / start.split()[-1])
    assert stock.values(program.ready(), "orders") == [b"first"]


def test_moving_over_and_back(node, serve, tmp_path):
    over, back = blocks("docs/migrating.md")
    node.places = {"kafka:9092": node.address}
    node.run(f"echo first | kbroker produce orders\n{over}")
    address = serve("--data-dir", tmp_path / "kbroker-data").ready()
    shell(back, tmp_path, node.places | {"2026-03-01T12:00": "1h"}, KBROKER_BOOTSTRAP=address)
    assert stock.values(node.address, "orders") == [b"first", b"first"]


def test_the_services_command_serves_and_stops_cleanly(serve, tmp_path):
    (unit := configparser.ConfigParser()).read(UNIT)
    (settings := tmp_path / "server.properties").touch()
    places = {"/var/lib/kbroker": tmp_path / "data", "/etc/kbroker/server.properties": settings}
    program = serve(*placed(unit["Service"]["ExecStart"], places).split()[2:])
    program.ready()
    assert program.finish(signal.SIGTERM)[0] == 0


def test_following_events(tmp_path):
    following = textwrap.indent(blocks("docs/observing.md", "python")[0], " " * 8)
    (tmp_path / "follow.py").write_text(f"""
import asyncio, kbroker
async def main():
    config = {{"listeners": "PLAINTEXT://127.0.0.1:0", "log.dirs": "data"}}
    async with kbroker.Broker(config) as broker:
        create = "kbroker", "topics", "create", "t", "--bootstrap", broker.bootstrap_servers
        command = await asyncio.create_subprocess_exec(*create)
{following}{" " * 16}break
        await command.wait()
asyncio.run(main())
""")
    assert "ANONYMOUS CreateTopics" in shell("python follow.py", tmp_path)
