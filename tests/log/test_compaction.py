"""What compaction keeps, and when it runs."""

import asyncio
import sys
from collections import defaultdict
from random import Random

import pytest

from kbroker.log import compaction_filter
from kbroker.log.offset_map import SLOT_BYTES, OffsetMap
from kbroker.protocol.batch import HEADER_BYTES, read_header, seal
from kbroker.protocol.compression import Codec, compress
from kbroker.protocol.record_scanner import STEP_WORK
from kbroker.protocol.records import Record, build_batch, encode_record
from kbroker.system.steps import rechecking, unpaced
from tests.support import requests
from tests.support.compacted_topic import CompactedTopic
from tests.support.stored_topic import CHECK_INTERVAL_MS
from tests.support.waiting import wait_until

SMALLEST_MAP = {"log.cleaner.dedupe.buffer.size": "1024"}
# Two of these do not fit in one segment, so compaction does not merge theirs.
LARGE = bytes(600_000)
UNCHECKED = {"cleanup.policy": "delete", "produce.validation": "headers"}
ONE_MIB = {"segment.bytes": 1 << 20}


def compact_again(topic):
    topic.put_segment((b"filler", b""))
    topic.compact()
    return [pair for pair in topic.pairs() if pair[0] != b"filler"]


def gzip_batch(body, count, now_ms):
    """An `UNCHECKED` topic takes any such body."""
    header = read_header(build_batch([Record(b"", b"", now_ms)] * count, attributes=Codec.GZIP))
    return seal(header, compress(Codec.GZIP, body))


def test_a_tombstones_time_starts_when_compaction_first_meets_it(tmp_path):
    with CompactedTopic(tmp_path, {"delete.retention.ms": 100}) as topic:
        topic.put_segment((b"a", b"1"), (b"b", b"1"), (b"a", None))
        topic.advance(5000)
        assert compact_again(topic) == [(b"b", b"1"), (b"a", None)]
        topic.restart()
        topic.advance(99)
        assert compact_again(topic) == [(b"b", b"1"), (b"a", None)]
        topic.advance(1)
        assert compact_again(topic) == [(b"b", b"1")]


def test_the_open_segment_neither_loses_nor_hides_records(tmp_path):
    with CompactedTopic(tmp_path) as topic:
        topic.put_segment((b"a", b"1"), (b"a", b"2"))
        topic.put((b"a", b"3"), (b"a", b"4"))
        topic.compact()
        assert topic.values() == [b"2", b"3", b"4"]


def test_records_younger_than_the_minimum_lag_are_left(tmp_path):
    with CompactedTopic(tmp_path, {"min.compaction.lag.ms": 100}) as topic:
        topic.put_segment((b"a", b"1"), (b"a", b"2"))
        topic.advance(1)
        topic.put_segment((b"a", b"3"))
        topic.advance(99)
        topic.compact()
        assert topic.values() == [b"2", b"3"]
        topic.advance(1)
        topic.compact()
        assert topic.values() == [b"3"]


def test_the_maximum_lag_closes_an_idle_segment_whatever_the_ratio(tmp_path):
    configs = {"max.compaction.lag.ms": 100, "min.cleanable.dirty.ratio": 1}
    with CompactedTopic(tmp_path, configs) as topic:
        topic.put((b"a", b"1"), (b"a", b"2"))
        topic.advance(100)
        topic.compact()
        assert topic.values() == [b"1", b"2"]
        topic.advance(1)
        topic.compact()
        assert topic.values() == [b"2"]
        topic.compact()
        assert topic.disk.count("rename", "cleaner-swap") == 1


def test_compaction_waits_for_the_dirty_ratio_across_a_restart(tmp_path):
    with CompactedTopic(tmp_path, {"min.cleanable.dirty.ratio": 0.5}) as topic:
        topic.put_segment((b"a", bytes(1000)))
        topic.compact()
        topic.restart()
        topic.put_segment((b"a", bytes(600)))
        topic.compact()
        assert len(topic.values()) == 2
        topic.put_segment((b"a", bytes(600)))
        topic.compact()
        assert len(topic.values()) == 1


