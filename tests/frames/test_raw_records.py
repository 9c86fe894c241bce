"""Fetched batches become the same records in Arrow as they do as objects."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kbroker.client.consumer import FetchedBatch
from kbroker.columns.raw import RAW_SCHEMA
from kbroker.frames import raw_records
from kbroker.frames.record_buffers import MAX_TIMESTAMP_MS
from kbroker.protocol import records as record_objects
from kbroker.protocol.batch import read_header
from kbroker.protocol.compression import Codec
from kbroker.protocol.records import Record, build_batch
from kbroker.rpc.errors import ClientError
from tests.support.batches import with_header
from tests.support.compiled import form  # noqa: F401

EVERYTHING = range(-(2**63), 2**63)
DATA = st.none() | st.binary(max_size=3) | st.just(b"\xff" * 200)
TIMES = st.integers(-2, 300) | st.sampled_from([MAX_TIMESTAMP_MS, MAX_TIMESTAMP_MS + 1, 2**63 - 1])
HEADERS = st.lists(st.tuples(st.binary(max_size=2), DATA), max_size=3)
BATCHES = st.lists(st.builds(Record, DATA, DATA, TIMES, HEADERS), min_size=1, max_size=5)


@pytest.fixture(scope="module", autouse=True)
def in_both_forms(form):  # noqa: F811
    buffers, scanner = (
        form("kbroker.frames.record_buffers"),
        form("kbroker.protocol.record_scanner"),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(raw_records, "RecordBuffers", buffers.RecordBuffers)
        patch.setattr(record_objects, "RecordScanner", scanner.RecordScanner)
        yield


def fetched(batch, partition=0, wanted=range(2**62), **fields):
    batch = with_header(batch, **fields)
    return FetchedBatch(("t", partition), read_header(batch), batch, wanted)


def converted(batches, times=EVERYTHING):
    records = raw_records.RawRecords("t", times)
    for batch in batches:
        records.add(batch)
    raw = records.take()
    raw.validate(full=True)
    assert raw.schema == RAW_SCHEMA and not records
    return raw.set_column(3, "timestamp", raw["timestamp"].cast("int64")).to_pylist()


@settings(max_examples=60, deadline=None)
@given(st.lists(st.tuples(BATCHES, st.sampled_from(Codec)), min_size=1, max_size=4))
def test_every_part_of_every_record_arrives(contents):
    batches, expected = [], []
    for number, (records, codec) in enumerate(contents):
        base = number << 40
        batches.append(
            fetched(build_batch(records, attributes=codec), number // 2, base_offset=base)
        )
        expected += [
            {
                "topic": "t",
                "partition": number // 2,
                "offset": base + delta,
                "timestamp": time_ms * 1000 if 0 <= time_ms <= MAX_TIMESTAMP_MS else None,
                "key": key,
                "value": value,
                "headers": [{"key": k.decode(errors="replace"), "value": v} for k, v in headers],
            }
            for delta, (key, value, time_ms, headers, _) in enumerate(records)
        ]
    assert converted(batches) == expected


def test_a_batch_that_outgrows_the_buffers_and_a_step_of_the_scanner():
    records = [Record(None, b"%d" % n, n, [(b"h", b"%d" % n)]) for n in range(9001)]
    rows = converted([fetched(build_batch(records))])
    assert [(row["offset"], row["value"], row["headers"][0]["value"]) for row in rows] == [
        (n, b"%d" % n, b"%d" % n) for n in range(9001)
    ]


def test_only_the_wanted_offsets_and_times_are_taken():
    batch = build_batch(
        [Record(None, b"%d" % n, time) for n, time in enumerate([5, 5, 9, 4, 8, 5])]
    )
    unwanted = fetched(batch, wanted=range(101, 105))
    rows = converted([unwanted, fetched(batch, 1, range(101, 105), base_offset=100)], range(5, 9))
    assert [(row["partition"], row["offset"], row["value"]) for row in rows] == [
        (1, 101, b"1"),
        (1, 104, b"4"),
    ]


def test_a_malformed_batch_is_named():
    batch = fetched(build_batch([Record(b"k", b"v")]), record_count=2, base_offset=7)
    with pytest.raises(ClientError, match="cannot read t-0 at offset 7"):
        converted([batch])
