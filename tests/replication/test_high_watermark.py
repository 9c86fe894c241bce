"""Nothing is acknowledged or readable before it is as safe as the topic asks for."""

import select

import pytest

from kbroker.protocol.errors import Error
from tests.support import requests
from tests.support.stored_topic import StoredTopic
from tests.support.waiting import wait_until


def has_reply(wire):
    return bool(select.select([wire.socket], [], [], 0)[0])


def test_one_sync_covers_all_writes_made_during_the_one_before(tmp_path):
    with StoredTopic(tmp_path, has_journal=False) as topic:
        with topic.disk.holding_syncs():
            topic.send(b"first")
            wait_until(lambda: topic.disk.held_syncs)
            for _ in range(20):
                topic.send(b"more")
            wait_until(lambda: topic.partition.log.end_offset == 21)
        assert [topic.receive().base_offset for _ in range(21)] == list(range(21))
        assert topic.disk.count("sync", ".log") == 2


@pytest.mark.parametrize("acks", [1, -1])
def test_a_record_is_not_readable_until_it_is_synced(tmp_path, acks):
    with StoredTopic(tmp_path) as topic:
        reader = topic.node.connect()
        with topic.disk.holding_syncs():
            request = requests.produce_request("t", topic.batch(b"a"), acks=acks)
            topic.wire.send(request, requests.PRODUCE_VERSION)
            wait_until(lambda: topic.disk.held_syncs)
            fetched = requests.fetch(reader, "t", 0)
            assert (fetched.high_watermark, bytes(fetched.records)) == (0, b"")
            assert requests.list_offset(reader, "t", requests.LATEST).offset == 0
            assert requests.list_offset(reader, "t", topic.now_ms).offset == -1
            assert has_reply(topic.wire) == (acks == 1)
        fetched = requests.fetch(reader, "t", 0, min_bytes=1, max_wait_ms=60_000)
        assert [record.value for record in requests.records_in(fetched.records)] == [b"a"]


def test_a_duplicate_waits_for_the_originals_sync(tmp_path):
    with StoredTopic(tmp_path, has_journal=False) as topic:
        resender = topic.node.connect()
        topic.disk.fail_at("sync", ".log")
        with topic.disk.holding_syncs():
            topic.send(b"a", sequence=0)
            wait_until(lambda: topic.disk.held_syncs)
            for batch in topic.batch(b"a", 0), topic.batch(b"b", 1):
                resender.send(requests.produce_request("t", batch), requests.PRODUCE_VERSION)
            wait_until(lambda: topic.partition.log.end_offset == 2)
        entry = resender.receive().responses[0].partition_responses[0]
        assert entry.error_code == Error.KAFKA_STORAGE_ERROR


@pytest.mark.parametrize("operation", ["write", "sync"])
def test_a_failed_operation_takes_the_log_offline_and_is_never_retried(tmp_path, operation):
    with StoredTopic(tmp_path, has_journal=False) as topic:
        topic.write(b"a")
        topic.disk.fail_at(operation, ".log")
        assert topic.attempt(b"b").error_code == Error.KAFKA_STORAGE_ERROR
        syncs = topic.disk.count("sync", ".log")
        assert topic.attempt(b"c").error_code == Error.KAFKA_STORAGE_ERROR
        topic.advance(120_000)
        topic.node.stop()
        assert topic.disk.count("sync", ".log") == syncs
        topic.cut_power()
        assert topic.values() == [b"a"]


def test_durability_os_syncs_only_as_flush_messages_asks(tmp_path):
    with StoredTopic(tmp_path, {"flush.messages": 3}, "os") as topic:
        for value in b"a", b"b", b"c", b"d":
            topic.write(value)
        assert topic.disk.count("sync", ".log") == 1
        topic.cut_power()
        assert topic.values() == [b"a", b"b", b"c"]
