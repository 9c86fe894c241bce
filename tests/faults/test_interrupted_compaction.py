"""Whatever happens in the middle of a pass, no live record goes and no deleted one returns."""

import itertools
import os
import threading
from contextlib import contextmanager

import pytest

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.delete_records import (
    DeleteRecordsPartition,
    DeleteRecordsRequest,
    DeleteRecordsTopic,
)
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest, TopicToDelete
from kbroker.system import seams
from tests.support import requests
from tests.support.compacted_topic import CompactedTopic
from tests.support.stored_topic import CHECK_INTERVAL_MS
from tests.support.waiting import wait_until

CONFIGS = {"cleanup.policy": "compact,delete", "delete.retention.ms": 0}
LIVE = [(b"kept", b"1"), (b"b", b"2"), (b"a", b"3")]


@contextmanager
def three_segments(folder, configs=None):
    """A pass merges them."""
    folder.mkdir(exist_ok=True)
    with CompactedTopic(folder, CONFIGS | (configs or {})) as topic:
        topic.put_segment((b"gone", b"1"), (b"kept", b"1"), (b"a", b"1"))
        topic.advance(10)
        topic.put_segment((b"b", b"1"), (b"gone", None), (b"b", b"2"))
        topic.advance(10)
        topic.put_segment((b"a", b"2"), (b"a", b"3"))
        topic.restart()  # No checkpoint is then under way, to take the fault meant for a pass.
        yield topic


def live(topic):
    return {key: value for key, value in dict(topic.pairs()).items() if value is not None}


def check_and_finish(topic):
    assert live(topic) == dict(LIVE)
    assert not [name for name in os.listdir(topic.folder) if name.endswith(("cleaned", "swap"))]
    for _ in range(2):
        topic.put_segment((b"end", b""))
        topic.compact()
    assert topic.pairs() == [*LIVE, (b"end", b"")]


@pytest.mark.parametrize("ending", ["power cut", "kill", "failure"])
def test_a_fault_at_each_disk_operation(tmp_path, ending):
    for number in itertools.count():
        with three_segments(tmp_path / str(number)) as topic:
            (topic.disk.fail_at if ending == "failure" else topic.disk.halt_at)(skip=number)
            topic.compact()
            if not topic.disk.has_faulted:
                topic.disk.resume()
                break
            assert requests.fetch(topic.wire, "t", 0).error_code == Error.KAFKA_STORAGE_ERROR
            if ending == "power cut":
                topic.cut_power(lambda path: 0.5)
            else:
                topic.kill() if ending == "kill" else topic.node.stop()
                topic.start()
            check_and_finish(topic)
    assert number > 25


def cut_power_losing(topic, is_lost):
    """Of the unsynced changes to the folder, loses the chosen ones. Unsynced bytes are lost."""
    topic.kill()
    folder = topic.disk.find(str(topic.folder))
    folder.changes[folder.synced_count :] = [c for c in folder.unsynced if not is_lost(c)]
    topic.cut_power(lambda path: path.name == "t-0")


def kill_just_after(topic, kind):
    """Compacts, and dies once the marker has been renamed into place, or removed."""
    disk, real = topic.disk, getattr(topic.disk, kind)

    def then_halt(*paths):
        real(*paths)
        if paths[-1].endswith("cleaner-swap"):
            disk.halt()

    setattr(disk, kind, then_halt)
    topic.compact()
    delattr(disk, kind)
    assert disk.is_halted
    topic.kill()


def test_a_start_makes_a_killed_swaps_marker_durable_before_it_acts_on_it(tmp_path):
    with three_segments(tmp_path) as topic:
        kill_just_after(topic, "rename")
        topic.disk.halt_at("remove", ".log", skip=1)
        topic.start()
        assert topic.disk.is_halted
        cut_power_losing(topic, lambda change: any(change.values()))  # Only removals survive.
        check_and_finish(topic)


def test_a_killed_swaps_marker_does_not_return_to_commit_the_next_copy(tmp_path):
    with three_segments(tmp_path) as topic:
        kill_just_after(topic, "remove")
        topic.start()
        topic.disk.halt_at("write", ".log.cleaned")
        topic.compact()
        assert topic.disk.is_halted
        cut_power_losing(topic, lambda change: "cleaner-swap" in change)
        check_and_finish(topic)


def write(topic):
    topic.put_segment((b"kept", b"2"))
    return dict(LIVE) | {b"kept": b"2"}


