"""A job that runs once fixes its ends, and compaction may replace every key meanwhile."""

from compat.harness.kbroker_process import KbrokerProcess
from compat.spark.pipeline.topics import Topic, numbered
from kbroker import pipeline
from kbroker.pipeline.broker_link import BrokerLink
from tests.support.waiting import wait_until

EAGER = {"cleanup.policy": "compact", "max.compaction.lag.ms": "1"}


def measure_after(action, spark, topic, folder, monkeypatch):
    """Runs `action` once the job has its ends. Returns the number of records that it measured."""
    read = BrokerLink.read

    def read_late(*arguments):
        action()
        return read(*arguments)

    monkeypatch.setattr(BrokerLink, "read", read_late)
    result = pipeline.stats(spark, folder, topics=topic.name, once=True, **topic.at)
    return sum(each.records for each in result.topics.values())


def test_a_job_holds_compaction_back(spark, tmp_path, monkeypatch, caplog):
    with KbrokerProcess({"log.cleaner.backoff.ms": 10}) as broker:
        topic = Topic(broker).create(1, EAGER).write(numbered(7))

        def replace_every_key():
            topic.write(numbered(7, first=7))
            unheld = Topic(broker).create(1, EAGER).write(numbered(14))
            wait_until(lambda: len(unheld.read()) == 7)  # The cleaner has had its turn.

        assert measure_after(replace_every_key, spark, topic, tmp_path, monkeypatch) == 7
        assert "may lack keys" not in caplog.text
        wait_until(lambda: len(topic.read()) == 7)


def test_a_job_on_kafka_warns_that_it_could_not(spark, real_kafka, tmp_path, monkeypatch, caplog):
    topic = Topic(real_kafka).create(1, {"cleanup.policy": "compact"}).write(numbered(7))
    measure_after(lambda: topic.write(numbered(7, first=7)), spark, topic, tmp_path, monkeypatch)
    assert f"may lack keys of {topic.name!r}" in caplog.text
