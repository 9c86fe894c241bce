import json
import re
import signal
import socket

import psutil
import pytest

from kbroker.protocol.batch import split_batches
from kbroker.protocol.messages.metadata import MetadataRequest
from kbroker.protocol.resources import ResourceType
from tests.support import stock
from tests.support.certificates import Authority, certificate_in, trusting
from tests.support.commands import Commands
from tests.support.http import Http
from tests.support.oauth import WITH_OAUTH, IdentityProvider, librdkafka_login
from tests.support.secured import of_listener, shown_certificate, tls_settings
from tests.support.settings import alter
from tests.support.waiting import TIMEOUT_S, wait_until
from tests.support.wire import Wire

FEW_SHARDS = "--set=offsets.topic.num.partitions=3", "--set=transaction.state.log.num.partitions=3"


def start(serve, count, *arguments):
    program = serve("--workers", count, "--topic", "t:6", *FEW_SHARDS, *arguments)
    return program, program.ready()


def metadata(address):
    with Wire(address) as wire:
        return wire.call(MetadataRequest(None, False))


def transact(address, value, ending="commit"):
    writer = stock.open_transaction(address, "x", "t", value)
    for index in range(1, 6):
        writer.produce("t", value, partition=index)
    assert writer.flush(TIMEOUT_S) == 0
    getattr(writer, f"{ending}_transaction")(TIMEOUT_S)


def test_changing_the_count_loses_nothing(serve):
    written = []
    for run, count in enumerate([1, 3, 2, 1]):
        program, address = start(serve, count)
        (topic,) = (each for each in metadata(address).topics if each.name == "t")
        assert {each.leader_id for each in topic.partitions} == set(range(1, count + 1))
        if run:
            (lag,) = Commands(address).json("groups", "describe", "g")["partitions"]
            assert lag["committed"] == run
        written.append(b"%d" % run)
        transact(address, b"aborted", "abort")
        transact(address, written[-1])
        stock.commit(address, "g", "t", run + 1)
        assert stock.values(address, "t") == written * 6
        code, _, log = program.finish(signal.SIGTERM)
        assert (code, "ERROR" in log, "WARNING" in log) == (0, False, False), log


def test_a_dead_worker_returns_on_its_port(serve):
    program, address = start(serve, 2)
    transact(address, b"a")
    before = metadata(address).brokers
    for worker in psutil.Process(program.process.pid).children():
        worker.kill()
    everyone = ",".join(f"{each.host}:{each.port}" for each in before)
    transact(everyone, b"b")
    assert stock.values(everyone, "t") == [b"a", b"b"] * 6
    assert metadata(address).brokers == before
    code, _, log = program.finish(signal.SIGINT)
    assert (code, log.count("is started again: it ended with status -9")) == (0, 2)


def test_workers_end_with_a_parent_that_is_killed(serve):
    program, address = start(serve, 2)
    transact(address, b"a")
    program.finish(signal.SIGKILL)  # It reads until the workers have closed their output.
    assert stock.values(start(serve, 3)[1], "t") == [b"a"] * 6


@pytest.mark.parametrize("count", [1, 3])
def test_each_workers_journal_is_replayed_whatever_the_next_count(serve, tmp_path, count):
    program, address = start(serve, 2, "--data-dir", data := tmp_path / "data")
    transact(address, b"a")
    wait_until(lambda: {path.name[0] for path in data.glob("journal/*.journal")} == {"1", "2"})
    transact(address, b"b")
    parent = psutil.Process(program.process.pid)
    parent.suspend()  # It must not start them again.
    for process in *parent.children(), parent:
        process.kill()
    program.finish()
    journals = b"".join(path.read_bytes() for path in data.glob("journal/*.journal"))
    for segment in data.glob("t-*/*.log"):  # A power cut takes what only a journal has synced.
        stored = segment.read_bytes()
        lost = [batch for _, batch in split_batches(stored) if bytes(batch) in journals]
        assert lost
        segment.write_bytes(stored[: stored.index(lost[0])])
    program, address = start(serve, count, "--data-dir", data)
    assert stock.values(address, "t") == [b"a", b"b"] * 6
    assert program.finish(signal.SIGTERM)[0] == 0
    assert json.loads((data / "kbroker.json").read_text())["format"] == 1


def test_a_deleted_topic_leaves_no_folder(serve, tmp_path):
    _, address = start(serve, 3)
    transact(address, b"a")
    Commands(address)("topics", "delete", "t")
    wait_until(lambda: not list(tmp_path.glob("*/t-*")))


