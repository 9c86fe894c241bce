"""kafka-topics, -configs, -consumer-groups, -get-offsets, -delete-records and -log-dirs."""

import json
import re
import time

import pytest

from tests.clients.record import Record
from tests.clients.stock import CONFLUENT

GROUPS = "consumer.group.ConsumerGroupCommand"
START_MS = (int(time.time()) - 3600) * 1000


@pytest.fixture
def ten_records(broker, topic):
    """A topic of one partition, with a record each second from START_MS."""
    records = [Record(b"%d" % n, timestamp_ms=START_MS + 1000 * n) for n in range(10)]
    CONFLUENT.produce(broker.bootstrap_servers, topic, records)


def table(output):
    """The rows under the line of headings that starts with GROUP."""
    headings, *rows = map(str.split, output[output.index("GROUP") :].strip().splitlines())
    return [dict(zip(headings, row, strict=True)) for row in rows]


def test_topics(tool, topic):
    def topics(arguments):
        return tool("TopicCommand", f"--topic {topic} {arguments}")

    assert f"Created topic {topic}." in topics("--create --partitions 2 --config retention.ms=5")
    topics("--alter --partitions 3")
    summary, *partitions = topics("--describe").splitlines()
    assert re.search(r"PartitionCount: 3\s+ReplicationFactor: 1\s.*retention.ms=5\b", summary)
    pattern = r"Partition: (\d)\s+Leader: (\d+)\s+Replicas: \2\s+Isr: \2\b"
    assert [re.search(pattern, line)[1] for line in partitions] == ["0", "1", "2"]
    topics("--delete")
    assert topics("--list").split() == []


def test_configs_of_a_topic(tool, admin, topic):
    admin.create_topics({topic: {"num_partitions": 1, "configs": {"retention.ms": "5"}}})
    changes = "--add-config cleanup.policy=[compact,delete] --delete-config retention.ms"
    tool("ConfigCommand", f"--topic {topic} --alter {changes}")
    described = tool("ConfigCommand", f"--topic {topic} --describe")
    assert re.findall(r"(?m)^  (\S+) sensitive=false", described) == [
        "cleanup.policy=compact,delete"
    ]
    with pytest.raises(RuntimeError, match="InvalidConfigurationException"):
        tool("ConfigCommand", f"--topic {topic} --alter --add-config retention.ms=soon")


def test_configs_of_the_broker(tool):
    described = tool("ConfigCommand", "--entity-type brokers --describe --all")
    assert "STATIC_BROKER_CONFIG:log.cleaner.backoff.ms=100" in described


def test_features(tool):
    row = r"metadata\.version\s.*MaxVersion: 4\.4-IV2\s+FinalizedVersionLevel: 4\.4-IV2"
    assert re.search(row, tool("FeatureCommand", "describe"))


@pytest.mark.usefixtures("ten_records")
def test_consumer_groups(tool, broker, admin, topic):
    address, settings = broker.bootstrap_servers, {"auto.offset.reset": "earliest"}
    with CONFLUENT.consumer(address, topic, "billing", settings) as consumer:
        consumer.take(10)
        consumer.commit()
        CONFLUENT.produce(address, topic, [Record(b"10")])
        [row] = table(tool(GROUPS, "--group billing --describe"))
    assert (row["CURRENT-OFFSET"], row["LOG-END-OFFSET"], row["LAG"]) == ("10", "11", "1")
    assert (row["TOPIC"], row["CLIENT-ID"], row["HOST"]) == (topic, "rdkafka", "/127.0.0.1")
    assert table(tool(GROUPS, "--list --state")) == [{"GROUP": "billing", "STATE": "Empty"}]

    moment = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(START_MS // 1000 + 4))
    resets = {"--to-earliest": 0, "--shift-by -3": 8, f"--to-datetime {moment}": 4}
    for reset, offset in resets.items():
        tool(GROUPS, f"--group billing --topic {topic} --reset-offsets {reset} --execute")
        assert CONFLUENT.read(address, topic, "billing", 11 - offset)[0].offset == offset

    assert "Successful" in tool(GROUPS, f"--group billing --topic {topic} --delete-offsets")
    assert "was successful" in tool(GROUPS, "--group billing --delete")
    assert admin.list_groups() == []


@pytest.mark.usefixtures("ten_records")
def test_get_offsets_and_delete_records(tool, topic, tmp_path):
    plan = tmp_path / "plan.json"
    plan.write_text(json.dumps({"partitions": [{"topic": topic, "partition": 0, "offset": 3}]}))
    assert "low_watermark: 3" in tool("DeleteRecordsCommand", f"--offset-json-file {plan}")
    for moment, offset in {"earliest": 3, "latest": 10, START_MS + 4500: 5}.items():
        assert tool("GetOffsetShell", f"--topic {topic} --time {moment}") == f"{topic}:0:{offset}\n"


@pytest.mark.usefixtures("ten_records")
def test_log_dirs(tool, broker, topic):
    report = tool("LogDirsCommand", f"--describe --topic-list {topic}").splitlines()[-1]
    [node] = json.loads(report)["brokers"]
    [folder] = node["logDirs"]
    [segment] = broker.data_dir.glob(f"{topic}-0/*.log")
    assert (folder["logDir"], folder["error"]) == (str(broker.data_dir), None)
    sizes = {each["partition"]: each["size"] for each in folder["partitions"]}
    assert sizes == {f"{topic}-0": segment.stat().st_size}
