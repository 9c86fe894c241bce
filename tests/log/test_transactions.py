"""The last stable offset, and the index of aborted transactions."""

import pytest

from kbroker.log.transaction_index import AbortedTransaction
from kbroker.protocol.errors import Error
from tests.support import requests
from tests.support.compacted_topic import CompactedTopic
from tests.support.stored_topic import CHECK_INTERVAL_MS
from tests.support.transactional import (
    READ_COMMITTED,
    SETTINGS,
    Refused,
    Transactor,
    committed_values,
    last_stable_offset,
    read_committed,
)
from tests.support.waiting import wait_until

ENTRY_BYTES = 34


@pytest.fixture
def topic(tmp_path):
    with CompactedTopic(tmp_path, {"cleanup.policy": "delete"}, settings=SETTINGS) as topic:
        yield topic


def test_readers_stop_at_the_oldest_open_transaction(topic):
    first, second = Transactor(topic, "first"), Transactor(topic, "second", v2=True)
    topic.write(b"before")
    first.write(b"first")
    second.write(b"second")
    topic.write(b"after")
    for restart in (lambda: None, topic.cut_power, topic.restart):
        restart()
        assert (last_stable_offset(topic.wire), committed_values(topic.wire)) == (1, [b"before"])
    first.abort()
    assert (last_stable_offset(topic.wire), committed_values(topic.wire)) == (2, [b"before"])
    second.commit()
    assert last_stable_offset(topic.wire) == 6
    assert committed_values(topic.wire) == [b"before", b"second", b"after"]


def test_a_marker_counts_only_once_it_is_on_disk(topic):
    producer, reader = Transactor(topic), topic.node.connect()
    producer.write(b"a")
    (state,) = topic.node.node.replicas.of_topic("__transaction_state")
    held = topic.disk.holding_syncs()
    decided_at = state.log.end_offset + 1
    topic.node.on_loop(state.when_committed, decided_at, lambda _: held.__enter__())
    topic.wire.send(*producer.end_request(True))
    wait_until(lambda: topic.partition.log.end_offset == 2)
    assert last_stable_offset(reader) == 0
    held.__exit__(None, None, None)
    assert topic.wire.receive().error_code == Error.NONE
    assert last_stable_offset(reader) == 2


def test_a_waiting_fetch_is_answered_by_the_commit(topic):
    producer, reader = Transactor(topic), topic.node.connect()
    producer.write(b"a")
    options = {"isolation_level": READ_COMMITTED, "min_bytes": 1, "max_wait_ms": 10**6}
    reader.send(requests.fetch_request("t", 0, **options), requests.FETCH_VERSION)
    wait_until(lambda: topic.partition.watchers)
    producer.commit()
    (fetched,) = reader.receive().responses[0].partitions
    assert (fetched.last_stable_offset, requests.records_in(fetched.records)[0].value) == (2, b"a")


def write_history(topic):
    """Aborts that span segments and overlap, the last in the open segment. Returns what shows."""
    long, short = Transactor(topic, "long"), Transactor(topic, "short", v2=True)
    visible = []
    for number in range(6):
        long.write(b"long")
        short.write(b"aborted")
        short.abort()
        visible.append(short.write(b"committed"))
        short.commit()
        if number in (1, 3):
            topic.roll()
    long.abort()
    visible.append(long.write(b"committed"))
    long.commit()
    return visible


def check_every_start(topic, visible):
    for start in range(visible[-1] + 1):
        for max_bytes in (1, 1 << 20) if start == 0 else (1 << 20,):
            records = read_committed(topic.wire, offset=start, max_bytes=max_bytes)
            assert [record.offset for record in records] == [o for o in visible if o >= start]


def test_aborted_records_are_hidden_from_any_start(topic):
    visible = write_history(topic)
    for restart in (lambda: None, topic.cut_power, topic.restart):
        restart()
        check_every_start(topic, visible)


