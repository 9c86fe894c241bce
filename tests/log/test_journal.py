"""The journal under a disk that loses, tears and fails what is not synced."""

import asyncio
import errno
import itertools
import shutil
from contextlib import closing, suppress

import pytest

from kbroker.errors import StartupError
from kbroker.log.data_directory import DataDirectory
from kbroker.log.journal_files import empty_journal
from kbroker.log.syncer import MAX_ENTRY_BYTES
from kbroker.log.topic_id_file import read_topic_id
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker.replication.fetch_results import Truncation
from kbroker.system.scheduler import Pacer
from tests.replication.test_copied_gaps import follow
from tests.replication.test_replaced_logs import truncation_callback
from tests.support import requests
from tests.support.journalled_topics import JOURNAL_BYTES, JournalledTopics
from tests.support.stored_topic import StoredTopic
from tests.support.waiting import wait_until

LARGE = b"L" * (MAX_ENTRY_BYTES + 1)


@pytest.fixture
def topic(tmp_path):
    with JournalledTopics(tmp_path) as topic:
        yield topic


def numbered(count, prefix=b""):
    return [prefix + b"%d" % number * 200 for number in range(count)]


def write_all(topic, values):
    for value in values:
        topic.write(value)


def delete(topic):
    request = DeleteTopicsRequest(topic_names=["t"], timeout_ms=1000)
    assert topic.wire.call(request, 5).responses[0].error_code == Error.NONE


def truncate(topic, monkeypatch, truncation):
    callback = topic.node.on_loop(truncation_callback, topic, monkeypatch)
    topic.node.on_loop(topic.partition.follow, 0)
    topic.node.run(callback(topic.partition, truncation))


def empty_journal_of(topic):
    with closing(DataDirectory(topic.disk, str(topic.data_dir))) as directory:
        directory.open(None)
        empty_journal(directory, topic.disk)


def test_only_the_journal_is_synced_and_it_makes_the_folder_again(topic):
    write_all(topic, values := numbered(5))
    assert not topic.has_synced_a_segment
    topic.crash()
    assert not (topic.data_dir / "t-0").exists()
    topic.start()
    assert topic.values() == values


def test_a_record_is_not_readable_until_the_journal_is_synced(topic):
    with topic.disk.holding_syncs():
        topic.send(b"a")
        wait_until(lambda: topic.disk.held_syncs)
        assert (topic.partition.log.end_offset, topic.partition.high_watermark) == (1, 0)
    assert topic.receive().error_code == Error.NONE


def test_a_large_batch_syncs_its_own_file_and_later_ones_wait_for_it(topic):
    topic.write(b"a")
    with topic.disk.holding_syncs():
        topic.send(LARGE)
        wait_until(lambda: topic.disk.held_syncs)
        frames = topic.disk.count("write", ".journal")
        topic.send(b"b")
        wait_until(lambda: topic.partition.log.end_offset == 3)
        topic.node.on_loop(lambda: None)
        assert topic.disk.count("write", ".journal") == frames
    assert [topic.receive().error_code for _ in range(2)] == [Error.NONE] * 2
    topic.cut_power()
    assert topic.values() == [b"a", LARGE, b"b"]


def test_the_format_is_newer_only_while_there_is_a_journal(topic):
    topic.write(b"a")
    assert topic.format == 3
    topic.node.stop()
    assert topic.format == 1
    assert not (topic.data_dir / "journal").exists()
    topic.cut_power()
    assert (topic.values(), topic.format) == ([b"a"], 1)


@pytest.mark.parametrize("setting", [{"durability": "os"}, {"log.journal.bytes": "0"}])
def test_a_broker_that_needs_no_journal_makes_none(tmp_path, setting):
    topic = StoredTopic(tmp_path)
    topic.settings |= setting
    with topic:
        write_all(topic, numbered(20))
    assert topic.disk.count("create", ".journal") == 0


