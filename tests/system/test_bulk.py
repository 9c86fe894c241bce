import random
import weakref
from itertools import pairwise
from operator import itemgetter

import pytest

from kbroker.protocol.messages.metadata import MetadataPartition, MetadataTopic
from kbroker.system.bulk import distinct_in_steps, free_in_steps, group_in_steps, sort_in_steps
from kbroker.system.steps import unpaced


@pytest.mark.parametrize("count", [0, 1, 10_000])
def test_steps_give_what_one_call_would(count):
    rng, key, groups = random.Random(count), itemgetter(0), {}
    items = [(rng.randrange(count), number) for number in range(count)]
    for item in items:
        groups.setdefault(key(item), []).append(item)
    assert unpaced(sort_in_steps(items, key)) == sorted(items, key=key)
    assert unpaced(group_in_steps(items, key)) == list(groups.values())
    assert unpaced(distinct_in_steps(items, key)) == [same[-1] for same in groups.values()]


def test_release_frees_bit_by_bit_and_spares_what_is_shared():
    class Leaf:
        pass

    shared, alive = [1, 2, 3], weakref.WeakSet()
    topic = MetadataTopic(partitions=[])
    for _ in range(5000):
        topic.partitions.append(MetadataPartition(replica_nodes=shared, isr_nodes=[Leaf()]))
        alive.add(topic.partitions[-1].isr_nodes[0])
    kept, held = topic.partitions[7], [topic]
    del topic
    counts = [5000, *(len(alive) for _ in free_in_steps(held)), len(alive)]
    assert max(before - after for before, after in pairwise(counts)) < 300
    assert (counts[-1], shared, len(kept.isr_nodes)) == (1, [1, 2, 3], 1)
