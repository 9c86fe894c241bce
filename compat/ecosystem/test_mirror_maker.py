"""MirrorMaker 2 copies a topic, its settings and a group's place from one cluster to another."""

from pathlib import Path

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, ConfigSource

from compat.behaviour.brokers import kafka, kbroker
from compat.clients.prepared_topic import PreparedTopic, await_coordinator
from compat.ecosystem.application import Application
from tests.support import stock
from tests.support.waiting import TIMEOUT_S

POM = Path(__file__).with_name("mirror_maker.pom.xml")
DYNAMIC_TOPIC_CONFIG = ConfigSource.DYNAMIC_TOPIC_CONFIG.value
SETTINGS = {
    "clusters": "old, new",
    "old->new.enabled": "true",
    "sync.group.offsets.enabled": "true",
    # Otherwise a group's offset is translated only to within 100 records.
    "offset.lag.max": 0,
    # Each cluster is one broker.
    "replication.factor": 1,
    "checkpoints.topic.replication.factor": 1,
    "heartbeats.topic.replication.factor": 1,
    "offset-syncs.topic.replication.factor": 1,
    "config.storage.replication.factor": 1,
    "offset.storage.replication.factor": 1,
    "status.storage.replication.factor": 1,
    # These only shorten waits.
    "emit.checkpoints.interval.seconds": 1,
    "sync.group.offsets.interval.seconds": 1,
    "sync.topic.configs.interval.seconds": 1,
    "new.offset.flush.interval.ms": 1000,
    "new.plugin.discovery": "service_load",
    "new->old.emit.heartbeats.enabled": "false",
}


def mirror_maker(source, target, folder):
    settings = SETTINGS | {
        "old.bootstrap.servers": source.bootstrap_servers,
        "new.bootstrap.servers": target.bootstrap_servers,
    }
    properties = folder / "mm2.properties"
    properties.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    return Application(folder, "org.apache.kafka.connect.mirror.MirrorMaker", properties, pom=POM)


def own_settings(admin, topic):
    resource = ConfigResource("topic", topic)
    entries = admin.describe_configs([resource])[resource].result(TIMEOUT_S).values()
    return {each.name: each.value for each in entries if each.source == DYNAMIC_TOPIC_CONFIG}


def without_offsets(address, topic):
    return [(partition, *rest) for partition, _, *rest in stock.contents(address, topic)]


@pytest.mark.parametrize(
    ("make_source", "make_target"),
    [
        (kbroker, kbroker),
        pytest.param(kafka, kbroker, marks=pytest.mark.release),
        pytest.param(kbroker, kafka, marks=pytest.mark.release),
    ],
)
def test_records_settings_and_translated_offsets_arrive(make_source, make_target, tmp_path):
    with make_source() as source, make_target() as target:
        topic = PreparedTopic(source, partitions=2)
        group, copy = topic.name, f"old.{topic.name}"
        topic.configure({"retention.ms": -1, "max.message.bytes": 2_000_000})
        topic.write(*(f"k{n}={n}" for n in range(100)))
        topic.write("other=1", "tombstone", partition=1)
        # The copy begins at offset 0, so its offsets are 40 lower.
        topic.delete_before(40)
        stock.commit(topic.address, group, topic.name, 100)
        admin = AdminClient({"bootstrap.servers": target.bootstrap_servers, "log_level": 0})
        await_coordinator(target.bootstrap_servers, group)

        with (
            mirror_maker(source, target, tmp_path) as mirror,
            stock.consumer(target.bootstrap_servers, group) as moved,
        ):

            def await_translated(offset):
                place = [TopicPartition(copy, 0)]
                mirror.wait_until(lambda: moved.committed(place, TIMEOUT_S)[0].offset == offset)

            await_translated(60)
            expected = {"retention.ms": "-1", "max.message.bytes": "2000000"}
            assert own_settings(admin, copy) == expected

            topic.write("late=100")
            stock.commit(topic.address, group, topic.name, 101)
            topic.configure({"max.message.bytes": 3_000_000})
            await_translated(61)
            expected["max.message.bytes"] = "3000000"
            mirror.wait_until(lambda: own_settings(admin, copy) == expected)

            topic.write("unread=101")
            originals = without_offsets(topic.address, topic.name)
            assert len(originals) == 64
            mirror.wait_until(lambda: without_offsets(target.bootstrap_servers, copy) == originals)
            moved.assign([TopicPartition(copy, 0)])
            assert stock.take(moved, 1)[0].key() == b"unread"
        assert "Traceback" not in source.log() + target.log()