def test_the_brokers_own_cleaner_follows_a_changed_policy(tmp_path):
    settings = {"log.cleaner.enable": "true", "log.cleaner.backoff.ms": "10"}
    with CompactedTopic(tmp_path, {"cleanup.policy": "delete"}, settings=settings) as topic:
        topic.put_segment((b"a", b"1"), (None, b"keyless"), (b"a", b"2"))
        topic.configure({"cleanup.policy": "compact"})
        wait_until(lambda: topic.advance(10) or topic.values() == [b"2"])


def test_a_topic_that_is_no_longer_compacted_keeps_everything(tmp_path):
    with CompactedTopic(tmp_path) as topic:
        topic.put_segment((b"a", b"1"), (b"a", b"2"))
        topic.configure({"cleanup.policy": "delete"})
        topic.compact()
        assert topic.values() == [b"1", b"2"]


def test_a_fetch_crosses_emptied_segments(tmp_path):
    with CompactedTopic(tmp_path, ONE_MIB) as topic:
        for _ in range(3):
            topic.put_segment((b"a", LARGE))
        topic.compact()
        assert [path.stat().st_size for path in topic.files(".log")][:2] == [0, 0]
        for _ in range(2):
            for offset in range(3):
                data = requests.fetch(topic.wire, "t", offset, partition_max_bytes=1).records
                assert [record.offset for record in requests.records_in(data)] == [2]
            assert requests.list_offset(topic.wire, "t", 0).offset == 2
            assert requests.list_offset(topic.wire, "t", requests.EARLIEST).offset == 0
            topic.cut_power()


def test_an_emptied_segment_does_not_hold_retention_back(tmp_path):
    configs = {**ONE_MIB, "cleanup.policy": "compact,delete", "retention.ms": 500}
    with CompactedTopic(tmp_path, configs) as topic:
        topic.put_segment((b"a", LARGE))
        topic.put_segment((b"a", LARGE))
        topic.compact()
        assert len(topic.values()) == 1
        topic.advance(CHECK_INTERVAL_MS)
        wait_until(lambda: topic.partition.log.start_offset == 2, timeout_s=5)


def test_a_producers_last_batch_stays_empty_until_it_writes_again(tmp_path):
    producer = {"producer_id": 7, "producer_epoch": 0}
    with CompactedTopic(tmp_path) as topic:
        topic.put((b"a", b"1"), (b"a", b"2"), base_sequence=0, **producer)
        topic.put_segment((b"a", b"3"))
        topic.compact()
        assert [(h.last_offset, h.record_count) for h, _ in topic.stored_batches()] == [
            (1, 0),
            (2, 1),
        ]
        topic.node.stop()
        for path in topic.files(".snapshot"):
            path.write_bytes(b"garbage")
        topic.start()
        assert topic.put((b"a", b"1"), (b"a", b"2"), base_sequence=0, **producer) == 0
        topic.put_segment((b"b", b"1"), base_sequence=2, **producer)
        topic.compact()
        assert [header.last_offset for header, _ in topic.stored_batches()] == [2, 3]


@pytest.mark.parametrize("lost", [slice(-1, None), slice(None)], ids=["newest", "all"])
def test_gaps_are_not_taken_for_torn_writes_when_snapshots_are_lost(tmp_path, lost):
    with CompactedTopic(tmp_path) as topic:
        topic.put((b"first", b"0"))
        topic.restart()
        topic.put((b"a", b"1"))
        topic.put((b"a", b"2"))
        topic.restart()
        topic.put((b"a", b"3"))
        topic.put_segment((b"a", b"4"))
        topic.compact()
        topic.node.stop()
        for path in topic.files(".snapshot")[lost]:
            path.unlink()
        topic.start()
        assert topic.values() == [b"0", b"4"]
        assert topic.put((b"a", b"5")) == 5


