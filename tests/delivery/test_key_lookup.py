"""With the index or without, a lookup gives what a consumer would find."""

import random

import pytest

from kbroker.extensions.search import key_index
from kbroker.extensions.search.key_indexer import PAUSE_MS
from kbroker.extensions.search.log_search import MAX_FOUND_HEADERS
from kbroker.protocol.batch import read_header, seal
from kbroker.protocol.compression import Codec
from kbroker.protocol.messages.delete_records import (
    DeleteRecordsPartition,
    DeleteRecordsRequest,
    DeleteRecordsTopic,
)
from kbroker.protocol.messages.find_records import FindRecordsRequest, SearchedPartition
from kbroker.protocol.messages.incremental_alter_configs import (
    ConfigChange,
    IncrementalAlterConfigsRequest,
    ResourceChanges,
)
from kbroker.protocol.records import Record, build_batch
from kbroker.protocol.resources import ResourceType
from tests.support import requests
from tests.support.batches import one_record_of_headers
from tests.support.stored_topic import StoredTopic
from tests.support.waiting import wait_until

INDEXED = {"key.index.enable": "true", "segment.ms": 5000, "produce.validation": "headers"}
# The last two have the same CRC-32.
KEYS = [b"", b"1", b"11", b"\xff\0", b"k" * 300, b"plumless", b"buckeroo"]


def find(topic, key, offset=0, limit=10**6, scan=10**6):
    wanted = [SearchedPartition(0, offset)]
    request = FindRecordsRequest("t", wanted, key, max_records=limit, max_scanned=scan)
    (found,) = topic.wire.call(request).partitions
    assert not found.error_code
    return found


def write(topic, batches, seed=0):
    rng = random.Random(seed)
    for number in range(batches):
        now_ms = topic.node.clock.now_ms()
        keys = [
            rng.choice([rng.choice(KEYS), rng.randbytes(3)]) for _ in range(rng.choice([1, 90]))
        ]
        records = [Record(key, rng.choice(KEYS), now_ms) for key in keys]
        assert not requests.produce(
            topic.wire, "t", build_batch(records, attributes=number % 5)
        ).error_code
        topic.advance(200)


def await_index(topic):
    wait_until(lambda: topic.advance(PAUSE_MS) or not find(topic, b"absent").scanned)


def check(topic):
    records = requests.read_all(topic.wire, "t")
    for key in *KEYS, records[-1].key, b"absent":
        expected = [(each.offset, each.value) for each in records if each.key == key]
        assert [(each.offset, each.value) for each in find(topic, key).records] == expected
        paged, offset = [], 0
        while offset < topic.partition.log.end_offset:
            page = find(topic, key, offset, limit=40)
            paged, offset = paged + page.records, page.next_offset
        assert [(each.offset, each.value) for each in paged] == expected


@pytest.fixture
def topic(tmp_path, monkeypatch):
    monkeypatch.setattr(key_index, "MAX_RUN_ENTRIES", 600)
    with StoredTopic(tmp_path, INDEXED) as topic:
        write(topic, 70)
        await_index(topic)
        yield topic


def test_the_index_and_the_tail_behind_it(topic):
    assert len(topic.files(".keyindex")) == len(topic.files(".log")) > 1
    check(topic)
    requests.produce(topic.wire, "t", build_batch([Record(None, b"1", 0), Record(b"1", b"new", 0)]))
    check(topic)


@pytest.mark.parametrize("harm", ["none", "lost", "short", "flipped", "another's"])
def test_an_index_is_rebuilt_if_it_must_be(topic, harm):
    topic.node.stop()
    first, second, *_ = topic.files(".keyindex")
    data, written_ns = first.read_bytes(), first.stat().st_mtime_ns
    if harm == "lost":
        first.unlink()
    elif harm != "none":
        flipped = data[:99] + bytes([data[99] ^ 1]) + data[100:]
        first.write_bytes({"short": data[:-9], "flipped": flipped}.get(harm, second.read_bytes()))
    topic.start()
    await_index(topic)
    check(topic)
    assert (first.stat().st_mtime_ns == written_ns) == (harm == "none")


