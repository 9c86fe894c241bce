"""What the default settings check in a batch, and that the check shares the loop."""

import sys
import threading
import tracemalloc
from contextlib import contextmanager

import pytest

from kbroker.log import batch_bodies
from kbroker.protocol.batch import HEADER_BYTES, TRANSACTIONAL, checksum, read_header, seal
from kbroker.protocol.compression import Codec, compress
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker.protocol.messages.list_offsets import (
    ListOffsetsPartition,
    ListOffsetsRequest,
    ListOffsetsTopic,
)
from kbroker.protocol.records import Record, build_batch
from tests.support import requests
from tests.support.batches import one_record_of_headers, tiny_records, with_header
from tests.support.compiled import require_compiled
from tests.support.stored_topic import CHECK_INTERVAL_MS, StoredTopic
from tests.support.transactional import Transactor
from tests.support.waiting import wait_until

HOUR_MS = 3_600_000
HEADERS_ONLY = {"produce.validation": "headers"}


@pytest.fixture
def stored(tmp_path):
    with StoredTopic(tmp_path, durability="os") as topic:
        yield topic


def produce(topic, batch):
    return requests.produce(topic.wire, "t", batch)


def send(wire, batch):
    wire.send(requests.produce_request("t", batch), requests.PRODUCE_VERSION)


def answer(wire):
    return wire.receive().responses[0].partition_responses[0]


def large(topic, **producer):
    """Too large for the loop to decompress by itself."""
    producer["attributes"] = producer.get("attributes", 0) | Codec.GZIP
    return build_batch([Record(b"k", bytes(1 << 20), topic.now_ms)] * 2, **producer)


def miscounted(topic, codec):
    three = build_batch([Record(None, b"x", topic.now_ms)] * 3, attributes=codec)
    return with_header(three, record_count=1, last_offset_delta=0)


@contextmanager
def held_decompression():
    """Yields a list with an entry for each decompression that waits on a thread."""
    waiting, go_on, real = [], threading.Event(), batch_bodies.decompress

    def decompress(codec, data, limit_bytes):
        if limit_bytes > 1 << 20:
            waiting.append(limit_bytes)
            assert go_on.wait(60)
        return real(codec, data, limit_bytes)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batch_bodies, "decompress", decompress)
        try:
            yield waiting
        finally:
            go_on.set()


@pytest.mark.parametrize("codec", Codec)
def test_the_maximum_timestamp_comes_from_the_records(tmp_path, codec):
    with StoredTopic(tmp_path, {"retention.ms": HOUR_MS}) as topic:
        now, old = topic.now_ms, topic.now_ms - 2 * HOUR_MS
        sent = build_batch([Record(None, b"x", at) for at in (old, now, old)], attributes=codec)
        for _ in range(2):  # The second takes the connection's shortcut.
            assert not produce(topic, with_header(sent, max_timestamp=old)).error_code
        for _ in range(3):
            topic.advance(CHECK_INTERVAL_MS)
            assert len(topic.values()) == 6
        assert requests.list_offset(topic.wire, "t", now - 60_000).offset == 1
        last = requests.fetch(topic.wire, "t", 3).records
        assert (read_header(last).max_timestamp, read_header(last).crc) == (now, checksum(last))


@pytest.mark.parametrize("codec", Codec)
def test_a_body_that_does_not_fit_its_header_is_refused(stored, codec):
    stored.write(b"first")
    assert produce(stored, miscounted(stored, codec)).error_code == Error.INVALID_RECORD
    assert stored.values() == [b"first"]


def test_headers_validation_trusts_a_compressed_batch(tmp_path):
    with StoredTopic(tmp_path, HEADERS_ONLY) as topic:
        assert produce(topic, miscounted(topic, Codec.NONE)).error_code == Error.INVALID_RECORD
        assert not produce(topic, miscounted(topic, Codec.GZIP)).error_code


@pytest.mark.parametrize(
    ("configs", "error"),
    [
        ({}, Error.NONE),
        ({"produce.validation": "strict"}, Error.UNSUPPORTED_COMPRESSION_TYPE),
        ({"cleanup.policy": "compact"}, Error.UNSUPPORTED_COMPRESSION_TYPE),
        ({"compression.type": "gzip"}, Error.UNSUPPORTED_COMPRESSION_TYPE),
    ],
)
def test_without_its_codec_a_batch_passes_unless_it_must_be_opened(
    tmp_path, monkeypatch, configs, error
):
    with StoredTopic(tmp_path, configs) as topic:
        batch = tiny_records(3, topic.now_ms)
        monkeypatch.setitem(sys.modules, "cramjam", None)
        assert [produce(topic, batch).error_code for _ in range(2)] == [error] * 2
        assert produce(topic, miscounted(topic, Codec.GZIP)).error_code == Error.INVALID_RECORD


def test_a_lookup_by_time_skips_nothing_in_a_stored_batch_that_is_malformed(tmp_path):
    with StoredTopic(tmp_path, HEADERS_ONLY) as topic:
        header = read_header(tiny_records(2, topic.now_ms, Codec.GZIP))
        assert not produce(topic, seal(header, b"not gzip")).error_code
        topic.write(b"behind")
        for wanted in topic.now_ms, -3:
            found = requests.list_offset(topic.wire, "t", wanted)
            assert (found.error_code, found.offset) == (Error.NONE, 0)