def test_a_key_map_stays_within_its_bytes():
    keys = OffsetMap(range(10**9), max_bytes=100 * SLOT_BYTES)
    unpaced(keys.allocate())
    assert [keys.put(b"%d" % n, n) for n in range(100)] == [True] * 70 + [False] * 30
    assert keys.put(b"0", 500)
    assert [keys.get(b"%d" % n) for n in range(100)] == [500, *range(1, 70), *[-1] * 30]


def test_a_batch_whose_records_are_all_replaced_is_opened_once(tmp_path, monkeypatch):
    opened, body_of = [], compaction_filter.body_of

    def noted(header, batch):
        opened.append(header.base_offset)
        return body_of(header, batch)

    monkeypatch.setattr(compaction_filter, "body_of", noted)
    with CompactedTopic(tmp_path) as topic:
        for value in (b"old", b"new"):
            topic.put_segment(*[(b"%d" % n, value) for n in range(2000)])
        topic.compact()
        assert topic.values() == [b"new"] * 2000
    assert opened == [0, 2000, 2000]


@pytest.mark.parametrize("codec", [Codec.NONE, Codec.LZ4])
def test_long_keys_and_values_are_told_apart_and_copied_whole(tmp_path, codec):
    first, second, value = bytes(70_000) + b"1", bytes(70_000) + b"2", Random(1).randbytes(600_000)
    with CompactedTopic(tmp_path) as topic:
        topic.put_segment((first, b"a"), (second, value), (first, b"b"), attributes=codec)
        topic.compact()
        assert topic.pairs() == [(second, value), (first, b"b")]
        topic.put_segment((second, LARGE), attributes=codec)
        topic.compact()
        assert topic.pairs() == [(first, b"b"), (second, LARGE)]


def test_more_keys_than_the_map_holds_take_several_passes(tmp_path):
    with CompactedTopic(tmp_path, settings=SMALLEST_MAP) as topic:
        for value in (b"old", b"new"):
            topic.put_segment(*[(b"%d" % n, value) for n in range(100)])
        assert topic.compact() == 7
        assert topic.values() == [b"new"] * 100


def test_a_batch_without_its_codec_is_not_brought_back_to_life(tmp_path, monkeypatch):
    with CompactedTopic(tmp_path, {"delete.retention.ms": 0}) as topic:
        topic.put((b"a", b"1"), (b"b", b"1"), (b"b", b"2"), attributes=Codec.ZSTD)
        topic.put_segment((b"c", b"1"), (b"c", b"2"), (b"a", None))
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, "cramjam", None)
            for _ in range(3):
                topic.put_segment((b"filler", b""))
                topic.compact()
        assert topic.values() == [b"1", b"1", b"2", b"2", None, b""]
        topic.restart()
        assert compact_again(topic) == [(b"b", b"2"), (b"c", b"2")]


def test_a_batch_whose_offsets_repeat_does_not_make_the_cleaner_spin(tmp_path):
    with CompactedTopic(tmp_path, UNCHECKED, settings=SMALLEST_MAP) as topic:
        body = b"".join(encode_record(Record(b"%d" % n, b"", 0), 0, 0) for n in range(100))
        topic.store(gzip_batch(body, 100, topic.now_ms))
        topic.put_segment((b"a", b"1"), (b"a", b"2"))
        topic.configure({"cleanup.policy": "compact"})
        topic.compact()
        assert [header.record_count for header, _ in topic.stored_batches()] == [100, 1]


def test_a_map_that_fills_behind_a_keyless_record_loses_none(tmp_path):
    with CompactedTopic(tmp_path, {"cleanup.policy": "delete"}, settings=SMALLEST_MAP) as topic:
        for n in range(100):
            topic.put((None, b"keyless"), (b"%d" % n, b"kept"))
        topic.roll()
        topic.configure({"cleanup.policy": "compact"})
        topic.compact()
        assert topic.values() == [b"kept"] * 100


