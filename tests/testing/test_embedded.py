import asyncio
import signal
import socket
import sys
import tempfile
import threading

import pytest

from kbroker import ConfigError, KbrokerError, StartupError
from kbroker.protocol.messages.metadata import MetadataRequest
from kbroker.protocol.records import Record, build_batch
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.testing import EmbeddedBroker
from tests.support.requests import FETCH_VERSION, create_topic, fetch_request, produce, read_all
from tests.support.waiting import wait_until
from tests.support.wire import Wire
from tests.testing.host import leaking_nothing, process_settings


@pytest.fixture
def temporary_root(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


def write_one(wire):
    create_topic(wire, "t")
    produce(wire, "t", build_batch([Record(value=b"kept")]))


def test_host_is_left_alone(monkeypatch):
    monkeypatch.setenv("KAFKA_NODE_ID", "7")
    before = process_settings()
    with EmbeddedBroker() as broker, Wire(broker.bootstrap_servers) as wire:
        assert broker.bootstrap_servers.startswith("127.0.0.1:")
        assert wire.call(MetadataRequest()).brokers[0].node_id == 1
        assert process_settings() == before
    assert process_settings() == before


@pytest.mark.parametrize("durability", ["os", "fsync"])
def test_stop_frees_everything_though_a_client_is_waiting(temporary_root, durability):
    with leaking_nothing():
        with EmbeddedBroker({"durability": durability}) as broker:
            wire = Wire(broker.bootstrap_servers)
            write_one(wire)
            wire.send(fetch_request("t", 1, max_wait_ms=600_000, min_bytes=1), FETCH_VERSION)
            assert list(temporary_root.iterdir())
        with wire:
            assert wire.is_closed_by_peer()
    assert not list(temporary_root.iterdir())


def test_failed_start_frees_everything_and_can_be_tried_again(temporary_root):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        broker = EmbeddedBroker({"listeners": f"PLAINTEXT://127.0.0.1:{taken.getsockname()[1]}"})
        with leaking_nothing(), pytest.raises(StartupError, match="in use"):
            broker.start()
        with leaking_nothing(), pytest.raises(ConfigError, match="whole number"):
            EmbeddedBroker({"num.partitions": 0}).start()
    assert not list(temporary_root.iterdir())
    with broker, Wire(broker.bootstrap_servers) as wire:
        write_one(wire)


def test_ctrl_c_during_the_start_frees_everything(tmp_path, monkeypatch):
    def caller_is_waiting():
        return sys._current_frames()[threading.main_thread().ident].f_code.co_name == "wait"

    async def endless_recovery(*_):
        wait_until(caller_is_waiting)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        await asyncio.Event().wait()

    monkeypatch.setattr(ReplicaManager, "open", endless_recovery)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with leaking_nothing(), pytest.raises(KeyboardInterrupt) as _kept_as_a_notebook_does:
            EmbeddedBroker(data_dir=tmp_path).start()
    finally:
        signal.signal(signal.SIGINT, previous)


def test_data_dir_outlives_a_restart(tmp_path):
    broker = EmbeddedBroker(data_dir=tmp_path)
    with broker, Wire(broker.bootstrap_servers) as wire:
        write_one(wire)
        with leaking_nothing(), pytest.raises(StartupError, match="locked"):
            EmbeddedBroker(data_dir=tmp_path).start()
    with broker, Wire(broker.bootstrap_servers) as wire:
        assert [record.value for record in read_all(wire, "t")] == [b"kept"]


def test_misuse_is_explained():
    with EmbeddedBroker() as broker, pytest.raises(KbrokerError, match="running already"):
        broker.start()
    broker.stop()
    with pytest.raises(KbrokerError, match="not running"):
        _ = broker.bootstrap_servers


def test_a_single_broker_with_sasl_needs_no_login_of_its_own():
    jaas = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_ann="secret";'
    settings = {"listeners": "SASL_PLAINTEXT://127.0.0.1:0", "sasl.jaas.config": jaas}
    with EmbeddedBroker(settings) as broker:
        broker.create_topic("t")
        broker.produce("t", b"a")
        with broker.stopped():
            pass
        assert [each.value for each in broker.read("t")] == [b"a"]
