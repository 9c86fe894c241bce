"""The scanner, compiled and interpreted, against the plain decoder."""

import random

import pytest

from kbroker.protocol import varint
from kbroker.protocol.batch import HEADER_BYTES, LOG_APPEND_TIME, BatchHeader, read_header
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.records import Record, build_batch
from tests.protocol import reference_decoder
from tests.protocol.samples import mutated
from tests.support.compiled import both_forms

module = both_forms("kbroker.protocol.record_scanner")

LONG_MIN, LONG_MAX = -(2**63), 2**63 - 1
# mypyc signals an error in a 64-bit result with -113, and boxes integers from 2**62 on.
EDGES = [0, 1, -1, 63, 64, -113, 2**31, -(2**31), 2**61, -(2**61), 2**62, LONG_MAX, LONG_MIN]
OFFSET_CAP = 2**39  # The scanner caps an offset delta there, far outside any batch.


def scanner_for(module, header, body):
    is_append_time = bool(header.attributes & LOG_APPEND_TIME)
    timestamp = header.max_timestamp if is_append_time else header.base_timestamp
    return module.RecordScanner(body, header.record_count, timestamp, is_append_time)


def scan(module, header, body):
    scanner, records = scanner_for(module, header, body), []
    try:
        while not scanner.is_done:
            if scanner.next_record():
                headers, _ = module.read_headers(body, scanner.headers_start, scanner.header_count)
                fields = scanner.timestamp, headers, scanner.offset_delta
                records.append(Record(scanner.key(), scanner.value(), *fields))
    except ApiError as refusal:
        assert refusal.code == Error.INVALID_RECORD
    return records, scanner


def check(module, header, body):
    """Returns whether the batch is sound."""
    expected, is_sound = reference_decoder.decode(header, body)
    records, scanner = scan(module, header, body)
    assert scanner.is_done == is_sound
    assert records == [
        each._replace(offset=max(-OFFSET_CAP - 1, min(each.offset, OFFSET_CAP)))
        for each in expected
    ]
    if is_sound:
        assert scanner.max_timestamp == max([-1, *(each.timestamp for each in expected)])
        offsets = [-1, *(each.offset for each in records)]
        assert scanner.has_ordered_offsets == (offsets == sorted(set(offsets)))
    return is_sound


def some_bytes(rng):
    return rng.choice([None, b"", rng.randbytes(rng.choice([1, 5, 63, 64, 200, 9000]))])


def some_batch(rng):
    records = [
        Record(
            some_bytes(rng),
            some_bytes(rng),
            rng.choice([*EDGES, rng.randrange(2**41), 1000, 1001]),
            [(some_bytes(rng) or b"", some_bytes(rng)) for _ in range(rng.choice([0, 0, 1, 3]))],
        )
        for _ in range(rng.randint(1, 4))
    ]
    batch = build_batch(records, attributes=rng.choice([0, 0, LOG_APPEND_TIME]))
    return read_header(batch), bytes(batch[HEADER_BYTES:])


def padded(raw, width):
    """The unsigned varint of `raw`, in at least `width` bytes."""
    data = varint.unsigned(raw)
    if len(data) >= width:
        return data
    return data[:-1] + bytes([data[-1] | 0x80]) + b"\x80" * (width - len(data) - 1) + b"\0"


def record_of(timestamp=b"\0", offset=b"\0", key=b"\1", value=b"\1", headers=b"\0"):
    fields = b"\0" + timestamp + offset + key + value + headers
    return varint.signed(len(fields)) + fields


def test_generated_batches_are_read_as_the_decoder_reads_them(module):
    rng = random.Random(1)
    assert all(check(module, *some_batch(rng)) for _ in range(500))


def test_damaged_batches_fail_where_the_decoder_fails(module):
    rng, outcomes = random.Random(2), []
    small = [Record(b"k", None, 5, [(b"h", b"v"), (b"", None)]), Record(None, b"value", 2**40)]
    header, body = read_header(batch := build_batch(small)), bytes(batch[HEADER_BYTES:])
    for _ in range(6000):
        counted = header._replace(record_count=rng.choice([2, 2, 2, 1, 3, 0, -1, 2**31 - 1]))
        outcomes.append(check(module, counted, bytes(mutated(body, rng))))
    assert 100 < sum(outcomes) < 5000


@pytest.mark.parametrize("field", ["timestamp", "offset", "key", "value", "headers"])
def test_numbers_of_every_width_and_past_64_bits(module, field):
    raws = {max(0, 2**bits + step) for bits in range(71) for step in (-2, -1, 0, 1)} | {225}
    outcomes = [
        check(
            module,
            BatchHeader(record_count=1, base_timestamp=base),
            record_of(**{field: padded(raw, width)}),
        )
        for raw in raws
        for width in (1, 5, 6, 10, 11)
        for base in (EDGES if field == "timestamp" else [0])
    ]
    assert any(outcomes) and not all(outcomes)


@pytest.mark.parametrize(
    ("fields", "is_oversized"),
    [
        ({"key": padded(1, 5)}, False),
        ({"key": padded(1, 6)}, True),
        ({"value": padded(2**32 - 1, 1)}, False),
        ({"value": padded(2**32 + 1, 1)}, True),
        ({"timestamp": padded(2**64 - 1, 1)}, False),
        ({"timestamp": padded(2**64, 1)}, True),
    ],
)
def test_a_number_that_java_cannot_read_is_noted(module, fields, is_oversized):
    _, scanner = scan(module, BatchHeader(record_count=1), record_of(**fields))
    assert (scanner.is_done, scanner.has_oversized_varint) == (True, is_oversized)


@pytest.mark.parametrize("size", [0, 56, 57, 58, 8183, 8184, 8185, 70_000, 2**20])
def test_lengths_are_walked_whatever_their_width(module, size):
    body = bytes(build_batch([Record(value=bytes(size))] * 2)[HEADER_BYTES:])
    (scanner := module.RecordScanner(body, 2, 0, False)).check_lengths()
    assert scanner.is_done
    for data, count in [(body, 1), (body, 3), (body, 2**31 - 1), (body[:-1], 2)]:
        with pytest.raises(ApiError):
            module.RecordScanner(data, count, 0, False).check_lengths()


def test_a_step_ends_among_records_and_among_one_records_headers(module):
    count = 3 * module.STEP_WORK + 5
    for records in [Record()] * count, [Record(headers=[(b"", None)] * count)]:
        batch, steps = build_batch(records), 0
        scanner = scanner_for(module, read_header(batch), bytes(batch[HEADER_BYTES:]))
        while not scanner.is_done:
            scanner.finish_step()
            steps += 1
        assert (steps, scanner.scanned) == (4, len(records))
        assert check(module, read_header(batch), bytes(batch[HEADER_BYTES:]))


def test_watched_headers_are_those_of_the_current_record(module):
    first = [(b"tag", b"a"), (b"tags", b"b"), (b"tag", b"c"), (b"at", None)]
    batch = build_batch([Record(headers=first), Record()])
    for values, found in (None, {b"tag": b"c", b"at": None}), (frozenset([b"a"]), {b"tag": b"a"}):
        scanner = scanner_for(module, read_header(batch), bytes(batch[HEADER_BYTES:]))
        scanner.watch(watch := module.HeaderWatch((b"tag", b"at"), values))
        assert scanner.next_record() and watch.found == found
        assert scanner.next_record() and watch.found == {}
