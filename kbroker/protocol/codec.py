"""Encodes and decodes whole frames and stored values."""

import struct
from collections.abc import Generator
from typing import Any, TypeVar, cast

from kbroker.protocol import varint
from kbroker.protocol.apis import Api
from kbroker.protocol.errors import MalformedError
from kbroker.protocol.reader import (
    PLAIN_READER_BYTES,
    SHORT_STRING_BYTES,
    paced_reader_for,
    read_long_string,
    reader_for,
)
from kbroker.protocol.writer import PLAIN_WRITER_ITEMS, paced_writer_for, writer_for

T = TypeVar("T")

_INT32 = struct.Struct(">i")
_REQUEST_HEADER = struct.Struct(">hhih")
_MAX_HEADER_TAGS = 100


def encode(message: object, version: int, *, flexible: bool) -> bytes:
    cls: type = type(message)
    parts: list[bytes] = []
    writer_for(cls, version, flexible)(message, parts)
    return b"".join(parts)


def decode(cls: type[T], data: bytes | memoryview, version: int, *, flexible: bool) -> T:
    message: T = reader_for(cast(type, cls), version, flexible)(memoryview(data), 0)
    return message


def read_request_header(frame: memoryview) -> tuple[int, int, int, str, int]:
    """Returns API key, version, correlation id, client id and the position after them."""
    if len(frame) < _REQUEST_HEADER.size:
        raise MalformedError("the request header is cut short")
    key, version, correlation_id, id_size = _REQUEST_HEADER.unpack_from(frame)
    if id_size <= 0:
        return key, version, correlation_id, "", _REQUEST_HEADER.size
    end = _REQUEST_HEADER.size + id_size
    if end > len(frame):
        raise MalformedError("the client id runs past the frame")
    name = frame[_REQUEST_HEADER.size : end]
    is_short = id_size <= SHORT_STRING_BYTES
    client_id = str(name, "utf-8", "replace") if is_short else read_long_string(name)
    return key, version, correlation_id, client_id, end


def skip_header_tags(frame: memoryview, pos: int) -> int:
    try:
        if frame[pos] == 0:
            return pos + 1
        count, pos = varint.read_unsigned(frame, pos)
        if count > _MAX_HEADER_TAGS:
            raise MalformedError(f"the header has more than {_MAX_HEADER_TAGS} tagged fields")
        for _ in range(count):
            _, pos = varint.read_unsigned(frame, pos)
            size, pos = varint.read_unsigned(frame, pos)
            pos += size
    except IndexError:
        raise MalformedError("the header's tagged fields are cut short") from None
    if pos > len(frame):
        raise MalformedError("a tagged field of the header runs past the frame")
    return pos


def encode_request(
    request: object, version: int, correlation_id: int, client_id: str = "kbroker"
) -> bytes:
    """A whole frame, with its size in front."""
    api = Api.of(request)
    body = encode(request, version, flexible=api.is_flexible(version))
    return _request_frame(api, version, correlation_id, client_id, [body])


def encode_request_in_steps(
    request: object, version: int, correlation_id: int, client_id: str
) -> Generator[None, None, bytes]:
    """Like `encode_request`, for a client that shares its loop with a broker."""
    api, parts = Api.of(request), list[bytes]()
    layout = api.request_type, version, api.is_flexible(version)
    if not writer_for(*layout)(request, parts, PLAIN_WRITER_ITEMS):
        parts.clear()
        yield from paced_writer_for(*layout)(request, parts)
    return _request_frame(api, version, correlation_id, client_id, parts)


def _request_frame(
    api: Api, version: int, correlation_id: int, client_id: str, body: list[bytes]
) -> bytes:
    name = client_id.encode()
    header = _REQUEST_HEADER.pack(api.key, version, correlation_id, len(name)) + name
    parts = [header, b"\0" if api.is_flexible(version) else b"", *body]
    return b"".join([_INT32.pack(sum(map(len, parts))), *parts])


def decode_response(api: Api, version: int, payload: bytes | memoryview) -> tuple[int, Any]:
    """Reads a frame without its size. Returns the correlation id and the response."""
    correlation_id, pos = _read_response_header(api, version, frame := memoryview(payload))
    read = reader_for(api.response_type, version, api.is_flexible(version))
    return correlation_id, read(frame, pos)


def decode_response_in_steps(
    api: Api, version: int, payload: bytes
) -> Generator[None, None, tuple[int, Any]]:
    if len(payload) <= PLAIN_READER_BYTES:
        return decode_response(api, version, payload)
    correlation_id, pos = _read_response_header(api, version, frame := memoryview(payload))
    read = paced_reader_for(api.response_type, version, api.is_flexible(version))
    response, _ = yield from read(frame, pos)
    return correlation_id, response


def _read_response_header(api: Api, version: int, frame: memoryview) -> tuple[int, int]:
    if len(frame) < _INT32.size:
        raise MalformedError("the response header is cut short")
    (correlation_id,) = _INT32.unpack_from(frame)
    pos = _INT32.size
    if api.has_response_header_tags(version):
        pos = skip_header_tags(frame, pos)
    return correlation_id, pos
