"""No repaired log serves two empty batches in a row, at which kafka-go's reader panics."""

from itertools import pairwise

import pytest

from kbroker.cli.main import main
from tests.support.compacted_topic import CompactedTopic
from tests.support.requests import batch_shapes
from tests.support.stored_topic import StoredTopic

VALUES = [b"value-%d" % number for number in range(6)]


def damage(topic, values):
    for segment in topic.files(".log"):
        content = segment.read_bytes()
        for value in values:
            content = content.replace(value, value.upper())
        segment.write_bytes(content)


def repair(topic):
    assert not main(["log", "repair", str(topic.folder)])
    assert not main(["log", "verify", str(topic.folder)])
    topic.disk = type(topic.disk)(topic.disk.root)


def assert_serves(topic, values, end_offset):
    for _ in "as repaired", "after a checkpoint":
        topic.start()
        assert topic.values() == values
        counts = [count for _, count in batch_shapes(topic.wire, "t")]
        assert (0, 0) not in pairwise(counts)
        assert topic.partition.log.end_offset == end_offset
        topic.node.stop()
    topic.start()
    assert topic.write(b"next") == end_offset


# The segments begin at 0, 2 and 4. The last batch is intact, so no damage is a torn write.
@pytest.mark.parametrize("recovery_point", [None, 1, 3, 6])
@pytest.mark.parametrize("lost", [slice(1, 3), slice(0, 5)])
def test_damage_across_segments_and_the_recovery_point(tmp_path, lost, recovery_point):
    with StoredTopic(tmp_path, {"segment.ms": 1}) as topic:
        snapshots = {}
        for offset, value in enumerate(VALUES):
            topic.write(value)
            if offset + 1 == recovery_point:
                topic.restart()
                snapshots = {path: path.read_bytes() for path in topic.files(".snapshot")}
            if offset % 2:
                topic.advance(10)
        topic.node.stop()
        assert len(topic.files(".log")) == 3
        for path in topic.files(".snapshot"):
            path.unlink()
        for path, content in snapshots.items():
            path.write_bytes(content)
        damage(topic, VALUES[lost])
        repair(topic)
        assert_serves(topic, [each for each in VALUES if each not in VALUES[lost]], 6)


@pytest.mark.parametrize("lost", [(2, 3), (5, 4), (1, 3, 2)])
def test_damage_beside_an_earlier_repair(tmp_path, lost):
    with StoredTopic(tmp_path) as topic:
        for value in VALUES:
            topic.write(value)
        topic.node.stop()
        for offset in lost:
            damage(topic, [VALUES[offset]])
            repair(topic)
        assert_serves(topic, [each for n, each in enumerate(VALUES) if n not in lost], 6)


def test_damage_beside_a_batch_that_compaction_emptied(tmp_path):
    with CompactedTopic(tmp_path) as topic:
        topic.put((b"k", VALUES[0]), producer_id=7, producer_epoch=0, base_sequence=0)
        topic.put((b"other", VALUES[1]))
        topic.put_segment((b"k", VALUES[2]))
        topic.compact()
        assert batch_shapes(topic.wire, "t") == [(0, 0), (1, 1), (2, 1)]
        topic.node.stop()
        damage(topic, [VALUES[1]])
        repair(topic)
        topic.start()
        assert batch_shapes(topic.wire, "t") == [(1, 0), (2, 1)]


@pytest.mark.parametrize("is_removed", [False, True])
def test_verify_reports_a_later_loss_below_a_repaired_gap(tmp_path, capsys, is_removed):
    with StoredTopic(tmp_path, {"segment.ms": 1}) as topic:
        for value in VALUES:
            topic.write(value)
            topic.advance(10)
        topic.node.stop()
        damage(topic, VALUES[3:5])
        repair(topic)
        topic.start()
        topic.node.stop()
        assert not main(["log", "verify", str(topic.folder)])
        second = sorted(topic.files(".log"))[1]
        if is_removed:
            second.unlink()
        else:
            second.write_bytes(b"")
        assert main(["log", "verify", str(topic.folder)]) == 1
        assert "offsets 1 to 1 are lost" in capsys.readouterr().out
        repair(topic)
        assert_serves(topic, [VALUES[0], VALUES[2], VALUES[5]], 6)
