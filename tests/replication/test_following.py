"""A follower pauses between the batches of a reply, and its role may change meanwhile."""

import pytest

from kbroker.protocol.batch import stamp
from kbroker.protocol.messages.fetch import FetchedPartition
from kbroker.protocol.records import Record, build_batch
from kbroker.replication.fetch_results import apply_fetched
from kbroker.system.steps import unpaced
from tests.support import requests
from tests.support.node import RunningNode


def reply_with(count):
    batches = [build_batch([Record(None, b"v")]) for _ in range(count)]
    for offset, batch in enumerate(batches):
        stamp(batch, offset, 0)
    return FetchedPartition(0, high_watermark=count, records=b"".join(batches))


@pytest.mark.parametrize(
    ("change", "kept", "is_committed"),
    [
        (lambda partition, image: None, 5, True),
        (lambda partition, image: partition.follow(1), 1, False),
        (lambda partition, image: partition.storage.retire(), 1, False),
        (lambda partition, image: partition.lead(image.state_of("t", 0), image), 1, True),
    ],
    ids=["nothing", "new leader", "offline", "elected"],
)
def test_the_rest_of_an_old_leaders_reply_is_dropped(tmp_path, change, kept, is_committed):
    def follow(broker):
        (partition,) = broker.replicas.of_topic("t")
        partition.follow(0)
        next(steps := apply_fetched(partition, reply_with(5)))
        change(partition, broker.image)
        unpaced(steps)
        return partition.log.end_offset, partition.high_watermark

    with RunningNode(tmp_path, {"durability": "os"}) as node:
        requests.create_topic(node.connect(), "t")
        assert node.on_loop(follow, node.node) == (kept, kept if is_committed else 0)
