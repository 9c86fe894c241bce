"""Long work on a log pauses, and stays right whatever happens during a pause."""

import asyncio
import errno
from itertools import islice

import pytest

from kbroker.config.topic import TopicConfig
from kbroker.log.errors import IndexRebuildingError
from kbroker.log.file_cache import FileCache
from kbroker.log.log import Log
from kbroker.log.producer_snapshot import decode_snapshot, encode_snapshot
from kbroker.log.retention import retained_from
from kbroker.log.time_lookup import first_at_or_after
from kbroker.protocol.batch import read_header
from kbroker.protocol.errors import Error
from kbroker.protocol.records import Record, build_batch
from kbroker.system.disk import Disk
from kbroker.system.steps import unpaced
from tests.support import requests
from tests.support.clock import FakeClock
from tests.support.node import RunningNode
from tests.support.waiting import wait_until

MANY = 5000


def append(log, count=1, timestamp=1000, **producer):
    batch = build_batch([Record(None, b"v", timestamp)], **producer)
    for _ in range(count):
        log.append(batch, read_header(batch))


def advance(steps, count):
    assert len(list(islice(steps, count))) == count
    return steps


@pytest.fixture
def log(tmp_path):
    files = FileCache(Disk())
    yield Log(str(tmp_path / "t-0"), b"i" * 16, TopicConfig({}), files, FakeClock())
    files.close()


@pytest.fixture
def node(tmp_path):
    with RunningNode(tmp_path, clock=FakeClock(1000)) as node:
        requests.create_topic(node.connect(), "t")
        node.on_loop(append, partition_of(node).log, MANY)
        yield node


def partition_of(node):
    return node.node.replicas.of_topic("t")[0]


def test_a_snapshot_has_the_producers_as_they_were_at_its_start(log):
    for producer_id in range(10):
        append(log, producer_id=producer_id, producer_epoch=0, base_sequence=0)
    expected = unpaced(encode_snapshot(log.producers))
    steps = advance(encode_snapshot(log.producers), 3)
    for producer_id, epoch in (1, 0), (8, 0), (8, 0), (9, 1), (10, 0):
        append(log, producer_id=producer_id, producer_epoch=epoch, base_sequence=1, attributes=16)
    assert unpaced(steps) == expected
    now = unpaced(decode_snapshot(unpaced(encode_snapshot(log.producers)), FakeClock()))
    assert (list(now.open_transactions), now.by_id[9].epoch) == ([1, 8, 9, 10], 1)


def test_a_producer_that_writes_during_an_expiry_stays(log):
    for producer_id in range(4):
        append(log, producer_id=producer_id, producer_epoch=0, base_sequence=0)
    clock = log.producers.clock
    steps = advance(log.producers.expire(clock.now_ms()), 1)
    clock.advance(1)
    append(log, producer_id=2, producer_epoch=0, base_sequence=1)
    unpaced(steps)
    assert list(log.producers.by_id) == [2]


@pytest.mark.parametrize(
    ("change", "start_offset"),
    [
        (lambda log: None, 3),
        (lambda log: log.reconfigure(TopicConfig({"retention.ms": "-1"})), 0),
        (lambda log: append(log, timestamp=2000), 2),
        (lambda log: log.detach_segments_below(1), 2),
    ],
    ids=["nothing", "settings", "append", "removal"],
)
def test_retention_takes_nothing_that_came_to_stay_during_a_pause(log, change, start_offset):
    for _ in range(3):
        log.roll()
        append(log)
    steps = advance(retained_from(log, 3, now_ms=10**12), 3)
    change(log)
    assert unpaced(steps) == start_offset


def test_an_index_that_is_rebuilt_takes_in_the_batches_appended_meanwhile(log):
    append(log, MANY)
    log.segments[0] = segment = log.new_segment(0, log.segments[0].size)
    segment.forget_files()
    for path in segment.index_paths[:2]:
        log.files.disk.remove(path)
    with pytest.raises(IndexRebuildingError):
        log.read(MANY - 1, MANY, 100, waits=False)
    steps = advance(log.indexing(0), 1)
    append(log, 100, timestamp=2000)
    unpaced(steps)
    assert segment.partial_index.max_timestamp == 2000
    for offset in 1, MANY // 2, MANY + 99:
        found = log.read(offset, log.end_offset, 100, waits=False)
        assert read_header(found.read()).base_offset == offset


def test_a_rebuild_writes_nothing_once_its_segment_is_gone(log, tmp_path):
    append(log, MANY)
    log.roll()
    log.segments[0] = log.new_segment(0, log.segments[0].size)
    log.files.get(log.segments[0].index_paths[0]).truncate(0)
    steps = advance(log.indexing(0), 1)
    for path in log.detach_segments_below(MANY):
        log.files.disk.remove(path)
    unpaced(steps)
    assert not list(tmp_path.glob(f"t-0/{0:020d}.*"))


@pytest.mark.parametrize(
    ("damage", "version", "code"),
    [
        (b"", 6, Error.KAFKA_STORAGE_ERROR),
        (b"\0\0\0\1" * 2, 12, Error.KAFKA_STORAGE_ERROR),
        (b"", 5, Error.NOT_LEADER_OR_FOLLOWER),
    ],
    ids=["lost", "wrong", "old client"],
)
def test_a_fetch_is_told_to_retry_while_an_index_is_rebuilt(node, tmp_path, damage, version, code):
    node.on_loop(partition_of(node).storage.roll)
    node.stop()
    (tmp_path / "t-0" / f"{0:020d}.index").write_bytes(damage)
    node.start()
    wire = node.connect()
    (topic,) = wire.call(requests.fetch_request("t", MANY - 1), version).responses
    assert topic.partitions[0].error_code == code
    wait_until(lambda: not requests.fetch(wire, "t", MANY - 1).error_code)
    assert read_header(requests.fetch(wire, "t", MANY - 1).records).base_offset == MANY - 1


def test_a_lookup_by_time_pauses_while_it_rebuilds_an_index(log):
    append(log, MANY)
    append(log, timestamp=2000)
    log.roll()
    log.segments[0] = log.new_segment(0, log.segments[0].size)
    log.files.get(log.segments[0].index_paths[0]).truncate(0)
    assert unpaced(advance(first_at_or_after(log, 1500), 3)).offset == MANY


def test_a_revived_log_is_seen_only_when_it_is_whole(node):
    partition = partition_of(node)

    async def revive():
        partition.storage.fail(OSError(errno.ENOSPC, "no room"))
        await asyncio.sleep(0)
        node.clock.advance(1000)
        old, seen = partition.storage, []
        while partition.error:
            seen += [partition.log.end_offset] if old.maintenance_lock.locked() else []
            assert partition.log.end_offset == MANY
            await asyncio.sleep(0)
        return seen

    assert len(node.run(revive())) > 2
    assert len(requests.read_all(node.connect(), "t")) == MANY
