"""Running an import again. The source here is kbroker; compat/moving has real Kafka."""

import asyncio
import subprocess

import pytest

from kbroker.client import configs
from kbroker.protocol.resources import ResourceType
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.testing import EmbeddedBroker
from tests.support import stock
from tests.support.commands import Commands
from tests.support.waiting import wait_until


@pytest.fixture
def kbroker(kafka_broker):
    return Commands(kafka_broker.bootstrap_servers)


@pytest.fixture
def importing(tmp_path):
    return "import-kafka", "--data-dir", tmp_path


def test_a_rerun_follows_the_source(kafka_broker, kbroker, importing, tmp_path):
    address = kafka_broker.bootstrap_servers
    kafka_broker.produce("purged", "x" * 10_000)
    kafka_broker.create_topic("empty")
    undecided = stock.open_transaction(address, "a", "t", "late commit")
    assert kbroker.json(*importing)["open_transactions"] == 1
    undecided.commit_transaction()
    for topic in "purged", "empty":
        kafka_broker.produce(topic, "gone")
        kbroker("topics", "purge", topic, "--all")
        kafka_broker.produce(topic, "new")
    kbroker("topics", "alter", "t", "--partitions", 2, "--config", "retention.ms=-1")
    kafka_broker.produce("t", "grown", partition=1)
    assert 0 < kbroker.json(*importing)["bytes"] < 1000
    with EmbeddedBroker(data_dir=tmp_path):
        pass  # A look at the copy does no harm.
    assert kbroker.json(*importing)["bytes"] == 0
    with EmbeddedBroker(data_dir=tmp_path) as copy:
        for topic in "t", "purged", "empty":
            assert copy.read(topic) == kafka_broker.read(topic) != []
        described = Commands(copy.bootstrap_servers).json("topics", "describe", "t")
        assert described["config"] == {"retention.ms": "-1"}


def test_a_copy_that_was_written_to_is_left_alone(kafka_broker, kbroker, importing, tmp_path):
    kafka_broker.produce("t", "both")
    kbroker(*importing)
    kafka_broker.produce("t", "theirs", "too")
    with EmbeddedBroker(data_dir=tmp_path) as copy:
        copy.produce("t", "ours")
    assert "t-0 was written to since it was copied" in kbroker.error(*importing)
    with EmbeddedBroker(data_dir=tmp_path) as copy:
        assert [each.value for each in copy.read("t")] == [b"both", b"ours"]


def test_another_topic_or_cluster_is_refused(kafka_broker, kbroker, importing):
    kafka_broker.produce("t", "first")
    kbroker(*importing)
    kbroker("topics", "delete", "t")
    kafka_broker.produce("t", "second", "topic")
    assert "is not the one that the source has" in kbroker.error(*importing)
    with EmbeddedBroker() as other:
        assert "holds data" in Commands(other.bootstrap_servers).error(*importing)


def test_a_killed_import_goes_on(kafka_broker, kbroker, importing, tmp_path):
    kafka_broker.produce("a", *range(5))
    kbroker("topics", "purge", "a", "--all")
    for topic in "ab":
        kafka_broker.produce(topic, *range(100))
    kafka_broker.delay_next("Fetch", 0)
    kafka_broker.delay_next("Fetch", 3600)
    with subprocess.Popen(kbroker.line(*importing)) as process:
        wait_until(lambda: not kafka_broker.pending_faults)
        process.kill()
    kbroker(*importing)
    with EmbeddedBroker(data_dir=tmp_path) as copy:
        assert [copy.read(topic) for topic in "ab"] == [kafka_broker.read(t) for t in "ab"]


def test_a_run_for_other_topics_does_not_excuse_a_write(kafka_broker, kbroker, importing, tmp_path):
    for topic in "ab":
        kafka_broker.produce(topic, "both")
    kbroker(*importing)
    for value in "theirs", "too":
        kafka_broker.produce("a", value)
    with EmbeddedBroker(data_dir=tmp_path) as copy:
        copy.produce("a", "ours")
    kbroker(*importing, "--topics", "b")
    assert "a-0 was written to since it was copied" in kbroker.error(*importing)


def test_a_run_for_fewer_topics_does_not_finish_a_copy(kafka_broker, kbroker, importing, tmp_path):
    for topic in "abc":
        kafka_broker.produce(topic, topic)
    kafka_broker.fail_next("Fetch", "TOPIC_AUTHORIZATION_FAILED")
    kbroker.error(*importing)
    assert "unfinished copy of b, c;" in kbroker.error(*importing, "--topics", "a")
    kbroker("topics", "delete", "c")
    ended = kbroker.run(*importing)
    assert (ended.returncode, b"'c' may lack records" in ended.stderr) == (0, True)
    with EmbeddedBroker(data_dir=tmp_path) as copy:
        assert copy.read("b") == kafka_broker.read("b")


def test_defaults_for_keeping_records_follow_the_source(kafka_broker, kbroker, importing, tmp_path):
    def defaults_here():
        with EmbeddedBroker(data_dir=tmp_path) as copy:
            described = Commands(copy.bootstrap_servers).json("topics", "describe", "a", "--all")
        return described["config"]["retention.ms"], described["config"]["retention.bytes"]

    kafka_broker.create_topic("a")
    kafka_broker.create_topic("b", config={"retention.ms": 1000})
    set_defaults(kafka_broker, {"log.retention.ms": "-1", "log.retention.bytes": "5000"})
    kbroker(*importing)
    kbroker(*importing, "--topics", "b")  # Which does not show the default time.
    assert defaults_here() == ("-1", "5000")
    set_defaults(kafka_broker, {"log.retention.ms": None, "log.retention.bytes": None})
    kbroker(*importing)
    assert defaults_here() == ("604800000", "-1")


def set_defaults(broker, changes):
    async def alter():
        cluster = ClusterClient(broker.bootstrap_servers)
        await configs.alter(cluster, ResourceType.BROKER, "", changes)
        await cluster.close()

    asyncio.run(alter())
