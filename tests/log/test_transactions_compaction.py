"""Compaction of markers, and of aborted and open transactions."""

from random import Random

import pytest

from kbroker.protocol.batch import CONTROL
from tests.faults.scale import SCALE
from tests.support.compacted_topic import CompactedTopic
from tests.support.transactional import SETTINGS, Transactor, committed_values, read_committed

RETENTION_MS = 1000
CONFIGS = {"delete.retention.ms": RETENTION_MS}


@pytest.fixture
def topic(tmp_path):
    with CompactedTopic(tmp_path, CONFIGS, settings=SETTINGS) as topic:
        yield topic


def run_pass(topic):
    topic.put_segment((b"filler", b"filler"))
    topic.compact()


def markers(topic):
    return [h.base_offset for h, _ in topic.stored_batches() if h.attributes & CONTROL]


def stored_values(topic):
    return [record.value for record in topic.records() if record.key == b"k"]


@pytest.mark.parametrize("is_commit", [True, False])
def test_only_a_committed_record_replaces_a_value(topic, is_commit):
    producer = Transactor(topic)
    topic.put_segment((b"k", b"old"))
    producer.put((b"k", b"new"))
    run_pass(topic)
    assert stored_values(topic) == [b"old", b"new"]
    producer.end(is_commit)  # Its marker stays in the open segment.
    topic.compact()
    expected = b"new" if is_commit else b"old"
    assert stored_values(topic) == [expected]
    assert committed_values(topic.wire) == [expected, b"filler"]


def test_a_marker_goes_a_while_after_its_records(topic):
    producer = Transactor(topic)
    producer.put((b"k", b"aborted"))
    producer.abort()
    producer.put((b"k", b"kept"))
    producer.commit()
    for _ in range(3):
        run_pass(topic)
    topic.advance(RETENTION_MS - 1)
    run_pass(topic)
    assert markers(topic) == [1, 3]
    topic.advance(1)
    run_pass(topic)
    assert markers(topic) == [3]
    assert not any(path.read_bytes() for path in topic.files(".txnindex"))
    assert committed_values(topic.wire) == [b"kept", b"filler"]


def test_markers_of_a_producer_that_writes_nothing_do_not_pile_up(topic):
    producer = Transactor(topic)
    for _ in range(4):
        topic.advance(1)
        producer.add()
        producer.commit()
    run_pass(topic)
    topic.advance(RETENTION_MS)
    run_pass(topic)
    assert markers(topic) == [3]


def test_a_power_cut_cannot_take_the_commit_that_replaced_a_value(tmp_path):
    with CompactedTopic(tmp_path, durability="os", settings=SETTINGS) as topic:
        producer = Transactor(topic)
        topic.put((b"k", b"old"))
        producer.put((b"k", b"new"))
        topic.roll()
        topic.compact()
        producer.commit()

        async def sync_nothing():
            """The helper would sync the marker, where a running broker does not."""

        topic.node.node.replicas.checkpoint_all = sync_nothing
        topic.compact()
        assert stored_values(topic) == [b"new"]
        topic.cut_power()
        assert committed_values(topic.wire) == [b"new"]


def latest(records):
    """What a reader that applies them in order ends with."""
    by_key = {key: (offset, value) for offset, key, value in sorted(records)}
    return {key: each for key, each in by_key.items() if each[1] is not None}


@pytest.mark.parametrize("seed", range(SCALE))
@pytest.mark.parametrize("map_bytes", [1024, 1 << 20])
def test_readers_end_with_each_keys_last_committed_value(tmp_path, monkeypatch, map_bytes, seed):
    random, committed = Random(f"{seed} {map_bytes}"), []
    window = random.choice([3, 4096])
    monkeypatch.setattr("kbroker.log.compaction_transactions.WINDOW_OFFSETS", window)
    settings = SETTINGS | {"log.cleaner.dedupe.buffer.size": str(map_bytes)}
    with CompactedTopic(tmp_path, CONFIGS, settings=settings) as topic:
        pending = {Transactor(topic, f"tx{n}", v2=n == 0): [] for n in range(3)}

        def write(put):
            keys = [b"%d" % random.randrange(60) for _ in range(random.choice([1, 2, 25]))]
            pairs = [(key, random.choice([None, *[random.randbytes(4)] * 3])) for key in keys]
            return [(offset, *pair) for offset, pair in enumerate(pairs, put(*pairs))]

        def step():
            producer, chance = random.choice(list(pending)), random.random()
            if chance < 0.15:
                committed.extend(write(topic.put))
            elif chance < 0.3:
                topic.roll()
            elif chance < 0.6 or not pending[producer]:
                pending[producer] += write(producer.put)
            else:
                producer.end(is_commit := random.random() < 0.5)
                committed.extend(pending[producer] if is_commit else [])
                pending[producer] = []

        def lose_files():
            topic.node.stop()
            for path in topic.files(".txnindex") + topic.files(".snapshot"):
                if random.random() < 0.6:
                    path.unlink()
            topic.disk = type(topic.disk)(topic.disk.root)
            topic.start()

        def check():
            stable = min((each[0][0] for each in pending.values() if each), default=float("inf"))
            expected = [record for record in committed if record[0] < stable]
            records = read_committed(topic.wire, max_bytes=random.choice([1, 500, 1 << 20]))
            found = [(record.offset, record.key, record.value) for record in records]
            assert set(found) <= set(expected)
            assert latest(found) == latest(expected)
            return found

        for _ in range(7):
            for _ in range(15):
                step()
            topic.advance(random.choice([1, RETENTION_MS]))
            topic.compact()
            check()
            random.choice([topic.restart, topic.cut_power, lose_files])()
            check()
        for producer in [each for each in pending if pending[each]]:
            producer.abort()
        pending.clear()
        topic.roll()
        topic.compact()
        found = check()
        assert len({key for _, key, _ in found}) == len(found)
        assert len(topic.records()) == len(found) + len(markers(topic))
