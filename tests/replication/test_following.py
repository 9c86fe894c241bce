"""A follower pauses between the writes of a reply, and its role may change meanwhile."""

import pytest

from kbroker.protocol.batch import HEADER_BYTES, BatchHeader, read_header, seal, stamp
from kbroker.protocol.messages.fetch import FetchedPartition
from kbroker.protocol.records import Record, build_batch
from kbroker.replication.fetch_results import MAX_RUN_BATCHES, BadBatchError, apply_fetched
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
        next(steps := apply_fetched(partition, reply_with(5 * MAX_RUN_BATCHES)))
        change(partition, broker.image)
        unpaced(steps)
        return partition.log.end_offset, partition.high_watermark

    with RunningNode(tmp_path, {"durability": "os"}) as node:
        requests.create_topic(node.connect(), "t")
        end_offset = kept * MAX_RUN_BATCHES
        assert node.on_loop(follow, node.node) == (end_offset, end_offset if is_committed else 0)


def test_batches_that_share_a_write_keep_their_offsets_epochs_and_producers(tmp_path):
    # Each batch's offset, leader epoch, producer id and sequence.
    plan = [(0, 0, 7, 0), (1, 0, 7, 1), (2, 0, 7, 2), (3, 0, 8, 0), (4, 0, 8, 1), (5, 1, 8, 2)]
    plan += [(6, 1, 8, 3), (9, 1, 8, 6), (10, 1, 8, 7), (11, 1, -1, -1), (12, 1, -1, -1)]
    body, batches = build_batch([Record(None, b"v")])[HEADER_BYTES:], []
    for offset, epoch, producer_id, sequence in plan:
        producer = {"producer_id": producer_id, "producer_epoch": 0, "base_sequence": sequence}
        batches.append(seal(BatchHeader(offset, 0, epoch, record_count=1, **producer), body))

    def follow(broker):
        (partition,) = broker.replicas.of_topic("t")
        partition.follow(1)
        unpaced(apply_fetched(partition, FetchedPartition(0, records=b"".join(batches))))
        log = partition.log
        originals = [log.producers.find_duplicate(read_header(batches[n])) for n in (1, 4, 8)]
        stored = log.read(0, log.end_offset, 1 << 20).read()
        return stored, log.epochs.end_of(0, 13), [each.base_offset for each in originals]

    with RunningNode(tmp_path, {"durability": "os"}) as node:
        requests.create_topic(node.connect(), "t")
        assert node.on_loop(follow, node.node) == (b"".join(batches), (0, 5), [1, 4, 10])


@pytest.mark.parametrize("damaged", range(4))
def test_only_the_batches_before_a_damaged_one_are_kept(tmp_path, damaged):
    reply = reply_with(4)
    records = bytearray(reply.records)
    records[(damaged + 1) * len(records) // 4 - 2] ^= 1
    reply.records = bytes(records)

    def follow(broker):
        (partition,) = broker.replicas.of_topic("t")
        partition.follow(0)
        with pytest.raises(BadBatchError, match="fails its CRC"):
            unpaced(apply_fetched(partition, reply))
        return partition.log.end_offset

    with RunningNode(tmp_path, {"durability": "os"}) as node:
        requests.create_topic(node.connect(), "t")
        assert node.on_loop(follow, node.node) == damaged
