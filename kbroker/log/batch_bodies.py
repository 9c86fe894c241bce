"""Decompresses and compresses a batch's records, within bounds on loop time and memory."""

import io
from contextlib import suppress
from functools import partial

from kbroker.protocol.batch import CODEC_MASK, HEADER_BYTES, BatchHeader
from kbroker.protocol.compression import (
    MAX_DECOMPRESSED_BYTES,
    Codec,
    TooLargeError,
    compress,
    decompress,
    has_more_snappy_blocks,
)
from kbroker.protocol.record_scanner import RecordScanner
from kbroker.protocol.records import scanner_of
from kbroker.system.steps import Steps, on_thread
from kbroker.system.threads import ConcurrencyLimit

_KIB, _MIB = 1024, 1024 * 1024
# Up to these sizes, compressed and not, the loop does the work itself, in about a millisecond.
_INLINE_GZIP_BYTES, _INLINE_BYTES = (16 * _KIB, 256 * _KIB), (128 * _KIB, _MIB)
_INLINE_SNAPPY_BLOCKS = 128  # Each takes microseconds, however small it is.
_INLINE_COMPRESSION_BYTES = 8 * _KIB
# A broker holds at most this many larger results at once. Ordinary traffic never needs a large
# decompression, so it does not wait behind one.
_MEDIUM_BYTES = 8 * _MIB
_MEDIUM, _LARGE = (
    ConcurrencyLimit("medium decompressions", 4),
    ConcurrencyLimit("large decompressions", 1),
)


def open_batch(header: BatchHeader, batch: bytes | memoryview) -> Steps[RecordScanner]:
    """Raises `ApiError` if the batch cannot be decompressed."""
    return scanner_of(header, (yield from body_of(header, batch)))


def body_of(header: BatchHeader, batch: bytes | memoryview) -> Steps[bytes]:
    codec, data = header.attributes & CODEC_MASK, memoryview(batch)[HEADER_BYTES:]
    if not codec:
        return data.tobytes() if len(data) <= _MIB else (yield from _copy(data))
    most_in, most_out = _INLINE_GZIP_BYTES if codec == Codec.GZIP else _INLINE_BYTES
    if len(data) <= most_in and not (
        codec == Codec.SNAPPY and has_more_snappy_blocks(data, _INLINE_SNAPPY_BLOCKS)
    ):
        with suppress(TooLargeError):
            return decompress(codec, data, most_out)
    if len(data) <= _MEDIUM_BYTES:
        with suppress(TooLargeError):
            return (yield from on_thread(partial(decompress, codec, data, _MEDIUM_BYTES), _MEDIUM))
    return (yield from on_thread(partial(decompress, codec, data, MAX_DECOMPRESSED_BYTES), _LARGE))


def compressed(
    codec: int, body: bytes | memoryview, level: int | None = None
) -> Steps[bytes | memoryview]:
    # zstd's highest levels take milliseconds just to set up.
    is_quick = len(body) <= _INLINE_COMPRESSION_BYTES and (level or 0) <= 9
    if not codec or is_quick:
        return compress(codec, body, level)
    return (yield from on_thread(partial(compress, codec, body, level)))


def _copy(data: memoryview) -> Steps[bytes]:
    out = io.BytesIO()
    for start in range(0, len(data), _MIB):
        out.write(data[start : start + _MIB])
        yield None
    return out.getvalue()