def test_millions_of_headers_take_no_more_memory_than_their_bytes(stored):
    require_compiled()
    count = 3_000_000
    batch = with_header(one_record_of_headers(count, stored.now_ms), max_timestamp=-1)
    tracemalloc.start()
    try:
        assert not produce(stored, batch).error_code
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 4 * count
    assert requests.list_offset(stored.wire, "t", 0).timestamp == stored.now_ms


def test_others_are_served_during_a_check_and_its_connection_keeps_its_order(stored):
    with held_decompression() as waiting, stored.node.connect() as other:
        send(stored.wire, large(stored))
        stored.send(b"behind")
        wait_until(lambda: waiting)
        # This takes the buffer that the waiting request was received into, if that was let go.
        assert requests.produce(other, "t", stored.batch(b"x" * 5000)).base_offset == 0
    assert [answer(stored.wire).base_offset for _ in range(2)] == [1, 3]
    assert stored.values() == [b"x" * 5000, bytes(1 << 20), bytes(1 << 20), b"behind"]


def test_others_are_served_while_many_tiny_snappy_blocks_are_decompressed(stored):
    plain = build_batch([Record(None, bytes(2000), stored.now_ms)])
    opening = compress(Codec.SNAPPY, b"")
    blocks = (compress(Codec.SNAPPY, bytes([n]))[len(opening) :] for n in plain[HEADER_BYTES:])
    batch = seal(read_header(plain)._replace(attributes=Codec.SNAPPY), opening + b"".join(blocks))
    with held_decompression() as waiting, stored.node.connect() as other:
        send(stored.wire, batch)
        wait_until(lambda: waiting)
        assert requests.produce(other, "t", stored.batch(b"first")).base_offset == 0
    assert answer(stored.wire).base_offset == 1
    assert stored.values() == [b"first", bytes(2000)]


def test_a_batch_does_not_land_in_a_topic_that_was_made_anew_during_its_check(stored):
    with held_decompression() as waiting, stored.node.connect() as other:
        send(stored.wire, large(stored))
        wait_until(lambda: waiting)
        assert not other.call(DeleteTopicsRequest(topic_names=["t"]), 5).responses[0].error_code
        requests.create_topic(other, "t")
    assert answer(stored.wire).error_code == Error.NOT_LEADER_OR_FOLLOWER
    assert stored.values() == []


def test_a_resend_that_overtakes_its_original_is_stored_once(stored):
    batch = large(stored, producer_id=7, producer_epoch=0, base_sequence=0)
    with stored.node.connect() as other:
        with held_decompression() as waiting:
            send(stored.wire, batch)
            send(other, batch)
            wait_until(lambda: len(waiting) == 2)
        assert answer(stored.wire).base_offset == answer(other).base_offset == 0
    assert stored.partition.log.end_offset == 2


def test_a_batch_does_not_land_behind_the_abort_of_its_transaction(stored):
    (writer := Transactor(stored)).add()
    own = {"producer_id": writer.id, "producer_epoch": writer.epoch, "base_sequence": 0}
    request = requests.produce_request("t", large(stored, attributes=TRANSACTIONAL, **own))
    request.transactional_id = "tx"
    with stored.node.connect() as other:
        with held_decompression() as waiting:
            other.send(request, 11)
            wait_until(lambda: waiting)
            writer.end(False)
        assert answer(other).error_code
    assert stored.partition.last_stable_offset == stored.partition.log.end_offset == 1


def test_only_a_few_large_batches_are_decompressed_at_once(stored):
    wires = [stored.node.connect() for _ in range(6)]
    with held_decompression() as waiting:
        for wire in wires:
            send(wire, large(stored))
        wait_until(lambda: len(waiting) >= 4)
        assert [stored.write(b"small") for _ in range(20)] == list(range(20))
        assert len(waiting) == 4
    assert sorted(answer(wire).base_offset for wire in wires) == list(range(20, 32, 2))


def test_a_lookup_ends_when_its_topic_is_deleted_meanwhile(stored):
    assert not produce(stored, large(stored)).error_code
    wanted = ListOffsetsTopic("t", [ListOffsetsPartition(0, timestamp=0)])
    with held_decompression() as waiting, stored.node.connect() as other:
        stored.wire.send(ListOffsetsRequest(-1, 0, [wanted]), 7)
        wait_until(lambda: waiting)
        assert not other.call(DeleteTopicsRequest(topic_names=["t"]), 5).responses[0].error_code
    (found,) = stored.wire.receive().topics[0].partitions
    assert found.error_code == Error.UNKNOWN_TOPIC_OR_PARTITION


def test_a_lookup_goes_past_batches_that_claim_a_later_time_than_they_hold(tmp_path):
    with StoredTopic(tmp_path, HEADERS_ONLY, "os") as topic:
        now = topic.now_ms
        for _ in range(3):
            produce(
                topic, with_header(tiny_records(20_000, now, Codec.GZIP), max_timestamp=now + 9)
            )
        body = build_batch([Record(None, b"", now), Record(None, b"", now + 5)])
        header = read_header(body)._replace(attributes=Codec.GZIP)
        produce(topic, seal(header, compress(Codec.GZIP, body[HEADER_BYTES:])))
        assert requests.list_offset(topic.wire, "t", now + 1).offset == 60_001
