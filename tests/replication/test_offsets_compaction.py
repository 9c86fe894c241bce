"""What a start replays of `__consumer_offsets` follows the live offsets, not their history."""

import itertools

from kbroker.protocol.errors import Error
from tests.support import groups
from tests.support.stored_topic import StoredTopic
from tests.support.waiting import wait_until

GROUPS = ["ann", "bob", "cy"]
METADATA = "m" * 4000  # So that few commits make many bytes.
COMMITS = 2000
BOUND_BYTES = 600 * 1024


def test_the_bytes_replayed_stay_bounded(tmp_path):
    topic = StoredTopic(tmp_path, durability="os")
    topic.settings["offsets.topic.num.partitions"] = "1"
    with topic:
        groups.find_coordinator(topic.wire, "once")
        assert groups.commit(topic.wire, "once", "t", 7) == Error.NONE
        for first in (0, COMMITS // 2):
            offsets = range(first, first + COMMITS // 2)
            for offset in offsets:
                group = GROUPS[offset % 3]
                assert groups.commit(topic.wire, group, "t", offset, 0, METADATA) == Error.NONE
            (partition,) = topic.node.node.replicas.of_topic("__consumer_offsets")
            wait_until(lambda log=partition.log: log.clean_offset == log.segments[-1].base_offset)
            topic.node.stop()
            topic.disk.bytes_read.clear()
            topic.start()
            assert 0 < topic.disk.bytes_read[".log"] < BOUND_BYTES
            expected = {"once": 7} | {GROUPS[offset % 3]: offset for offset in offsets}
            for group, offset in expected.items():
                assert groups.committed(topic.wire, group, "t").committed_offset == offset


def test_commits_spread_over_many_partitions_are_compacted_too(tmp_path):
    names = [f"group-{number}" for number in range(20)]
    with StoredTopic(tmp_path, durability="os") as topic:
        groups.find_coordinator(topic.wire, names[0])
        for offset, name in itertools.product(range(20), names):
            assert groups.commit(topic.wire, name, "t", offset, 0, METADATA) == Error.NONE
        partitions = topic.node.node.replicas.of_topic("__consumer_offsets")
        topic.advance(15_000)
        live_bytes = len(names) * len(METADATA)
        wait_until(lambda: sum(each.log.size_bytes for each in partitions) < 2 * live_bytes)