def test_an_index_that_is_emptied_while_in_use_is_rebuilt(topic):
    topic.files(".keyindex")[0].write_bytes(b"")
    check(topic)
    await_index(topic)


def test_an_index_that_is_removed_while_in_use_misses_nothing(topic):
    last = topic.files(".keyindex")[-1]
    last.unlink()
    topic.node.on_loop(topic.partition.log.files.forget, str(last))
    requests.produce(topic.wire, "t", build_batch([Record(b"1", b"new", 0)]))
    wait_until(lambda: topic.advance(PAUSE_MS) or last.exists())
    check(topic)


def test_a_malformed_batch_is_passed_over_and_its_key_is_not_believed(topic):
    body = b"\x08\0\0\0\x7e" * 20  # Each key claims to run over the records behind it.
    header = read_header(build_batch([Record(None, None, 0)] * 20))
    assert not requests.produce(topic.wire, "t", seal(header, body)).error_code
    offset = topic.write(b"behind")
    found = find(topic, None, offset - 20)
    assert ([each.value for each in found.records], found.unreadable) == ([b"behind"], 1)
    assert not find(topic, body[5:68], offset - 20).records


def test_it_follows_retention_and_goes_when_it_is_turned_off(topic):
    start = int(topic.files(".log")[1].stem) + 5
    topic.wire.call(
        DeleteRecordsRequest([DeleteRecordsTopic("t", [DeleteRecordsPartition(0, start)])])
    )

    def stems(suffix):
        return topic.advance(PAUSE_MS) or [each.stem for each in topic.files(suffix)]

    wait_until(lambda: stems(".keyindex") == stems(".log") and int(stems(".log")[0]))
    check(topic)
    alter(topic, {"key.index.enable": "false"})
    wait_until(lambda: not stems(".keyindex"))
    check(topic)


def test_it_follows_compaction(topic):
    before = len(find(topic, b"1").records)
    alter(topic, {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0"})
    wait_until(
        lambda: (
            topic.advance(15_000)
            or topic.partition.log.clean_offset >= int(topic.files(".log")[-1].stem)
        )
    )
    await_index(topic)
    assert 0 < len(find(topic, b"1").records) < before
    assert len(topic.files(".keyindex")) == len(topic.files(".log"))
    check(topic)


def test_a_scan_stops_at_its_bound_and_says_where(tmp_path):
    with StoredTopic(tmp_path) as topic:
        for _ in range(10):
            topic.write(b"v")
        found = find(topic, b"absent", offset=2, scan=5)
        assert (found.scanned, found.next_offset, found.end_offset) == (5, 7, 10)
        assert not topic.files(".keyindex")


def alter(topic, values):
    changes = [ConfigChange(name, 0, value) for name, value in values.items()]
    request = IncrementalAlterConfigsRequest([ResourceChanges(ResourceType.TOPIC, "t", changes)])
    assert not topic.wire.call(request).responses[0].error_code


def test_one_batch_with_very_many_keys_and_a_very_long_one(topic):
    keys, now_ms = [b"n%d" % n for n in range(40_000)] + [bytes(300_000)], topic.now_ms
    batch = build_batch([Record(key, None, now_ms) for key in keys], attributes=Codec.GZIP)
    base_offset = requests.produce(topic.wire, "t", batch).base_offset
    for _ in range(2):
        await_index(topic)
        for number in 0, 20_000, 39_999, 40_000:
            assert [e.offset for e in find(topic, keys[number]).records] == [base_offset + number]
        topic.restart()


def test_a_record_with_too_many_headers_to_show_is_counted_as_unreadable(topic):
    for count in MAX_FOUND_HEADERS + 1, 1000:
        requests.produce(topic.wire, "t", one_record_of_headers(count, topic.now_ms))
    found = find(topic, b"k")
    assert ([len(each.headers) for each in found.records], found.unreadable) == ([1000], 1)
