"""Seeded histories, against a list that says what compaction must leave."""

from random import Random

import pytest

from kbroker.protocol.compression import Codec
from kbroker.protocol.records import Record, build_batch
from tests.faults.scale import SCALE
from tests.support import requests
from tests.support.compacted_topic import CompactedTopic
from tests.support.compiled import load


def random_record(random, now_ms):
    value = random.choice([None, b"", random.randbytes(20), random.randbytes(300)])
    headers = [(b"h", random.choice([None, b"x"]))] * random.randrange(3)
    return Record(b"k" * random.randrange(50), value, now_ms - random.randrange(1000), headers)


def latest_of(records):
    return sorted({r.key: r for r in records}.values(), key=lambda record: record.offset)


def check_lookups(topic, random, expected, end_offset):
    for offset in random.sample(range(end_offset), 10):
        rest = [record for record in expected if record.offset >= offset]
        fetched = requests.records_in(requests.fetch(topic.wire, "t", offset).records)
        fetched = [record for record in fetched if record.offset >= offset]
        assert fetched == rest[: len(fetched)]
    for timestamp in random.sample(range(topic.now_ms - 1200, topic.now_ms + 10), 10):
        later = [(r.offset, r.timestamp) for r in expected if r.timestamp >= timestamp]
        found = requests.list_offset(topic.wire, "t", timestamp)
        assert (found.offset, found.timestamp) == (later[0] if later else (-1, -1))


@pytest.mark.parametrize("seed", range(2 * SCALE))
@pytest.mark.parametrize("timestamp_type", ["CreateTime", "LogAppendTime"])
@pytest.mark.parametrize("map_bytes", [1024, 1 << 20])
@pytest.mark.parametrize(
    ("form", "has_flags"), [("compiled", True), ("compiled", False), ("interpreted", True)]
)
def test_each_keys_latest_record_is_left_as_it_was(
    tmp_path, monkeypatch, form, has_flags, map_bytes, timestamp_type, seed
):
    def key_map(dirty, max_bytes):
        keys = load("kbroker.log.offset_map", form).OffsetMap(dirty, max_bytes)
        if not has_flags:  # As in a dirty range that is longer than the flags reach.
            keys.flagged_below = keys.flagged_from
        return keys

    monkeypatch.setattr("kbroker.log.compaction.OffsetMap", key_map)
    for name in "map_keys", "select", "copy_selected":
        function = getattr(load("kbroker.log.compaction_records", form), name)
        monkeypatch.setattr(f"kbroker.log.compaction_filter.{name}", function)
    random, written, last_sent, sequences = Random(seed), [], {}, [0, 0, 0]
    configs = {"message.timestamp.type": timestamp_type, "index.interval.bytes": 200}
    settings = {"log.cleaner.dedupe.buffer.size": str(map_bytes)}
    with CompactedTopic(tmp_path, configs, settings=settings) as topic:
        for _ in range(4):
            for codec in [*Codec, *random.choices(list(Codec), k=5)]:
                count, producer = random.choice([1, 2, 5, 40]), random.randrange(3)
                records = [random_record(random, topic.now_ms) for _ in range(count)]
                identity = {"producer_id": producer, "producer_epoch": 0}
                options = {**identity, "base_sequence": sequences[producer]} if producer else {}
                batch = build_batch(records, attributes=codec, **options)
                sequences[producer] += count
                offset = topic.store(batch)
                if producer:
                    last_sent[producer] = batch, offset
                stamp = {"timestamp": topic.now_ms} if timestamp_type == "LogAppendTime" else {}
                written += [r._replace(offset=o, **stamp) for o, r in enumerate(records, offset)]
                topic.advance(10)
                if random.random() < 0.3:
                    topic.roll()
            topic.roll()
            topic.compact()
            random.choice([topic.restart, topic.cut_power, lambda: None])()
            assert topic.records() == latest_of(written)
            check_lookups(topic, random, latest_of(written), len(written))
            for batch, offset in last_sent.values():
                assert topic.store(batch) == offset
