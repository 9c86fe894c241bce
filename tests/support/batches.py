"""Batches that are small on the wire and heavy to open, or whose headers are wrong."""

from kbroker.protocol import varint
from kbroker.protocol.batch import HEADER_BYTES, BatchHeader, read_header, seal
from kbroker.protocol.compression import Codec, compress
from kbroker.protocol.records import EncodedHeaders, Record, build_batch


def with_header(batch, **fields):
    return seal(read_header(batch)._replace(**fields), batch[HEADER_BYTES:])


def empty_headers(count, *first):
    """`count` headers with an empty name and no value, behind the given ones."""
    sized = b"".join(varint.signed(len(part)) + part for header in first for part in header)
    return EncodedHeaders(sized + b"\0\1" * count, len(first) + count)


def one_record_of_headers(count, timestamp, *first):
    record = Record(b"k", b"v", timestamp, empty_headers(count, *first))
    return build_batch([record], attributes=Codec.GZIP)


def tiny_records(count, timestamp, codec=Codec.ZSTD):
    """Each has the key `k` and an empty value."""
    fields = (b"\0\0" + varint.signed(delta) + b"\2k\0\0" for delta in range(count))
    body = b"".join(varint.signed(len(each)) + each for each in fields)
    header = BatchHeader(
        attributes=codec,
        last_offset_delta=count - 1,
        base_timestamp=timestamp,
        max_timestamp=timestamp,
        record_count=count,
    )
    return seal(header, compress(codec, body))
