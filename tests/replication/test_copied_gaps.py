"""A copy of a compacted log has its source's batches and no others. kafka-go's reader, for one,
panics at two empty batches in a row."""

import asyncio
import time

import pytest

from kbroker.protocol.batch import stamp
from kbroker.protocol.messages.fetch import FetchedPartition
from kbroker.protocol.records import Record, build_batch
from kbroker.replication.fetch_results import apply_fetched
from kbroker.system.steps import unpaced
from tests.support import requests
from tests.support.cluster import Replicated
from tests.support.commands import Commands
from tests.support.compacted_topic import CompactedTopic
from tests.support.node import RunningNode
from tests.support.waiting import wait_until

IDEMPOTENT = {"producer_id": 7, "producer_epoch": 0, "base_sequence": 0}


@pytest.mark.parametrize("way", ["backup", "import-kafka"])
def test_a_copy_has_the_batches_of_its_source(tmp_path, way):
    folder = tmp_path / "copy"
    with CompactedTopic(tmp_path, durability="os") as topic:
        topic.put((b"k", b"0"))
        topic.put((b"k", b"1"), **IDEMPOTENT)
        topic.put((b"k", b"2"))
        topic.put_segment((b"k", b"3"))
        topic.compact()
        assert requests.batch_shapes(topic.wire, "t") == [(1, 0), (3, 1)]
        if way == "backup":
            Commands(topic.node.address)("backup", tmp_path / "file")
            Commands()("restore", tmp_path / "file", "--data-dir", folder)
        else:
            Commands(topic.node.address)(way, "--data-dir", folder)
    assert Commands().run("log", "verify", folder).returncode == 0
    for _ in "as it was copied", "without its snapshots":
        with RunningNode(folder) as node:
            assert requests.batch_shapes(node.connect(), "t") == [(1, 0), (3, 1)]
        for path in folder.glob("t-0/*.snapshot"):
            path.unlink()


def test_a_new_follower_serves_the_batches_of_its_leader(tmp_path):
    with Replicated(tmp_path, 2, {"min.insync.replicas": 1, "log.cleaner.backoff.ms": 10}) as nodes:
        nodes.create([1], {"cleanup.policy": "compact", "max.compaction.lag.ms": 1})
        with nodes.connect(1) as wire:
            for producer in {}, IDEMPOTENT, {}, {}:
                batch = build_batch([Record(b"k", b"v", int(time.time() * 1000))], **producer)
                assert not requests.produce(wire, "t", batch).error_code

        def is_compacted():
            nodes.advance_clock(1)
            return len(nodes.values()) == 1

        wait_until(is_compacted)
        with nodes.connect(1) as wire:
            original = requests.batch_shapes(wire, "t")
        nodes.move_leader("t", 0, 2)
        with nodes.connect(2) as wire:
            assert requests.batch_shapes(wire, "t") == original == [(1, 0), (3, 1)]


def follow(topic, offsets):
    """Gives the log one batch at each offset. Returns what is durable at once."""
    batches = [build_batch([Record(b"%d" % offset, b"v", topic.now_ms)]) for offset in offsets]
    for offset, batch in zip(offsets, batches, strict=True):
        stamp(batch, offset, 0)
    topic.partition.follow(0)
    unpaced(apply_fetched(topic.partition, FetchedPartition(0, records=b"".join(batches))))
    return topic.partition.storage.durable_offset


@pytest.mark.parametrize("offsets", [[0, 5, 9], [4], [0, 2**33, 2**34], [2**33]])
def test_what_a_follower_confirms_behind_a_gap_outlasts_a_power_cut(tmp_path, offsets):
    with CompactedTopic(tmp_path) as topic:

        async def follow_until_confirmed():
            assert follow(topic, offsets) <= 1
            await topic.partition.storage.until_durable()
            topic.disk.halt()

        topic.finish(topic.node.on_loop(asyncio.ensure_future, follow_until_confirmed()))
        topic.cut_power()
        assert requests.batch_shapes(topic.wire, "t") == [(offset, 1) for offset in offsets]
        topic.put_segment((b"next", b"v"))
        topic.compact()
        assert [each.offset for each in topic.records()] == [*offsets, offsets[-1] + 1]


def test_passes_of_compaction_leave_no_empty_batches_behind(tmp_path):
    """As in Kafka, an empty batch stays only as a producer's last, or as the last of a pass."""
    with CompactedTopic(tmp_path, {"delete.retention.ms": 0}, "os") as topic:
        for number in range(4):
            topic.put_segment((b"%d" % number, None))
            topic.compact()
        assert requests.batch_shapes(topic.wire, "t") == [(3, 1)]
