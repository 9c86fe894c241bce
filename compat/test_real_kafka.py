"""The harness gives a working Kafka, or says why it cannot."""

import pytest
from kafka import KafkaConsumer, KafkaProducer

from compat.harness.broker_process import BrokerProcessError
from compat.harness.kafka_jars import run_tool
from compat.harness.programs import require
from compat.harness.real_kafka import ShortLivedKafka


def test_stock_client_and_kafkas_own_tool_see_a_written_record(real_kafka):
    servers = real_kafka.bootstrap_servers
    producer = KafkaProducer(bootstrap_servers=servers)
    producer.send("harness", b"hello").get(timeout=60)
    producer.close()

    consumer = KafkaConsumer(
        "harness",
        bootstrap_servers=servers,
        group_id="harness",
        auto_offset_reset="earliest",
        consumer_timeout_ms=60_000,
    )
    assert next(consumer).value == b"hello"
    consumer.close()

    tool = "org.apache.kafka.tools.GetOffsetShell"
    assert run_tool(tool, "--bootstrap-server", servers, "--topic", "harness") == "harness:0:1\n"


def test_failed_start_shows_kafkas_log_and_leaves_no_files():
    kafka = ShortLivedKafka({"metric.reporters": "no.such.Reporter"})
    with pytest.raises(BrokerProcessError, match=r"no\.such\.Reporter"), kafka:
        pass
    assert not kafka.folder.exists()


@pytest.mark.parametrize(
    ("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)]
)
def test_missing_program_is_a_skip_but_in_ci_a_failure(monkeypatch, ci, outcome):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="maven") as raised:
        require("mvn")
    assert raised.type is outcome
