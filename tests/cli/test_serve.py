import signal

import pytest

from kbroker.protocol.messages.metadata import MetadataRequest
from kbroker.protocol.records import Record, build_batch
from tests.support.requests import produce, read_all
from tests.support.wire import Wire

SIGNALS = pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["TERM", "INT"])


def metadata_of(program):
    with Wire(program.ready()) as wire:
        return wire.call(MetadataRequest(None))


@SIGNALS
def test_ready_line_is_alone_and_a_signal_ends_it_cleanly(serve, tmp_path, number):
    program = serve()
    with Wire(program.ready()):
        code, rest, log = program.finish(number)
    assert (code, rest) == (0, "")
    assert {line.split()[2] for line in log.splitlines()} == {"INFO"}
    assert (tmp_path / "kbroker-data").is_dir()


def test_restart_takes_the_same_port_and_keeps_the_topics(serve):
    first = serve("--topic", "t")
    address = first.ready()
    with Wire(address) as wire:
        produce(wire, "t", build_batch([Record(value=b"kept")]))
        first.finish(signal.SIGTERM)
    with Wire(serve("--topic", "t", "--listen", address).ready()) as wire:
        assert [record.value for record in read_all(wire, "t")] == [b"kept"]


def test_flags(serve):
    flags = "--topic a:3 --topic b --advertise db.example:19092 --node-id 4 --dev"
    program = serve(*flags.split(), "--set", "default.replication.factor=3")
    metadata = metadata_of(program)
    assert {topic.name: len(topic.partitions) for topic in metadata.topics} == {"a": 3, "b": 1}
    assert [(b.node_id, b.host, b.port) for b in metadata.brokers] == [(4, "db.example", 19092)]
    assert "durability='os', from --dev" in program.finish(signal.SIGTERM)[2]


def test_file_yields_to_variables_and_they_to_flags(serve, tmp_path):
    (tmp_path / "s.properties").write_text("num.partitions=2\nbroker.rack=file\nnode.id=2")
    flags = "--config s.properties --node-id 4 --topic t"
    metadata = metadata_of(serve(*flags.split(), KAFKA_BROKER_RACK="variable", KAFKA_NODE_ID="3"))
    (broker,), (topic,) = metadata.brokers, metadata.topics
    assert (len(topic.partitions), broker.rack, broker.node_id) == (2, "variable", 4)


WHILE_IMPORTING = """
import os, sys
def hook(event, arguments):
    if event == "import" and arguments[0] == "asyncio":
        os.kill(os.getpid(), {number})
sys.addaudithook(hook)
"""
DURING_ENDLESS_RECOVERY = """
import asyncio, os
from kbroker.replication.replica_manager import ReplicaManager
async def recover(*_):
    os.kill(os.getpid(), {number})
    await asyncio.Event().wait()
ReplicaManager.open = recover
"""


@SIGNALS
@pytest.mark.parametrize(
    "prelude", [WHILE_IMPORTING, DURING_ENDLESS_RECOVERY], ids=["imports", "recovery"]
)
def test_signal_during_start_up_ends_it_cleanly(serve, prelude, number):
    assert serve(prelude=prelude.format(number=int(number))).finish() == (0, "", "")


@SIGNALS
def test_second_signal_while_exiting_changes_nothing(serve, number):
    program = serve(prelude=f"import atexit, os; atexit.register(os.kill, os.getpid(), {number:d})")
    program.ready()
    code, _, log = program.finish(number)
    assert code == 0
    assert log.endswith("stopped\n")
