import random

import pytest

from kbroker.protocol.batch import (
    HEADER_BYTES,
    LOG_APPEND_TIME,
    checksum,
    read_header,
    seal,
    split_batches,
    stamp,
)
from kbroker.protocol.compression import Codec
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.records import EncodedHeaders, Record, build_batch, read_records
from tests.protocol.samples import mutated

RECORDS = [
    Record(b"k", b"v", 1000, [(b"h", b"x"), (b"h", None)], 0),
    Record(None, b"", 5, [], 1),
    Record(b"", None, 2**62, [], 2),
]


def test_bytes_of_a_batch():
    batch = build_batch([Record(b"k", None, 258, [(b"h", b"x")])], producer_id=7)
    assert batch[:17].hex() == "0000000000000000" + "0000003d" + "ffffffff" + "02"
    assert batch[21:] == bytes.fromhex(
        "0000 00000000 0000000000000102 0000000000000102 0000000000000007 ffff ffffffff 00000001"
        "16 00 00 00 026b 01 02 0268 0278"
    )


def test_checksum_is_crc32c_from_the_attributes_on():
    assert checksum(b"\xaa" * 21 + b"123456789") == 0xE3069283


@pytest.mark.parametrize("codec", Codec)
def test_records_are_read_back(codec):
    assert list(read_records(build_batch(RECORDS, attributes=codec))) == RECORDS


def test_stamping_moves_the_offsets_and_keeps_the_checksum():
    batch = build_batch(RECORDS)
    stamp(batch, 40, 3)
    assert [record.offset for record in read_records(batch)] == [40, 41, 42]
    assert (read_header(batch).leader_epoch, read_header(batch).crc) == (3, checksum(batch))


def test_append_time_replaces_every_timestamp():
    batch = build_batch(RECORDS, attributes=LOG_APPEND_TIME)
    assert {record.timestamp for record in read_records(batch)} == {2**62}


def test_partial_batch_at_the_end_is_left_out():
    batch = bytes(build_batch(RECORDS))
    for size in range(len(batch)):
        assert [each for _, each in split_batches(batch * 2 + batch[:size])] == [batch, batch]


def test_very_many_headers_stay_encoded_and_are_written_back_whole():
    headers = [(b"%d" % n, None if n % 3 else b"v") for n in range(1000)]
    batch = build_batch([Record(b"k", b"v", 1, headers)])
    (record,) = read_records(batch)
    assert isinstance(record.headers, EncodedHeaders) and list(record.headers) == headers
    assert build_batch([record]) == batch


@pytest.mark.parametrize("codec", Codec)
def test_damaged_records_are_refused_or_read_whole(codec):
    rng, batch = random.Random(codec), build_batch(RECORDS, attributes=codec)
    for _ in range(500):
        damaged = seal(read_header(batch), mutated(batch[HEADER_BYTES:], rng))
        try:
            records = list(read_records(damaged, limit_bytes=1 << 20))
        except ApiError as refusal:
            assert refusal.code == Error.INVALID_RECORD
        else:
            assert len(records) == len(RECORDS)
