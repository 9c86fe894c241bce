"""The records inside a batch, as objects. The broker's writes and reads never make them."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import NamedTuple

from kbroker.protocol import varint
from kbroker.protocol.batch import HEADER_BYTES, LOG_APPEND_TIME, BatchHeader, read_header, seal
from kbroker.protocol.compression import MAX_DECOMPRESSED_BYTES, compress, decompress
from kbroker.protocol.record_scanner import RecordScanner, read_headers, wrapped

TAG_HEADER = b"tag"
_MAX_RECORD_OVERHEAD_BYTES, _MAX_HEADER_OVERHEAD_BYTES = 36, 10
_HEADERS_AT_ONCE = 256

Header = tuple[bytes, bytes | None]


class EncodedHeaders:
    """The headers of a record that has very many. As objects they could be 40 times as large."""

    def __init__(self, data: bytes, count: int) -> None:
        self.data = data
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Header]:
        position = 0
        for first in range(0, self._count, _HEADERS_AT_ONCE):
            count = min(_HEADERS_AT_ONCE, self._count - first)
            headers, position = read_headers(self.data, position, count)
            yield from headers


class Record(NamedTuple):
    key: bytes | None = None
    value: bytes | None = None
    timestamp: int = -1
    headers: Sequence[Header] | EncodedHeaders = ()
    offset: int = 0


def build_batch(
    records: Sequence[Record],
    *,
    attributes: int = 0,
    producer_id: int = -1,
    producer_epoch: int = -1,
    base_sequence: int = -1,
) -> memoryview:
    """A writable batch as a producer sends it. The low bits of `attributes` are its codec."""
    header = BatchHeader(
        attributes=attributes,
        last_offset_delta=len(records) - 1,
        base_timestamp=records[0].timestamp,
        max_timestamp=max(record.timestamp for record in records),
        producer_id=producer_id,
        producer_epoch=producer_epoch,
        base_sequence=base_sequence,
        record_count=len(records),
    )
    body = b"".join(
        encode_record(record, delta, header.base_timestamp) for delta, record in enumerate(records)
    )
    return seal(header, compress(header.codec, body))


def encode_record(record: Record, offset_delta: int, base_timestamp: int) -> bytes:
    parts = [
        b"\0",
        varint.signed(wrapped(record.timestamp - base_timestamp)),
        varint.signed(offset_delta),
        _sized(record.key),
        _sized(record.value),
        varint.signed(len(record.headers)),
    ]
    if isinstance(record.headers, EncodedHeaders):
        parts.append(record.headers.data)
    else:
        for name, value in record.headers:
            parts += [_sized(name), _sized(value)]
    return _sized(b"".join(parts))


def encode_headers(headers: Iterable[Header | None]) -> Generator[None, None, EncodedHeaders]:
    """Yields wherever it may pause. A None stands for a header that is left out."""
    data, count = bytearray(), 0
    for number, header in enumerate(headers, start=1):
        if header:
            data += _sized(header[0]) + _sized(header[1])
            count += 1
        if not number % _HEADERS_AT_ONCE:
            yield
    return EncodedHeaders(bytes(data), count)


def max_size_of(record: Record) -> int:
    """An upper bound of the record's size in a batch, with every varint at full length."""
    size = _MAX_RECORD_OVERHEAD_BYTES + len(record.key or b"") + len(record.value or b"")
    if isinstance(record.headers, EncodedHeaders):
        return size + len(record.headers.data)
    for name, value in record.headers:
        size += _MAX_HEADER_OVERHEAD_BYTES + len(name) + len(value or b"")
    return size


def read_records(
    batch: bytes | memoryview, limit_bytes: int = MAX_DECOMPRESSED_BYTES
) -> Iterator[Record]:
    """Decodes and checks each record. Raises `ApiError` at the first that is malformed."""
    header = read_header(batch)
    body = decompress(header.codec, batch[HEADER_BYTES : header.size], limit_bytes)
    yield from decode_records(header, body)


def decode_records(header: BatchHeader, body: bytes) -> Iterator[Record]:
    scanner = scanner_of(header, body)
    while not scanner.is_done:
        while scanner.next_record():
            yield current_record(scanner, header)


def scanner_of(header: BatchHeader, body: bytes) -> RecordScanner:
    """`body` is the batch's records, decompressed."""
    if header.attributes & LOG_APPEND_TIME:
        return RecordScanner(body, header.record_count, header.max_timestamp, True)
    return RecordScanner(body, header.record_count, header.base_timestamp, False)


def current_record(scanner: RecordScanner, header: BatchHeader) -> Record:
    body, start, count = scanner.body, scanner.headers_start, scanner.header_count
    headers = (
        read_headers(body, start, count)[0]
        if count <= _HEADERS_AT_ONCE
        else EncodedHeaders(body[start : scanner.end], count)
    )
    offset = header.base_offset + scanner.offset_delta
    return Record(scanner.key(), scanner.value(), scanner.timestamp, headers, offset)


def _sized(data: bytes | None) -> bytes:
    return b"\1" if data is None else varint.signed(len(data)) + data
