import gc
import weakref

import pytest

from kbroker.system.garbage_collector import MIN_GROWTH_BLOCKS, SAMPLE_COUNT, GarbageCollector


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.fixture
def collector():
    gc.collect()
    gc.disable()
    yield GarbageCollector()
    gc.enable()


def test_cycles_are_collected_once_the_heap_has_stayed_large(collector):
    garbage = weakref.ref([Cycle() for _ in range(3 * MIN_GROWTH_BLOCKS)].pop())
    for _ in range(SAMPLE_COUNT - 1):
        collector.check()
    assert garbage() is not None
    collector.check()
    assert garbage() is None


def test_heap_that_is_large_only_for_a_while_is_not_collected(collector):
    garbage = weakref.ref(Cycle())
    for _ in range(3):
        request = [[] for _ in range(3 * MIN_GROWTH_BLOCKS)]
        for _ in range(SAMPLE_COUNT - 1):
            collector.check()
        request.clear()
        collector.check()
    assert garbage() is not None
