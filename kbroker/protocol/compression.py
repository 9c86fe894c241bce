"""Kafka's five codecs. All but `none` and gzip need the `codecs` extra."""

import io
import struct
import sys
import zlib
from collections.abc import Generator, Iterator
from contextlib import suppress
from enum import IntEnum
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from itertools import count, islice
from typing import Any

from kbroker.protocol.errors import ApiError, Error

MAX_DECOMPRESSED_BYTES = 128 * 1024 * 1024
LZ4_DEFAULT_LEVEL = 9  # As in Kafka, it means the fast compressor, and not a level of the slow one.
INSTALL_HINT = "install kbroker's 'codecs' extra, or run: pip install cramjam"

_LZ4_FAST = 1
_LZ4_CHUNK_BYTES = 32 * 1024  # Its stream may hold the GIL for each.
_LZ4_MAGIC = b"\x04\x22\x4d\x18"
_LZ4_INDEPENDENT, _LZ4_BLOCK_CHECKSUMS, _LZ4_HAS_SIZE, _LZ4_HAS_CHECKSUM = 0x20, 0x10, 0x08, 0x04
_GZIP_WINDOW = 31
# zlib copies whatever input follows a member, so many small members must not each see it all.
_GZIP_CHUNK_BYTES = 8 * 1024
_GZIP_OUTPUT_BYTES = 256 * 1024  # Each piece is copied with the GIL held.
_GUESS_RATIO = 64  # Too low a guess costs a second decompression; too high a one, only zeros.
# Java and kafka-python frame snappy blocks as xerial does; librdkafka sends one bare block.
_XERIAL_MAGIC = b"\x82SNAPPY\x00"
_XERIAL_HEADER = _XERIAL_MAGIC + struct.pack(">ii", 1, 1)
_XERIAL_BLOCK_BYTES = 32 * 1024
_BLOCK_SIZE = struct.Struct(">I")


class Codec(IntEnum):
    NONE = 0
    GZIP = 1
    SNAPPY = 2
    LZ4 = 3
    ZSTD = 4


class TooLargeError(ApiError):
    def __init__(self, limit_bytes: int) -> None:
        message = f"The batch decompresses to more than {limit_bytes} bytes."
        super().__init__(Error.INVALID_RECORD, message)


def has_all_codecs() -> bool:
    return find_spec("cramjam") is not None


def compress(codec: int, data: bytes | memoryview, level: int | None = None) -> bytes | memoryview:
    if codec == Codec.NONE:
        return data
    if codec == Codec.GZIP:
        return zlib.compress(data, -1 if level is None else level, wbits=_GZIP_WINDOW)
    cramjam = _cramjam(codec)
    if codec == Codec.SNAPPY:
        parts = [_XERIAL_HEADER]
        for start in range(0, len(data), _XERIAL_BLOCK_BYTES):
            block = cramjam.snappy.compress_raw(data[start : start + _XERIAL_BLOCK_BYTES])
            parts += [_BLOCK_SIZE.pack(len(block)), bytes(block)]
        return b"".join(parts)
    if codec == Codec.LZ4:
        level = _LZ4_FAST if level in (None, LZ4_DEFAULT_LEVEL) else level
        # Java reads only frames whose blocks are independent.
        stream = cramjam.lz4.Compressor(level=level, content_checksum=False, block_linked=False)
        for start in range(0, len(data), _LZ4_CHUNK_BYTES):
            stream.compress(bytes(data[start : start + _LZ4_CHUNK_BYTES]))
        return bytes(stream.finish())
    return bytes(cramjam.zstd.compress(data, level=level))


def decompress(
    codec: int, data: bytes | memoryview, limit_bytes: int = MAX_DECOMPRESSED_BYTES
) -> bytes:
    """Never holds much more than `limit_bytes`, whatever size the data declares.

    The codecs write straight into the result, without the GIL: `BytesIO` hands over its buffer
    as `bytes` with no copy.
    """
    if codec == Codec.NONE:
        return bytes(data)
    if codec == Codec.GZIP:
        return _gunzip(data, limit_bytes)
    if codec > Codec.ZSTD:
        raise ApiError(Error.INVALID_RECORD, f"Unknown compression codec {codec}.")
    cramjam = _cramjam(codec)
    try:
        if codec == Codec.SNAPPY:
            return _unsnappy(cramjam.snappy, memoryview(data), limit_bytes)
        return _unframe(cramjam.lz4 if codec == Codec.LZ4 else cramjam.zstd, data, limit_bytes)
    except (cramjam.DecompressionError, struct.error) as error:
        raise _undecodable(error) from None