def test_files_are_reused_within_the_bound(tmp_path):
    with JournalledTopics(tmp_path, journal_bytes=JOURNAL_BYTES) as topic:
        write_all(topic, values := numbered(200))
        assert topic.disk.count("sync", ".journal") > 100
        assert sum(path.stat().st_size for path in topic.journal_files) <= JOURNAL_BYTES
        assert topic.disk.count("remove", ".journal") == 0
        topic.cut_power()
        assert topic.values() == values


@pytest.mark.parametrize("skip", range(3, 90, 11))
def test_a_power_cut_in_a_write_or_a_reuse_loses_nothing_acknowledged(tmp_path, skip):
    with JournalledTopics(tmp_path, {"segment.bytes": "1048576"}, JOURNAL_BYTES) as topic:
        topic.disk.halt_at("sync", ".journal", skip)
        values = numbered(400)
        count = next(n for n, value in enumerate(values) if topic.attempt(value).error_code)
        topic.cut_power(survival=None)
        assert topic.values() in (values[:count], values[: count + 1])


@pytest.mark.parametrize("ending", ["kill", "crash"])
def test_a_power_cut_at_each_step_of_a_replay_loses_nothing(tmp_path, ending):
    for skip in itertools.count(0, 2):
        with JournalledTopics(tmp_path / str(skip)) as topic:
            write_all(topic, values := numbered(3))
            getattr(topic, ending)()
            topic.disk.halt_at(skip=skip)
            with suppress(StartupError):
                topic.start()
            topic.node.stop()
            has_faulted = topic.disk.has_faulted
            topic.cut_power(survival=None)
            assert topic.values() == values
        if not has_faulted:
            break
    assert skip > 10


def test_no_file_is_removed_while_the_replay_pauses_between_logs(topic, monkeypatch):
    topic.write(b"a")
    assert topic.put("u", b"b") == Error.NONE
    topic.node.run(topic.node.node.replicas.leading("u", 0).storage.checkpoint())
    topic.crash()
    monkeypatch.setattr(Pacer, "is_due", True)
    topic.start()
    topic.settle()
    topic.cut_power()
    assert topic.values() == [b"a"]


def test_a_frame_whose_sync_never_ended_does_not_count_as_safe(topic):
    topic.write(b"a")
    topic.disk.halt_at("sync", ".journal")
    assert topic.attempt(b"b").error_code == Error.KAFKA_STORAGE_ERROR
    topic.kill()
    topic.start()
    assert topic.values() == [b"a", b"b"]
    topic.cut_power()
    assert topic.values() == [b"a", b"b"]


@pytest.mark.parametrize("restarts", [False, True], ids=["truncated", "copied anew"])
@pytest.mark.parametrize("later", [[], [b"new"], [LARGE]], ids=["idle", "small", "large"])
def test_a_replay_does_not_undo_a_truncation(topic, monkeypatch, restarts, later):
    write_all(topic, values := numbered(4))
    truncate(topic, monkeypatch, Truncation(0 if restarts else 2, restarts=restarts))
    write_all(topic, later)
    topic.cut_power()
    assert topic.values() == ([] if restarts else values[:2]) + later


@pytest.mark.parametrize("later", [[], [b"new"], [LARGE]], ids=["idle", "small", "large"])
@pytest.mark.parametrize("is_full", [False, True])
def test_a_topic_made_again_gets_nothing_of_the_deleted_one(topic, later, is_full):
    write_all(topic, numbered(4))
    if is_full:
        topic.disk.error_number = errno.ENOSPC
        topic.disk.fail_at("create", ".barriers.tmp")
    delete(topic)
    assert (topic.folder.exists(), topic.disk.has_faulted) == (False, is_full)
    topic.create()
    write_all(topic, later)
    topic.cut_power()
    assert topic.values() == later
    topic.cut_power()
    assert topic.values() == later


def test_a_topic_made_again_outlasts_a_removal_whose_sync_failed(topic):
    topic.write(LARGE)
    topic.disk.fail_at("sync_folder", "data")
    delete(topic)
    assert topic.disk.has_faulted
    topic.create()
    topic.write(b"new")
    topic.cut_power()
    assert topic.values() == [b"new"]


