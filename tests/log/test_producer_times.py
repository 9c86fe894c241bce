"""What a partition remembers of a producer ends by the broker's clock."""

import pytest

from kbroker.protocol.errors import Error
from kbroker.protocol.records import Record, build_batch
from tests.support.cluster import Replicated
from tests.support.compacted_topic import CompactedTopic
from tests.support.requests import produce
from tests.support.waiting import wait_until

EXPIRATION_MS = 60_000
DAY_MS = 86_400_000


def attempt(topic, sequence, timestamp=None, **header):
    record = Record(b"k", b"v", topic.now_ms if timestamp is None else timestamp)
    header = {"producer_id": 7, "producer_epoch": 0, "base_sequence": sequence} | header
    entry = produce(topic.wire, "t", build_batch([record], **header))
    return entry.error_code, entry.base_offset


def stored_topic(folder, policy="delete", expiration_ms=EXPIRATION_MS):
    configs = {"cleanup.policy": policy, "retention.ms": -1}
    configs["message.timestamp.after.max.ms"] = 10 * DAY_MS
    settings = {
        "producer.id.expiration.ms": str(expiration_ms),
        "producer.id.expiration.check.interval.ms": str(expiration_ms // 60),
    }
    return CompactedTopic(folder, configs, settings=settings)


def pass_time(topic, delta_ms):
    """Ends with an expiry check, which has finished once the next request is answered."""
    topic.advance(delta_ms)
    for _ in range(3):
        topic.node.on_loop(lambda: None)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("stamp", ["old", "future", "none"])
def test_a_producer_expires_by_when_it_wrote_and_not_by_its_timestamps(tmp_path, stamp, restarts):
    with stored_topic(tmp_path) as topic:
        ahead_ms = {"old": -2 * DAY_MS, "future": 2 * DAY_MS, "none": -1 - topic.now_ms}[stamp]
        timestamp = topic.now_ms + ahead_ms
        assert attempt(topic, 0, timestamp) == (Error.NONE, 0)
        pass_time(topic, EXPIRATION_MS // 2)
        if restarts:
            topic.restart()
        pass_time(topic, EXPIRATION_MS // 4)
        assert attempt(topic, 0, timestamp) == (Error.NONE, 0)
        assert topic.partition.log.producers.by_id[7].last_timestamp == timestamp
        pass_time(topic, EXPIRATION_MS // 4)
        wait_until(lambda: not topic.partition.log.producers.by_id)


def test_a_batch_that_is_recovered_after_a_power_cut_counts_from_then(tmp_path):
    with stored_topic(tmp_path) as topic:
        attempt(topic, 0, 1000)
        topic.cut_power()
        pass_time(topic, EXPIRATION_MS // 2)
        assert attempt(topic, 0, 1000) == (Error.NONE, 0)


def test_a_follower_remembers_a_batch_with_an_old_timestamp(tmp_path):
    producer = {"producer_id": 7, "producer_epoch": 0, "base_sequence": 0}
    settings = {"producer.id.expiration.check.interval.ms": 1000}
    with Replicated(tmp_path, settings=settings) as cluster:
        cluster.create()
        cluster.write(b"once", **producer)  # Its timestamp is -1.
        cluster.advance_clock(2)
        cluster.move_leader("t", 0, 2)
        cluster.write(b"once", **producer)
        assert cluster.values() == [b"once"]


@pytest.mark.parametrize(("policy", "code"), [("compact", 0), ("delete", 45)])
def test_a_gap_is_taken_where_compaction_may_have_removed_the_last_batch(tmp_path, policy, code):
    """That is how a replica sees a producer that had expired before the log was copied."""
    with stored_topic(tmp_path, policy, DAY_MS) as topic:
        timestamp = topic.now_ms - 2 * DAY_MS
        attempt(topic, 0, timestamp)
        pass_time(topic, DAY_MS // 60)
        assert attempt(topic, 0, timestamp) == (Error.NONE, 0)
        assert attempt(topic, 5)[0] == code
        assert attempt(topic, 9)[0] == Error.OUT_OF_ORDER_SEQUENCE_NUMBER


@pytest.mark.parametrize("then", ["stored", "stored in another epoch", "given up"])
def test_a_first_batch_that_a_full_disk_refused_is_forgotten_too(tmp_path, then):
    with stored_topic(tmp_path) as topic:
        topic.write(b"of no producer")
        topic.disk.usable_bytes = 1
        topic.node.node.replicas.logs.reserve.allowance = 0
        assert attempt(topic, 0)[0] == Error.KAFKA_STORAGE_ERROR
        topic.disk.usable_bytes = None
        if then != "given up":
            assert attempt(topic, 0, producer_epoch=int(then != "stored")) == (Error.NONE, 1)
        pass_time(topic, EXPIRATION_MS)
        wait_until(lambda: not topic.partition.log.producers.by_id)
        assert attempt(topic, 1)[0] == Error.NONE