@pytest.mark.parametrize(
    "lost", [(".txnindex",), (".snapshot",), (".txnindex", ".snapshot", ".index")]
)
@pytest.mark.parametrize("which", [slice(None), slice(1, 2)])
def test_lost_files_are_rebuilt(topic, lost, which):
    visible = write_history(topic)
    topic.node.stop()
    before = [path.read_bytes() for path in topic.files(".txnindex")]
    for suffix in lost:
        for path in topic.files(suffix)[which]:
            path.unlink()
    topic.start()
    assert [path.read_bytes() for path in topic.files(".txnindex")] == before
    assert [record.offset for record in read_committed(topic.wire)] == visible


DAMAGE = {
    "zeroed": lambda data: bytes(ENTRY_BYTES) + data[ENTRY_BYTES:],
    "cut": lambda data: data[:-5],
    "too far": lambda data: data[:18] + b"\1" + data[19:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_index_of_the_open_segment_is_rebuilt(topic, damage):
    visible = write_history(topic)
    topic.node.stop()
    path = topic.files(".txnindex")[-1]
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    topic.start()
    assert [record.offset for record in read_committed(topic.wire)] == visible


@pytest.mark.parametrize("damage", ["zeroed", "cut"])
def test_a_damaged_index_of_a_closed_segment_shows_nothing(topic, damage):
    visible = write_history(topic)
    topic.node.stop()
    path = topic.files(".txnindex")[0]
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    topic.start()
    with pytest.raises(Refused, match="KAFKA_STORAGE_ERROR"):
        read_committed(topic.wire)
    topic.node.stop()
    path.unlink()
    topic.start()
    assert [record.offset for record in read_committed(topic.wire)] == visible


@pytest.mark.parametrize("is_torn", [True, False])
def test_a_lost_markers_entry_that_returns_in_a_closed_segment_is_dropped(topic, is_torn):
    """A start cuts it off, the segment is closed, and a second power cut undoes the cut."""
    producer = Transactor(topic)
    producer.write(b"kept")
    topic.roll()
    (producer_id,) = topic.partition.log.producers.by_id
    topic.node.stop()
    entry = bytes(ENTRY_BYTES) if is_torn else AbortedTransaction(producer_id, 0, 1, 2).encode()
    topic.files(".txnindex")[0].write_bytes(entry)
    topic.start()
    producer.commit()
    assert committed_values(topic.wire) == [b"kept"]


def test_retention_stops_at_an_open_transaction(topic):
    producer = Transactor(topic)
    topic.put_segment((b"k", b"old"))
    producer.write(b"open")
    topic.roll()
    topic.put_segment((b"k", b"later"))
    topic.configure({"retention.ms": 1})

    def starts_at(offset):
        topic.advance(CHECK_INTERVAL_MS)
        return topic.partition.log.start_offset >= offset

    wait_until(lambda: starts_at(1))
    assert topic.values() == [b"open", b"later"]
    producer.abort()
    wait_until(lambda: starts_at(4))


@pytest.mark.parametrize("is_commit", [True, False])
def test_a_transaction_outlives_the_deletion_of_its_first_records(topic, is_commit):
    producer = Transactor(topic)
    producer.write(b"deleted")
    topic.roll()
    producer.put((b"k", b"deleted"), (b"k", b"kept"))
    topic.delete_before(2)
    topic.restart()
    assert (last_stable_offset(topic.wire), committed_values(topic.wire)) == (2, [])
    producer.end(is_commit)
    topic.node.stop()
    topic.files(".txnindex")[0].unlink()
    topic.start()
    assert committed_values(topic.wire) == [b"kept"] * is_commit


def test_a_log_whose_last_records_are_gone_is_damaged(topic, caplog):
    """Its readers would otherwise get empty answers for ever, below the high watermark."""
    topic.put_segment((b"k", b"a"))
    topic.put_segment((b"k", b"b"))
    topic.node.stop()
    emptied = topic.files(".log")[1]
    emptied.write_bytes(b"")
    topic.start()
    assert requests.fetch(topic.wire, "t", 1).error_code == Error.KAFKA_STORAGE_ERROR
    assert emptied.name in caplog.text