def test_a_folder_keeps_its_id_until_its_removal_is_on_disk(topic):
    topic.write(b"a")
    topic.disk.fail_at("rename", ".deleted")
    delete(topic)
    assert topic.disk.has_faulted
    topic.crash(survival=lambda path: not str(path).endswith("partition.metadata"))
    empty_journal_of(topic)
    assert read_topic_id(topic.disk, str(topic.data_dir / "t-0")) == topic.id


def test_a_log_that_is_reopened_shorter_voids_its_entries(topic):
    """A shortage comes before the checkpoint of a gap, so the recovery cuts the log there."""
    storage = topic.partition.storage

    async def copy_past_a_gap():
        async with storage.maintenance_lock:
            for offsets in [0, 5], [6]:
                follow(topic, offsets)
                while storage.safe_offset < storage.log.end_offset:
                    await asyncio.sleep(0)
            storage.fail(OSError(errno.ENOSPC, "a shortage"))

    topic.node.run(copy_past_a_gap())
    wait_until(lambda: topic.advance(1000) or not topic.partition.error)
    assert topic.write(LARGE) == 1
    topic.kill()
    topic.start()
    assert topic.values() == [b"v", LARGE]


def test_a_damaged_cleaner_offset_hides_no_entry(topic):
    topic.write(LARGE)
    topic.disk.replace(str(topic.folder / "cleaner-offset"), b"1000\n")
    topic.write(b"a")
    topic.cut_power()
    assert topic.values() == [LARGE, b"a"]


def test_a_deleted_topics_folder_does_not_come_back(topic):
    write_all(topic, numbered(4))
    delete(topic)
    topic.cut_power()
    assert topic.disk.count("make_folder") == 0


def test_a_replay_does_not_undo_retention(tmp_path):
    with JournalledTopics(tmp_path, {"segment.ms": "5", "retention.ms": "500"}) as topic:
        topic.write_segments([b"a", b"b"])
        topic.advance(1000)
        wait_until(lambda: [path.stem[-1] for path in topic.files(".log")] == ["2"])
        topic.write(b"c")
        topic.cut_power()
        assert topic.values() == [b"c"]
        assert topic.disk.count("create", "0.log") == 0


@pytest.mark.parametrize("loses_snapshots", [False, True])
def test_a_replay_does_not_undo_compaction(tmp_path, loses_snapshots):
    configs = {"cleanup.policy": "compact", "segment.ms": "5", "min.cleanable.dirty.ratio": "0"}
    with JournalledTopics(tmp_path, configs) as topic:
        for value in b"a", b"b", b"c":
            assert topic.put("t", value, b"key") == Error.NONE
        topic.advance(10)
        assert topic.put("t", b"d", b"other") == Error.NONE
        progress = topic.folder / "cleaner-offset"
        wait_until(lambda: progress.exists() and progress.read_text() == "3\n")
        topic.settle()
        topic.crash()
        for path in (topic.data_dir / "t-0").glob("*.snapshot") if loses_snapshots else ():
            topic.disk.remove(str(path))
        topic.start()
        assert topic.values() == [b"c", b"d"]


def test_the_tail_of_a_removed_replica_never_comes_back(topic):
    write_all(topic, [LARGE, b"tail"])
    topic.kill()
    shutil.rmtree(topic.folder)
    topic.start()
    assert not topic.folder.exists()
    write_all(topic, values := [LARGE, LARGE])
    topic.cut_power()
    assert topic.values() == values


def test_a_failed_sync_of_the_journal_fails_the_logs_that_waited_on_it(topic):
    topic.write(b"a")
    assert topic.put("u", b"x") == Error.NONE
    topic.disk.error_number = errno.ENOSPC
    topic.disk.fail_at("sync", ".journal")
    assert topic.attempt(b"b").error_code == Error.KAFKA_STORAGE_ERROR
    assert not topic.partition.storage.is_recoverable
    for value in b"y", b"z":
        assert topic.put("u", value) == Error.NONE
    topic.restart()
    served = topic.values()
    assert served in ([b"a"], [b"a", b"b"])
    topic.cut_power()
    assert (topic.values(), topic.values_of("u")) == (served, [b"x", b"y", b"z"])