def expire_the_first_segment(topic):
    topic.configure({"retention.ms": CHECK_INTERVAL_MS + 15})
    topic.advance(CHECK_INTERVAL_MS)
    wait_until(lambda: topic.files(".log")[0].stem.endswith("3"))
    return dict(LIVE[1:])


def delete_into_the_second_segment(topic):
    topic.delete_before(4)
    return dict(LIVE[1:])


def delete_all_records(topic):
    topic.delete_before(-1)
    return {}


def recreate(topic):
    topic.wire.call(DeleteTopicsRequest([TopicToDelete("t")]))
    topic.create()
    topic.put_segment((b"new", b"1"))
    return {b"new": b"1"}


def restart(topic):
    topic.restart()
    return dict(LIVE)


@pytest.mark.parametrize(
    "event",
    [
        write,
        expire_the_first_segment,
        delete_into_the_second_segment,
        delete_all_records,
        recreate,
        restart,
    ],
)
def test_an_event_at_each_turn_of_the_loop(tmp_path, event):
    for turn in itertools.count(1):
        with three_segments(tmp_path / str(turn)) as topic:
            with topic.compacting(held_at=turn) as is_held:
                if not is_held:
                    break
                expected = event(topic)
            assert live(topic) == expected
            assert not topic.files(".cleaned")
            topic.cut_power()
            assert live(topic) == expected
    assert turn > 6


@pytest.mark.parametrize("deleted", ["topic", "records"])
def test_a_deletion_waits_for_a_swap_that_is_being_committed(tmp_path, deleted):
    is_committing, may_commit = threading.Event(), threading.Event()
    with three_segments(tmp_path) as topic:
        real, partition = topic.disk.replace, topic.partition

        def slow_replace(path, data):
            if path.endswith("cleaner-swap"):
                is_committing.set()
                wait_until(may_commit.is_set)
            real(path, data)

        topic.disk.replace = slow_replace
        task = topic.begin()
        wait_until(is_committing.is_set)
        if deleted == "topic":
            topic.wire.send(DeleteTopicsRequest([TopicToDelete("t")]))
        else:
            topic.wire.send(
                DeleteRecordsRequest([DeleteRecordsTopic("t", [DeleteRecordsPartition(0, 4)])])
            )
        wait_until(lambda: partition.error or partition.log.start_offset)
        may_commit.set()
        topic.wire.receive()
        topic.finish(task)
        if deleted == "topic":
            topic.create()
        topic.cut_power()
        assert live(topic) == ({} if deleted == "topic" else dict(LIVE[1:]))


def test_a_client_that_hangs_up_does_not_interrupt_its_deletion_of_records(tmp_path):
    with three_segments(tmp_path) as topic:
        with topic.disk.holding_syncs():
            impatient = topic.node.connect()
            impatient.send(
                DeleteRecordsRequest([DeleteRecordsTopic("t", [DeleteRecordsPartition(0, 4)])])
            )
            wait_until(lambda: topic.disk.held_syncs)
            impatient.close()
            assert live(topic) == dict(LIVE[1:])  # Round trips, so that the close is seen.
            # Or a swap could move the files that the abandoned job is still working on.
            assert topic.partition.storage.maintenance_lock.locked()
        wait_until(lambda: len(topic.files(".log")) == 3)


def test_a_queued_sendfile_sends_the_bytes_from_before_a_swap(tmp_path, monkeypatch):
    real, attempts = os.sendfile, []

    def socket_is_full(*_):
        attempts.append(None)
        raise BlockingIOError

    with CompactedTopic(tmp_path) as topic:
        topic.put_segment((b"a", b"x" * 100_000), (b"a", b"short"))
        reader = topic.node.connect()
        monkeypatch.setattr(seams, "sendfile", socket_is_full)
        reader.send(requests.fetch_request("t", 0), requests.FETCH_VERSION)
        wait_until(lambda: attempts)
        topic.compact()
        assert topic.values() == [b"short"]
        monkeypatch.setattr(seams, "sendfile", real)
        records = requests.records_in(reader.receive().responses[0].partitions[0].records)
        assert [record.value for record in records] == [b"x" * 100_000, b"short"]


def test_a_batch_that_fails_its_crc_is_not_copied_under_a_new_one(tmp_path):
    with three_segments(tmp_path) as topic:
        path = topic.files(".log")[0]
        damaged = path.read_bytes().replace(b"kept", b"wept")
        path.write_bytes(damaged)
        topic.compact()
        assert requests.fetch(topic.wire, "t", 0).error_code == Error.KAFKA_STORAGE_ERROR
        assert path.read_bytes() == damaged
