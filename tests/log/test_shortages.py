"""A full disk and a lack of descriptors pass. Other failures last until a restart."""

import errno

import pytest

from kbroker.config.topic import TopicConfig
from kbroker.log.file_cache import FileCache
from kbroker.log.log import Log
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.create_topics import CreateTopicsRequest, NewTopic
from kbroker.protocol.messages.delete_records import (
    DeleteRecordsPartition,
    DeleteRecordsRequest,
    DeleteRecordsTopic,
)
from kbroker.system.clock import Clock
from tests.support import groups, requests
from tests.support.simulated_disk import SimulatedDisk
from tests.support.stored_topic import StoredTopic
from tests.support.waiting import wait_until

MIB = 1 << 20
each_shortage = pytest.mark.parametrize(
    "number", [errno.ENOSPC, errno.EMFILE], ids=errno.errorcode.get
)


def write_elsewhere(topic):
    return requests.produce(topic.wire, "other", topic.batch(b"x")).error_code


def await_return(topic):
    def is_back():
        topic.advance(1000)
        return not topic.partition.error

    wait_until(is_back)


def test_the_last_of_the_disk_is_kept_for_reading_committing_and_deleting(tmp_path):
    with StoredTopic(tmp_path) as topic:
        topic.write(b"a")
        topic.disk.usable_bytes = MIB
        topic.node.node.replicas.logs.reserve.allowance = 0  # As after a few more megabytes.
        assert topic.attempt(b"b", sequence=0).error_code == Error.KAFKA_STORAGE_ERROR
        assert topic.values() == [b"a"]
        groups.find_coordinator(topic.wire, "g")
        assert groups.commit(topic.wire, "g", "t", 1) == Error.NONE
        cut = topic.wire.call(
            DeleteRecordsRequest([DeleteRecordsTopic("t", [DeleteRecordsPartition(0, 1)])])
        )
        assert cut.topics[0].partitions[0].error_code == Error.NONE
        topic.disk.usable_bytes = None
        assert topic.attempt(b"c", sequence=1).error_code == Error.OUT_OF_ORDER_SEQUENCE_NUMBER
        assert [topic.write(b"b", sequence=0), topic.write(b"c", sequence=1)] == [1, 2]


@each_shortage
@pytest.mark.parametrize("skip", range(0, 24, 2))
def test_a_log_returns_whole_whichever_step_found_no_room(tmp_path, number, skip):
    with StoredTopic(tmp_path, {"segment.ms": 1}) as topic:
        requests.create_topic(topic.wire, "other")
        topic.disk.error_number = number
        topic.disk.fail_at("write" if skip % 4 else "create", skip=skip // 2)
        for sequence in range(5):
            while (code := topic.attempt(b"%d" % sequence, sequence).error_code) != Error.NONE:
                assert code == Error.KAFKA_STORAGE_ERROR
                assert write_elsewhere(topic) == Error.NONE
                await_return(topic)
            topic.advance(10)
        assert topic.disk.has_faulted
        topic.cut_power()
        assert topic.values() == [b"0", b"1", b"2", b"3", b"4"]


@pytest.mark.parametrize("step", [("make_folder", ""), ("create", ".log")])
def test_a_copy_that_finds_no_room_to_begin_claims_no_offsets(tmp_path, step):
    disk = SimulatedDisk(tmp_path)
    log = Log(str(tmp_path / "t-0"), bytes(range(16)), TopicConfig({}), FileCache(disk), Clock())
    disk.error_number = errno.ENOSPC
    disk.fail_at(*step)
    with pytest.raises(OSError, match="simulated failure"):
        log.begin_at(24)
    assert (log.start_offset, log.end_offset) == (0, 0)


def test_a_log_stays_offline_while_the_disk_stays_full(tmp_path):
    with StoredTopic(tmp_path) as topic:
        topic.write(b"a")
        topic.disk.error_number = errno.ENOSPC
        topic.disk.halt()
        for _ in range(5):
            assert topic.attempt(b"refused").error_code == Error.KAFKA_STORAGE_ERROR
            topic.advance(10_000)
        topic.disk.resume()
        await_return(topic)
        topic.write(b"b")
        assert topic.values() == [b"a", b"b"]
        assert requests.list_offset(topic.wire, "t", requests.EARLIEST).leader_epoch == 0


@pytest.mark.parametrize(("kind", "number"), [("write", errno.EIO), ("sync", errno.ENOSPC)])
def test_an_io_error_or_a_failed_sync_lasts(tmp_path, kind, number):
    with StoredTopic(tmp_path, has_journal=False) as topic:
        requests.create_topic(topic.wire, "other")
        topic.disk.error_number = number
        topic.disk.fail_at(kind, ".log")
        for _ in range(3):
            assert topic.attempt(b"refused").error_code == Error.KAFKA_STORAGE_ERROR
            topic.advance(10_000)
        assert write_elsewhere(topic) == Error.NONE


@pytest.mark.parametrize("is_under_way", [True, False], ids=["under way", "on the way back"])
def test_a_sync_that_fails_after_a_write_found_no_room_lasts_too(tmp_path, is_under_way):
    with StoredTopic(tmp_path) as topic:
        topic.write(b"a")
        topic.disk.error_number = errno.ENOSPC
        with topic.disk.holding_syncs():
            if is_under_way:
                topic.send(b"b")
                wait_until(lambda: topic.disk.held_syncs)
            topic.disk.fail_at("write", ".log")
            topic.send(b"c")
            wait_until(lambda: topic.partition.has_failed)
            if is_under_way:
                topic.advance(10_000)
            topic.disk.fail_at("sync", ".log")

        def has_failed_for_good():  # A reopened log has not failed until its checkpoint's sync.
            storage = topic.partition.storage
            return storage.is_offline and not storage.is_recoverable

        wait_until(lambda: topic.advance(10_000) or topic.node.on_loop(has_failed_for_good))
        topic.advance(10_000)
        assert topic.node.on_loop(has_failed_for_good)


@each_shortage
def test_groups_and_metadata_return_too(tmp_path, number):
    with StoredTopic(tmp_path) as topic:
        groups.find_coordinator(topic.wire, "g")
        assert groups.commit(topic.wire, "g", "t", 1) == Error.NONE
        topic.disk.error_number = number
        topic.disk.fail_at("write", ".log")
        assert groups.commit(topic.wire, "g", "t", 2) == Error.NOT_COORDINATOR
        wait_until(lambda: topic.advance(1000) or not groups.commit(topic.wire, "g", "t", 3))
        topic.disk.fail_at("write", ".jsonl")
        refused = topic.wire.call(CreateTopicsRequest([NewTopic("refused", 50, 1)]))
        assert refused.topics[0].error_code == Error.KAFKA_STORAGE_ERROR
        requests.create_topic(topic.wire, "later")
        topic.restart()
        assert groups.committed(topic.wire, "g", "t").committed_offset == 3
        assert {"later", "refused"} & topic.node.node.image.topics.keys() == {"later"}
