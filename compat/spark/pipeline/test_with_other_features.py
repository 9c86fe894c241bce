"""Spark beside compaction with a key index, and beside channels."""

from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.ports import free_ports
from kbroker import pipeline
from kbroker.extensions.channels.settings import CHANNELS_TOPIC
from tests.support.channels import Channels
from tests.support.waiting import wait_until

COMPACTED = {"cleanup.policy": "compact", "key.index.enable": True, "max.compaction.lag.ms": 1}


def test_an_archive_agrees_with_a_lookup_after_compaction_and_holds_channels(spark, topic, folder):
    http = f"127.0.0.1:{free_ports(1)[0]}"
    with KbrokerProcess({"http.listener": http, "log.cleaner.backoff.ms": 50}) as broker:
        api, at = Channels(f"http://{http}"), {"bootstrap_servers": broker.bootstrap_servers}
        api("POST", "/v1/topics", {"name": topic, "config": COMPACTED})
        api.produce(topic, *({"key": "ab"[n % 2], "value": str(n)} for n in range(6)))
        wait_until(lambda: api.values(topic, key="a") == ["4"], pause_s=0.05)
        with api.stream("room"):
            api.publish("room", {"a": 1})
        pipeline.archive(spark, folder, topics=[topic, CHANNELS_TOPIC], once=True, **at)
        assert not pipeline.verify(spark, folder, **at).findings
    publications = "headers IS NULL OR NOT exists(headers, h -> h.key = 'kbroker-event')"
    rows = spark.read.parquet(folder).where(publications).collect()
    found = {bytes(row.key): bytes(row.value) for row in rows}
    assert found == {b"a": b"4", b"b": b"5", b"room": b'{"a":1}'} and len(rows) == 3
