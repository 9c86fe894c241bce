"""Batches of very many records, built without an object for each."""

import time
import zlib
from functools import cache

from kbroker.protocol import varint
from kbroker.protocol.batch import NO_TIMESTAMP, BatchHeader, seal
from kbroker.protocol.compression import Codec, compress

NOW_MS = time.time_ns() // 1_000_000
# With keys of one byte and no values, so many fill a batch of just under 1,000,000 bytes.
TINY_RECORDS_PER_MB = 100_800
_NULL = varint.signed(-1)
_GZIP_WINDOW = 31
_ZEROS_PER_MEMBER = 1_000_000


def record(offset_delta, key, value=b"", timestamp_delta=0):
    deltas = varint.signed(timestamp_delta) + varint.signed(offset_delta)
    return _sized(b"\0%b%b%b\0" % (deltas, _sized(key), _sized(value)))


def batch_of(body, count, timestamp=NOW_MS, max_timestamp=None, codec=Codec.NONE):
    """`body` is compressed already."""
    header = BatchHeader(
        attributes=codec,
        last_offset_delta=count - 1,
        base_timestamp=timestamp,
        max_timestamp=max_timestamp or timestamp,
        record_count=count,
    )
    return bytes(seal(header, body))


@cache
def tiny_records(count):
    return b"".join([record(n, b"k") for n in range(count)])


@cache
def huge_batch(count):
    """Tiny records in zstd. Only the last is later than NOW_MS."""
    body = tiny_records(count - 1) + record(count - 1, b"k", timestamp_delta=1)
    return batch_of(compress(Codec.ZSTD, body), count, NOW_MS, NOW_MS + 1, Codec.ZSTD)


@cache
def empty_headers(count):
    """One record in gzip. Its batch names no greatest timestamp, so a broker has to look."""
    body = _sized(b"\0\0\0" + _NULL + _NULL + varint.signed(count) + b"\0\0" * count)
    return batch_of(compress(Codec.GZIP, body), 1, NOW_MS, NO_TIMESTAMP, Codec.GZIP)


@cache
def bomb(megabytes):
    """One record whose value is zeros. A gzip stream may have many members, so one is repeated."""
    size = megabytes * _ZEROS_PER_MEMBER
    fields = b"\0\0\0" + _NULL + varint.signed(size)
    head, zeros, tail = (
        zlib.compress(part, 9, _GZIP_WINDOW)
        for part in (
            varint.signed(len(fields) + size + 1) + fields,
            bytes(_ZEROS_PER_MEMBER),
            b"\0",
        )
    )
    return batch_of(head + zeros * megabytes + tail, 1, NOW_MS, NO_TIMESTAMP, Codec.GZIP)


def _sized(data):
    return varint.signed(len(data)) + data