def test_entries_outlast_a_failed_sync_of_their_segment_and_do_not_pin_the_journal(tmp_path):
    with JournalledTopics(tmp_path, journal_bytes=JOURNAL_BYTES) as topic:
        topic.write(b"a")
        topic.disk.fail_at("sync", "t-0/00000000000000000000.log")
        for value in (others := numbered(200)):
            assert topic.put("u", value) == Error.NONE
        assert topic.partition.has_failed
        assert topic.disk.count("sync", ".journal") > 100
        topic.node.stop()
        assert topic.format == 3
        topic.start()
        topic.node.stop()
        assert topic.format == 1
        topic.cut_power()
        assert (topic.values(), topic.values_of("u")) == ([b"a"], others)


@pytest.mark.parametrize("kind", ["create", "write", "sync"])
def test_logs_sync_their_own_files_if_the_journal_cannot_be_made(tmp_path, kind):
    with StoredTopic(tmp_path) as topic:
        topic.disk.error_number = errno.ENOSPC
        topic.disk.fail_at(kind, ".journal")
        topic.write(b"a")
        wait_until(lambda: topic.disk.has_faulted and not topic.disk.threads.is_busy)
        topic.write(b"b")
        assert not list(topic.node.data_dir.glob("journal/*"))
        topic.cut_power()
        assert topic.values() == [b"a", b"b"]


@pytest.mark.parametrize(("kind", "suffix"), [("make_folder", "t-0"), ("write", "0.log")])
def test_a_replay_that_finds_the_disk_full_is_finished_later(topic, kind, suffix):
    write_all(topic, values := numbered(3))
    topic.crash()
    topic.disk.error_number = errno.ENOSPC
    topic.disk.fail_at(kind, suffix)
    topic.start()
    assert topic.disk.has_faulted
    assert topic.values() == values


def test_a_damaged_frame_is_reported_and_what_precedes_it_is_kept(topic, caplog):
    write_all(topic, values := numbered(4))
    topic.crash()
    path = next(each for each in topic.journal_files if values[2] in each.read_bytes())
    path.write_bytes(path.read_bytes().replace(values[2], values[3]))
    topic.start()
    assert f"{path} has no intact frame" in caplog.text
    assert topic.values() == values[:2]


@pytest.mark.parametrize("position", [0, 4, 15, 23, 27])
def test_a_damaged_first_header_is_reported(topic, caplog, position):
    write_all(topic, numbered(2))
    topic.crash()
    path = topic.journal_files[0]
    content = bytearray(path.read_bytes())
    content[position] ^= 1
    path.write_bytes(content)
    topic.start()
    assert f"{path} has no intact frame at position 0" in caplog.text


def test_damaged_barriers_keep_the_broker_from_starting(topic):
    topic.write(b"a")
    delete(topic)
    topic.kill()
    (path,) = topic.data_dir.glob("journal/*.barriers")
    path.write_bytes(path.read_bytes().replace(b"t-0", b"u-0"))
    with pytest.raises(StartupError, match="barriers is damaged"):
        topic.start()
    assert topic.journal_files


def test_one_sync_covers_a_request_for_many_partitions(topic):
    requests.create_topic(topic.wire, "wide", partitions=20)
    request = requests.produce_request("wide", topic.batch(b"a"))
    (first,) = request.topic_data[0].partition_data
    request.topic_data[0].partition_data = [
        type(first)(index=index, records=topic.batch(b"a")) for index in range(20)
    ]
    response = topic.wire.call(request, requests.PRODUCE_VERSION)
    assert [each.error_code for each in response.responses[0].partition_responses] == [0] * 20
    assert not topic.has_synced_a_segment
    topic.cut_power()
    partitions = topic.node.node.replicas.of_topic("wide")
    assert [each.high_watermark for each in partitions] == [1] * 20
