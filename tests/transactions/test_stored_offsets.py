"""Offsets sent in transactions, across restarts and compaction of the internal topics."""

from random import Random

import pytest

from kbroker.protocol.errors import Error
from tests.faults.scale import SCALE
from tests.support import groups
from tests.support.compacted_topic import CompactedTopic
from tests.support.transactional import SETTINGS, Transactor, stable_commit

GROUPS = ["ann", "bob"]


def compact_internal_topics(topic):
    replicas = topic.node.node.replicas
    for name in ("__consumer_offsets", "__transaction_state"):
        (partition,) = replicas.of_topic(name)
        topic.node.on_loop(partition.storage.roll)
    topic.compact()
    return replicas.of_topic("__consumer_offsets")[0].log.clean_offset


@pytest.mark.parametrize("seed", range(SCALE))
def test_the_last_committed_offset_in_the_log_wins(tmp_path, seed):
    random, committed = Random(seed), dict.fromkeys(GROUPS, -1)
    settings = SETTINGS | {"log.cleaner.delete.retention.ms": "0"}
    settings |= {"log.cleaner.min.cleanable.ratio": "0"}
    with CompactedTopic(tmp_path, settings=settings) as topic:
        groups.find_coordinator(topic.wire, GROUPS[0])
        pending = {Transactor(topic, f"tx{n}", v2=bool(n)): {} for n in range(2)}
        clean_offset = 0
        for offset in range(1, 101):
            producer, group = random.choice(list(pending)), random.choice(GROUPS)
            if random.random() < 0.15:
                assert groups.commit(topic.wire, group, "t", offset) == Error.NONE
                committed[group] = offset
            elif not pending[producer] or random.random() < 0.3:
                producer.send_offset(offset, group)
                pending[producer][group] = offset
            else:
                producer.end(is_commit := random.random() < 0.6)
                for name, sent in pending[producer].items() if is_commit else ():
                    committed[name] = max(committed[name], sent)
                pending[producer] = {}
            if offset % 7 == 0:
                clean_offset = compact_internal_topics(topic)
            if offset % 14 == 0:
                random.choice([topic.restart, topic.cut_power])()
            for name, expected in committed.items():
                assert groups.committed(topic.wire, name, "t").committed_offset == expected
                is_open = any(name in sent for sent in pending.values())
                assert stable_commit(topic.wire, name) == (None if is_open else expected)
        assert clean_offset > 0