def test_a_taken_port_ends_the_start(serve):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        code, _, log = serve("--workers", 2, "--listen", f"127.0.0.1:{port - 1}").finish()
    assert code == 1 and "in use" in log.splitlines()[-1]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["0"], "--workers"), (["2", "--etcd", "http://127.0.0.1:1"], "does not combine")],
)
def test_wrong_use(serve, arguments, words):
    code, _, log = serve("--workers", *arguments).finish()
    assert code == 2 and words in log


def test_each_worker_serves_http_for_all(serve):
    program = serve("--workers", 2, "--http", "127.0.0.1:0", "--topic", "t:2")
    program.ready()
    urls = []
    while len(urls) < 2:
        urls += re.findall(r"are on (http://\S+)", program.process.stderr.readline())
    Http(urls[0]).produce("t", {"value": "a", "partition": 0}, {"value": "b", "partition": 1})
    assert sorted(Http(urls[1]).values("t")) == ["a", "b"]
    assert program.finish(signal.SIGTERM)[0] == 0


def test_workers_need_client_credentials_where_only_tokens_serve(serve, tmp_path):
    def start(settings):
        flags = [f"--set={name}={value}" for name, value in settings.items()]
        return serve("--workers", 2, "--topic", "t:2", *FEW_SHARDS, *flags, listen=False)

    with IdentityProvider() as provider:
        settings = WITH_OAUTH | provider.broker_settings()
        code, _, log = start({k: v for k, v in settings.items() if "jaas" not in k}).finish()
        assert code == 2 and "a clientId and a clientSecret" in log
        program = start(settings)
        address, login = program.ready(), librdkafka_login(f"{provider.url}/token")
        writer = stock.producer(address, transactional_id="x", **login)
        writer.init_transactions(TIMEOUT_S)
        writer.begin_transaction()
        for index in range(2):  # The coordinator writes a marker to the other worker.
            writer.produce("t", b"v", partition=index)
        writer.commit_transaction(TIMEOUT_S)
        with stock.consumer(address, **login) as reader:
            reader.assign([stock.TopicPartition("t", index, 0) for index in range(2)])
            assert len(stock.take(reader, 2)) == 2
        assert program.finish(signal.SIGTERM)[0] == 0


def test_http_names_its_extra(serve):
    hidden = "import sys; sys.modules['prometheus_client'] = None"
    code, _, log = serve("--http", "127.0.0.1:0", prelude=hidden).finish()
    assert code == 1 and "kbroker[web]" in log


def test_a_keystore_that_one_worker_is_given_is_that_of_all(serve, tmp_path):
    authority = Authority(tmp_path)
    settings = {"listeners": "SSL://127.0.0.1:0", **tls_settings(authority)}
    flags = [f"--set={name}={value}" for name, value in settings.items()]
    renewed, tls = authority.issue("renewed", "CN=broker"), trusting(authority)
    for count in 2, 3:
        program = serve("--workers", count, *flags, listen=False)
        with Wire(program.ready(), tls=tls) as wire:
            wait_until(lambda count=count: len(wire.call(MetadataRequest([])).brokers) == count)
            brokers = wire.call(MetadataRequest([])).brokers
        addresses = {each.node_id: f"{each.host}:{each.port}" for each in brokers}
        if count == 2:
            with Wire(addresses[2], tls=tls) as wire:
                values = of_listener("ssl", keystore_location=renewed)
                assert not alter(wire, (ResourceType.BROKER, "2"), values)
            (tmp_path / "broker.pem").unlink()
        for address in addresses.values():
            wait_until(lambda at=address: shown_certificate(at, tls) == certificate_in(renewed))
        assert program.finish(signal.SIGTERM)[0] == 0


@pytest.mark.parametrize("count", [1, 2])
def test_initial_users_are_stored_once_and_a_deleted_one_stays_deleted(serve, count):
    users = '--set=sasl.scram.initial.users={"ann": "hunter2"}'
    program, address = start(serve, count, users)
    assert [each["user"] for each in Commands(address).json("users", "list")] == ["ann"]
    Commands(address)("users", "delete", "ann")
    first_log = program.finish(signal.SIGTERM)[2]
    program, address = start(serve, count, users)
    assert Commands(address).json("users", "list") == []
    log = program.finish(signal.SIGTERM)[2]
    assert "the SCRAM user 'ann' does not exist" in log
    assert "WARNING" not in first_log
    assert "hunter2" not in first_log + log
