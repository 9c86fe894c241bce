"""A transaction is whole or absent, wherever a crash interrupts its end."""

import errno
import itertools
import shutil
from contextlib import suppress

import pytest

from kbroker.protocol.errors import Error
from kbroker.protocol.markers import EndTransactionMarker
from tests.support import requests
from tests.support.compacted_topic import CompactedTopic
from tests.support.transactional import (
    SETTINGS,
    TIMEOUT_MS,
    Refused,
    Transactor,
    committed_values,
    last_stable_offset,
    stable_commit,
)
from tests.support.waiting import wait_until

PLAIN = {"cleanup.policy": "delete"}
CRASHES = {
    "kill": lambda topic: (topic.kill(), topic.start()),
    "power cut": lambda topic: topic.cut_power(),
    "power cut that keeps one marker": lambda topic: topic.cut_power(
        lambda path: "t-0" in path.parts
    ),
}


def outcome(topic):
    return (*(committed_values(topic.wire, name) for name in "tu"), stable_commit(topic.wire))


@pytest.mark.parametrize(
    ("v2", "is_commit", "crash"),
    [
        (False, True, "kill"),
        (False, True, "power cut that keeps one marker"),
        (True, True, "power cut"),
        (True, False, "power cut that keeps one marker"),
    ],
)
def test_a_crash_at_each_step_of_ending(tmp_path, v2, is_commit, crash):
    values, offset, states = [], -1, set()
    with CompactedTopic(tmp_path, PLAIN, settings=SETTINGS) as topic:
        requests.create_topic(topic.wire, "u")
        producer = Transactor(topic, v2=v2)
        for step in itertools.count():
            value, undecided = b"%d" % step, (values, values, None)
            producer.write(value)
            producer.write(value, topic="u")
            producer.send_offset(step)
            if is_commit:
                values, offset = [*values, value], step
            topic.disk.halt_at(skip=step)
            code = topic.wire.call(*producer.end_request(is_commit)).error_code
            was_interrupted = topic.disk.is_halted
            CRASHES[crash](topic)
            states.add(state := producer.state())
            if state == "Ongoing":
                assert code != Error.NONE
                assert outcome(topic) == undecided
            else:
                assert outcome(topic) == (values, values, offset)
            producer.end(is_commit)  # As a client that got no answer would.
            assert outcome(topic) == (values, values, offset)
            if not was_interrupted:
                break
    assert states == {"Ongoing", "CompleteCommit" if is_commit else "CompleteAbort"}


def test_a_marker_for_an_offline_partition_is_written_at_the_next_start(tmp_path):
    with CompactedTopic(tmp_path, PLAIN, settings=SETTINGS) as topic:
        producer = Transactor(topic)
        producer.write(b"a")
        topic.disk.fail_at("write", "t-0/00000000000000000000.log")
        producer.commit()
        topic.advance(2 * TIMEOUT_MS)
        assert producer.state() == "PrepareCommit"
        topic.restart()
        assert committed_values(topic.wire) == [b"a"]


def test_a_commit_whose_marker_is_fenced_is_not_forgotten(tmp_path):
    with CompactedTopic(tmp_path, PLAIN, settings=SETTINGS) as topic:
        producer = Transactor(topic)
        (state,) = topic.node.node.replicas.of_topic("__transaction_state")
        by_hand = EndTransactionMarker(producer.id, producer.epoch, False, state.leader_epoch + 1)
        topic.node.on_loop(topic.partition.append_marker, by_hand, topic.now_ms)
        producer.write(b"a")
        producer.commit()
        topic.restart()
        assert committed_values(topic.wire) == [b"a"]


@pytest.mark.parametrize("is_id_known", [True, False])
@pytest.mark.parametrize("v2", [True, False])
def test_readers_move_on_when_the_state_is_older_than_the_records(tmp_path, v2, is_id_known):
    """As after a power cut under `durability=os`."""
    with CompactedTopic(tmp_path, PLAIN, "os", SETTINGS) as topic:
        state, saved = topic.node.data_dir / "__transaction_state-0", tmp_path / "saved"
        producer = Transactor(topic, v2=v2)
        producer.write(b"a")
        shutil.copytree(state, saved)
        producer.commit()
        for _ in range(3):
            producer = Transactor(topic, v2=v2)
        producer.write(b"open")
        topic.node.stop()
        shutil.rmtree(state)
        if is_id_known:
            shutil.copytree(saved, state)
        topic.disk = type(topic.disk)(topic.disk.root)
        topic.start()
        topic.advance(TIMEOUT_MS)
        wait_until(lambda: last_stable_offset(topic.wire) == topic.partition.log.end_offset, 5)
        with suppress(Refused):
            producer.commit()
        successor = Transactor(topic, v2=v2)
        successor.write(b"b")
        successor.commit()
        assert committed_values(topic.wire) == [b"a", b"b"]


@pytest.mark.parametrize("v2", [True, False])
def test_records_whose_abort_marker_is_lost_do_not_join_a_later_epoch(tmp_path, v2):
    """As after a power cut under `durability=os`."""
    with CompactedTopic(tmp_path, PLAIN, "os", SETTINGS) as topic:
        folder, saved = topic.node.data_dir / "t-0", tmp_path / "saved"
        producer = Transactor(topic, v2=v2)
        producer.write(b"aborted")
        shutil.copytree(folder, saved)
        producer.abort()
        if not v2:
            producer = Transactor(topic)
        producer.write(b"lost")
        topic.node.stop()
        shutil.rmtree(folder)
        shutil.copytree(saved, folder)
        topic.disk = type(topic.disk)(topic.disk.root)
        topic.start()
        producer.commit()
        assert committed_values(topic.wire) == []


@pytest.mark.parametrize("offline", ["t-0", "__transaction_state-0"])
@pytest.mark.parametrize("v2", [True, False])
def test_a_log_that_returns_after_the_start_loses_its_orphan_too(tmp_path, v2, offline):
    """The state is older than the records, and the start found no room to open one of them."""
    with CompactedTopic(tmp_path, PLAIN, "os", SETTINGS) as topic:
        state, saved = topic.node.data_dir / "__transaction_state-0", tmp_path / "saved"
        producer = Transactor(topic, v2=v2)
        shutil.copytree(state, saved)
        for _ in range(3):
            producer = Transactor(topic, v2=v2)
        producer.write(b"orphan")
        topic.node.stop()
        shutil.rmtree(state)
        shutil.copytree(saved, state)
        (topic.node.data_dir / offline / "leftover.cleaned").touch()
        topic.disk = type(topic.disk)(topic.disk.root)
        topic.disk.error_number = errno.ENOSPC
        topic.disk.fail_at("remove", "leftover.cleaned")
        topic.start()
        replicas = topic.node.node.replicas
        assert [f"{each.topic}-0" for each in replicas if each.error] == [offline]
        wait_until(lambda: topic.advance(1000) or topic.partition.last_stable_offset == 2, 10)
        successor = Transactor(topic, v2=v2)
        successor.write(b"b")
        successor.commit()
        assert committed_values(topic.wire) == [b"b"]