def has_more_snappy_blocks(data: memoryview, count: int) -> bool:
    try:
        return next(islice(_snappy_blocks(data), count, None), None) is not None
    except struct.error:
        return False  # `decompress` refuses it at the same place.


def check_lz4_frame(data: memoryview) -> Generator[None, None, None]:
    """Java reads one frame of independent blocks, where `decompress` takes more. Call it on data
    that has decompressed. It yields wherever it may pause."""
    flags = data[4] if data[:4] == _LZ4_MAGIC else 0
    if not flags & _LZ4_INDEPENDENT:
        raise _undecodable("its lz4 blocks must be independent")
    pos = 7 + 8 * bool(flags & _LZ4_HAS_SIZE)
    for number in count(1):
        size = int.from_bytes(data[pos : pos + 4], "little") & 0x7FFFFFFF
        pos += 4
        if not size:
            break
        pos += size + 4 * bool(flags & _LZ4_BLOCK_CHECKSUMS)
        if not number % 256:
            yield
    if pos + 4 * bool(flags & _LZ4_HAS_CHECKSUM) != len(data):
        raise _undecodable("it must be exactly one lz4 frame")


def _cramjam(codec: int) -> Any:
    with suppress(ImportError):
        if "cramjam" in sys.modules or _were_codecs_found():
            return import_module("cramjam")
    message = f"The broker cannot open {Codec(codec).name.lower()} batches: {INSTALL_HINT}"
    raise ApiError(Error.UNSUPPORTED_COMPRESSION_TYPE, message)


_were_codecs_found = cache(has_all_codecs)  # A failed import for each batch would cost 100 µs.


def _gunzip(data: bytes | memoryview, limit_bytes: int) -> bytes:
    out, pos, is_full = io.BytesIO(), 0, False
    stream = zlib.decompressobj(_GZIP_WINDOW)
    while pos < len(data) or (is_full and not stream.eof):
        if stream.eof:
            stream = zlib.decompressobj(_GZIP_WINDOW)
        chunk = data[pos : pos + _GZIP_CHUNK_BYTES]
        max_bytes = min(limit_bytes + 1 - out.tell(), _GZIP_OUTPUT_BYTES)
        try:
            is_full = out.write(stream.decompress(chunk, max_bytes)) == max_bytes
        except zlib.error as error:
            raise _undecodable(error) from None
        if out.tell() > limit_bytes:
            raise TooLargeError(limit_bytes)
        pos += len(chunk) - len(stream.unused_data if stream.eof else stream.unconsumed_tail)
    if not stream.eof:
        raise _undecodable("the gzip stream is cut short")
    return out.getvalue()


def _unsnappy(snappy: Any, data: memoryview, limit_bytes: int) -> bytes:
    size = sum(snappy.decompress_raw_len(block) for block in _snappy_blocks(data))
    if size > limit_bytes:
        raise TooLargeError(limit_bytes)
    out, pos = io.BytesIO(bytes(size)), 0
    with out.getbuffer() as buffer:
        for block in _snappy_blocks(data):
            pos += snappy.decompress_raw_into(block, buffer[pos:])
    return out.getvalue()


def _snappy_blocks(data: memoryview) -> Iterator[memoryview]:
    if data[: len(_XERIAL_MAGIC)] != _XERIAL_MAGIC:
        yield data
        return
    pos = len(_XERIAL_HEADER)
    while pos < len(data):
        (size,) = _BLOCK_SIZE.unpack_from(data, pos)
        pos += _BLOCK_SIZE.size + size
        yield data[pos - size : pos]


def _unframe(module: Any, data: bytes | memoryview, limit_bytes: int) -> bytes:
    """These frames need not declare a size, so the output buffer grows until they fit."""
    size = min(limit_bytes, _GUESS_RATIO * len(data) + 1024)
    while (body := _unframe_into(module, data, size)) is None:
        if size == limit_bytes:
            raise TooLargeError(limit_bytes)
        size = min(limit_bytes, size * 8)
    return body


def _unframe_into(module: Any, data: bytes | memoryview, size: int) -> bytes | None:
    out = io.BytesIO(bytes(size))
    try:
        with out.getbuffer() as buffer:
            used = module.decompress_into(data, buffer)
    except _cramjam(Codec.LZ4).DecompressionError as error:
        if "write whole buffer" not in str(error):
            raise
        return None
    out.truncate(used)
    return out.getvalue()


def _undecodable(cause: object) -> ApiError:
    return ApiError(Error.INVALID_RECORD, f"The batch does not decompress: {cause}.")
