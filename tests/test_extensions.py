"""The core imports no extension, and no extension needs another to load."""

import asyncio
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import kbroker
from kbroker.config.broker import BrokerConfig
from kbroker.extensions.installed import EXTENSIONS
from kbroker.hooks import Extension
from kbroker.node import Node
from kbroker.system.clock import Clock
from kbroker.system.disk import Disk
from kbroker.testing import EmbeddedBroker
from tests.support.commands import Commands

SOURCE = Path(kbroker.__file__).parent
PACKAGES = [each.__module__.split(".")[2] for each in EXTENSIONS]
A_SETTING_OF = {
    "search": "key.index.enable",
    "delays": "delay.target.topic",
    "acked_retention": "retention.acked.groups",
    "channels": "channels.history.size",
    "registry": "schema.registry.listener",
    "http": "http.listener",
}
SERVE = """
import sys
from urllib.request import urlopen

from kbroker.config.broker import BrokerConfig
from kbroker.config.sources import SettingsSource, merge
from kbroker.config.topic import TopicConfig
from kbroker.extensions.installed import EXTENSIONS
from kbroker.node import Node
from kbroker.protocol.records import Record, build_batch
from kbroker.system.clock import Clock
from kbroker.system.disk import Disk
from kbroker.testing.loop_thread import LoopThread
from tests.support import requests
from tests.support.wire import Wire

settings = {"listeners": "PLAINTEXT://127.0.0.1:0", "log.dirs": "data", "durability": "os"}
settings |= dict(each.split("=") for each in sys.argv[1:])

async def start():
    node = Node(merge([SettingsSource("the test", settings)]), Clock(), Disk(), EXTENSIONS)
    await node.start()
    return node

loop = LoopThread()
node = loop.run(start())
try:
    wire = Wire(str(node.endpoint.advertised))
    requests.create_topic(wire, "t")
    assert not requests.produce(wire, "t", build_batch([Record(b"k", b"v")])).error_code
    assert [each.value for each in requests.read_all(wire, "t")] == [b"v"]
    wire.close()
    if "http.listener" in settings:
        for path in "/metrics", "/openapi.json", "/v1/queues", "/v1/topics/t":
            urlopen(node.extensions[-1].server.url + path).close()
finally:
    loop.run(node.stop())
    loop.close()
assert node.failure is None
print(*BrokerConfig.declared, *TopicConfig.declared, *sys.modules)
"""


def serve(folder, *settings):
    """Produces to a broker that runs in `folder`. Returns its settings' and modules' names."""
    environment = {"PYTHONPATH": str(SOURCE.parent)}
    command = [sys.executable, "-c", SERVE, *settings]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.split())


@pytest.mark.parametrize("removed", [*([each] for each in PACKAGES), PACKAGES], ids="+".join)
def test_deleting_a_folder_and_its_line_removes_an_extension(tmp_path, removed):
    extensions = shutil.copytree(SOURCE, tmp_path / "kbroker") / "extensions"
    listing = extensions / "installed.py"
    for package in removed:
        shutil.rmtree(extensions / package)
        listing.write_text(listing.read_text().replace(f'    "{package}",\n', ""))
    names = serve(tmp_path, *([] if "http" in removed else ["http.listener=127.0.0.1:0"]))
    assert {each for each in PACKAGES if A_SETTING_OF[each] not in names} == set(removed)


def test_an_unused_extension_loads_only_its_wiring_and_settings(tmp_path):
    loaded = {name for name in serve(tmp_path) if name.startswith("kbroker.extensions.")}
    assert {name.rpartition(".")[2] for name in loaded} == {
        *PACKAGES,
        "installed",
        "extension",
        "settings",
    }


def test_a_broker_with_http_and_no_registry_loads_nothing_of_schemas(tmp_path):
    loaded = serve(tmp_path, "http.listener=127.0.0.1:0")
    own = {name for name in loaded if name.startswith("kbroker.extensions.registry.")}
    assert {name.rpartition(".")[2] for name in own} == {"extension", "settings"}
    assert not loaded & {"avro", "fastavro", "jsonschema", "grpc_tools", "google.protobuf"}
    assert not loaded & {"kbroker.schemas.formats", "kbroker.schemas.worker_pool"}


def test_no_extension_starts_until_all_know_the_topics(tmp_path):
    calls = []

    class Pausing(Extension):
        async def on_topics_changed(self, topics):
            await asyncio.sleep(0)
            calls.append("topics")

        def start(self):
            calls.append("start")

    async def start_and_stop():
        config = BrokerConfig({"listeners": "PLAINTEXT://127.0.0.1:0", "log.dirs": str(tmp_path)})
        node = Node(config, Clock(), Disk(), [Pausing, Pausing])
        await node.start()
        await node.stop()

    asyncio.run(start_and_stop())
    assert calls == ["topics", "topics", "start", "start"]


@pytest.mark.parametrize("how", ["restore", "import-kafka"])
def test_offline_commands_keep_the_extensions_settings(tmp_path, how):
    """Each command is a fresh process, which must declare the settings for itself."""
    own = {"delay.target.topic": "due", "key.index.enable": "true", "retention.acked.groups": "g"}
    offline, folder = Commands(), tmp_path / "copy"
    with EmbeddedBroker() as source:
        online = Commands(source.bootstrap_servers)
        online("topics", "create", "t", *(f"--config={k}={v}" for k, v in own.items()))
        if how == "restore":
            online("backup", tmp_path / "all.kbackup")
            offline("restore", tmp_path / "all.kbackup", "--data-dir", folder)
        else:
            online("import-kafka", "--data-dir", folder)
    offline("users", "set", "ann", "--data-dir", folder, stdin=b"secret")
    offline("log", "verify", folder)
    offline("metadata", "show", "--data-dir", folder)
    with EmbeddedBroker(data_dir=folder) as copy:
        assert Commands(copy.bootstrap_servers).json("topics", "describe", "t")["config"] == own