def test_a_batch_that_nobody_can_read_replaces_no_value(tmp_path):
    with CompactedTopic(tmp_path, UNCHECKED) as topic:
        topic.put((b"a", b"readable"))
        body = encode_record(Record(b"a", b"", 0), 0, 0) + b"\xff"
        topic.store(gzip_batch(body, 2, topic.now_ms))
        topic.roll()
        topic.configure({"cleanup.policy": "compact"})
        topic.compact()
        assert [header.base_offset for header, _ in topic.stored_batches()] == [0, 1]


def test_mangled_batches_from_before_the_policy_do_not_stop_a_pass(tmp_path):
    random = Random(1)
    with CompactedTopic(tmp_path, UNCHECKED, "os") as topic:
        records = [Record(b"%d" % (n % 2), None, topic.now_ms, [(b"h", b"")]) for n in range(4)]
        for codec in [*Codec] * 60:
            batch = build_batch(records, attributes=codec)
            body = bytearray(batch[HEADER_BYTES:])
            body[random.randrange(len(body))] = random.randrange(256)
            body = body[: random.choice([None, None, None, random.randrange(len(body))])]
            requests.produce(topic.wire, "t", seal(read_header(batch), body))
        topic.put_segment((b"a", b"1"), (b"a", b"2"))
        topic.configure({"cleanup.policy": "compact"})
        topic.compact()
        assert topic.stored_batches()[-1][0].record_count == 1


@pytest.mark.parametrize("codec", [Codec.NONE, Codec.GZIP])
def test_the_loop_gets_turns_inside_a_large_batch(tmp_path, monkeypatch, codec):
    turn, is_over, turns_by_job = 0, False, defaultdict(list)

    def note_turns(name):
        def noted(*arguments, real=getattr(compaction_filter, name)):  # noqa: B008
            return rechecking(real(*arguments), lambda: turns_by_job[name].append(turn))

        monkeypatch.setattr(compaction_filter, name, noted)

    def count_turns():
        nonlocal turn
        turn += 1
        if not is_over:
            asyncio.get_running_loop().call_soon(count_turns)

    with CompactedTopic(tmp_path) as topic:
        topic.put_segment(*[(b"%d" % (n % 15_000), b"") for n in range(25_000)], attributes=codec)
        for bound in "SHORTEST_SLICE_S", "LONGEST_SLICE_S":
            monkeypatch.setattr(f"kbroker.system.scheduler.{bound}", 0)
        for name in "map_keys", "select", "copy_selected":
            note_turns(name)
        topic.node.on_loop(count_turns)
        topic.compact()
        is_over = True
        assert len(topic.values()) == 15_000
    assert len(turns_by_job) == 3
    for turns in turns_by_job.values():
        assert len(set(turns)) == len(turns) >= 25_000 // STEP_WORK


@pytest.mark.parametrize(
    "change", [{"cleanup.policy": "delete"}, {"min.compaction.lag.ms": 60_000}], ids=str
)
def test_a_pass_stops_when_its_settings_are_taken_back(tmp_path, change):
    pairs = [(b"k", b"1"), (b"k", b"2")]
    with CompactedTopic(tmp_path) as topic:
        topic.put_segment(*pairs)
        with topic.compacting(held_at=1) as is_held:
            assert is_held
            topic.configure(change)
        assert topic.pairs() == pairs


def test_old_timestamps_do_not_keep_the_cleaner_rolling(tmp_path):
    day_ms = 86_400_000
    with CompactedTopic(tmp_path, {"max.compaction.lag.ms": day_ms, "retention.ms": -1}) as topic:
        for _ in range(3):
            topic.store(build_batch([Record(b"k", b"v", topic.now_ms - 2 * day_ms)]))
            topic.compact()
        assert len(topic.records()) == 3
        topic.advance(15_000)
        topic.compact()
        assert len(topic.records()) == 1
