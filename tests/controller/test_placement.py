from collections import Counter

import pytest

from kbroker.controller.image import MetadataImage
from kbroker.controller.placement import place_replicas
from kbroker.controller.records import FenceBrokerRecord, RegisterBrokerRecord


def brokers_in(racks):
    image = MetadataImage()
    for node, rack in enumerate(racks):
        image.apply(RegisterBrokerRecord(node, rack, {}))
    return image


@pytest.mark.parametrize("racks", ["aabbcc", "aaaabc", "aabb", [None] * 5])
def test_replicas_span_the_racks_and_leaders_take_turns(racks):
    placed = list(place_replicas(brokers_in(racks), "t", range(4 * len(racks)), 3, turn=1))
    assert set(Counter(replicas[0] for replicas in placed).values()) == {4}
    for replicas in placed:
        assert len(set(replicas)) == 3
        assert len({racks[node] for node in replicas}) == min(3, len(set(racks)))


def test_a_broker_that_is_down_is_used_last():
    image = brokers_in("abc")
    image.apply(FenceBrokerRecord(0))
    assert list(place_replicas(image, "t", range(2), 2, turn=0)) == [[1, 2], [2, 1]]
    assert list(place_replicas(image, "t", range(2), 3, turn=0)) == [[1, 2, 0], [2, 1, 0]]
