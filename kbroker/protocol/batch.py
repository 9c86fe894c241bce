"""The header of a magic-2 record batch: the same bytes on the wire and on disk."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from kbroker.protocol.crc import crc32c

_HEADER = struct.Struct(">qiibIhiqqqhii")
HEADER_BYTES = _HEADER.size
# The base offset and the length, which the length does not count.
LOG_OVERHEAD_BYTES = 12
MAGIC = 2
MAGIC_POSITION = 16
_CRC_POSITION = 17
CRC_COVERS_FROM = 21

CODEC_MASK = 0x07
LOG_APPEND_TIME = 0x08
TRANSACTIONAL = 0x10
CONTROL = 0x20
DELETE_HORIZON = 0x40

NO_TIMESTAMP = -1
NO_PRODUCER_ID = -1

_INT64 = struct.Struct(">q")
_INT32 = struct.Struct(">i")
_UINT32 = struct.Struct(">I")

# Takes a buffer and a position, and then the base offset, the length and the leader epoch.
pack_front = struct.Struct(">qii").pack_into


class BatchHeader(NamedTuple):
    base_offset: int = 0
    length: int = 0
    leader_epoch: int = -1
    magic: int = MAGIC
    crc: int = 0
    attributes: int = 0
    last_offset_delta: int = 0
    base_timestamp: int = NO_TIMESTAMP
    max_timestamp: int = NO_TIMESTAMP
    producer_id: int = NO_PRODUCER_ID
    producer_epoch: int = -1
    base_sequence: int = -1
    record_count: int = 0

    @property
    def size(self) -> int:
        return self.length + LOG_OVERHEAD_BYTES

    @property
    def last_offset(self) -> int:
        return self.base_offset + self.last_offset_delta

    @property
    def codec(self) -> int:
        return self.attributes & CODEC_MASK


def read_header(buf: bytes | memoryview, pos: int = 0) -> BatchHeader:
    # Going round the generated constructor halves the cost of a call made for every batch.
    return tuple.__new__(BatchHeader, _HEADER.unpack_from(buf, pos))


def checksum(batch: bytes | memoryview) -> int:
    # Mode 0 keeps the GIL: taking it back from a busy thread costs more than the checksum.
    return crc32c(batch[CRC_COVERS_FROM:], 0, 0)


def stamp(batch: memoryview, base_offset: int, leader_epoch: int) -> None:
    """Sets the two fields that the broker assigns. Both lie outside the CRC."""
    _INT64.pack_into(batch, 0, base_offset)
    _INT32.pack_into(batch, LOG_OVERHEAD_BYTES, leader_epoch)


def seal(header: BatchHeader, body: bytes | memoryview) -> memoryview:
    """A writable batch from a header and its records, with the length and the CRC filled in."""
    length = HEADER_BYTES - LOG_OVERHEAD_BYTES + len(body)
    batch = bytearray(_HEADER.pack(header.base_offset, length, *header[2:]))
    batch += body
    view = memoryview(batch)
    _UINT32.pack_into(view, _CRC_POSITION, checksum(view))
    return view


def plain_batch(body: bytes | bytearray, record_count: int, timestamp: int) -> memoryview:
    """Like `seal`, for records that share one timestamp and have no producer id."""
    length, last = HEADER_BYTES - LOG_OVERHEAD_BYTES + len(body), record_count - 1
    header = _HEADER.pack(
        0, length, -1, MAGIC, 0, 0, last, timestamp, timestamp, -1, -1, -1, record_count
    )
    view = memoryview(bytearray(header + body))
    _UINT32.pack_into(view, _CRC_POSITION, crc32c(view[CRC_COVERS_FROM:], 0, 0))
    return view


def split_batches(data: bytes | memoryview) -> Iterator[tuple[BatchHeader, memoryview]]:
    """Each whole batch in `data`. A partial one at the end, as a fetch may have, is left out."""
    view = memoryview(data)
    pos = 0
    while pos + HEADER_BYTES <= len(view):
        header = read_header(view, pos)
        if header.size < HEADER_BYTES or pos + header.size > len(view):
            return
        yield header, view[pos : pos + header.size]
        pos += header.size
