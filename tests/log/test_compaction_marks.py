"""A log's marks are on disk before the removal that they describe."""

import itertools

from tests.support.compacted_topic import CompactedTopic


def test_no_power_cut_takes_a_tombstone_and_leaves_the_mark_below_it(tmp_path):
    outcomes = set()
    with CompactedTopic(tmp_path, {"delete.retention.ms": 0}) as topic:
        for step in itertools.count():
            key = b"%d" % step
            tombstone = topic.put((key, None))
            topic.put_segment((b"other", b"1"))
            topic.compact()
            topic.put_segment((b"other", b"2"))
            topic.disk.halt_at(skip=step)
            topic.compact()
            was_interrupted = topic.disk.is_halted
            topic.cut_power(lambda path, step=step: step % 2)
            outcomes.add(is_gone := (key, None) not in topic.pairs())
            assert not is_gone or topic.partition.log.marks.removed_below > tombstone
            if not was_interrupted:
                break
    assert outcomes == {True, False}


def test_a_pass_that_removes_only_replaced_values_leaves_the_first_mark(tmp_path):
    with CompactedTopic(tmp_path) as topic:
        topic.put_segment((b"a", b"1"), (b"a", b"2"), (b"b", None))
        topic.compact()
        topic.restart()
        assert topic.partition.log.marks == (0, 3)
