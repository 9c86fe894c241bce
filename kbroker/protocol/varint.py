"""Variable-length integers: unsigned in messages, zigzag-signed in records."""

from kbroker.protocol.errors import MalformedError

_MAX_BITS = 64
ONE_BYTE = tuple(bytes([value]) for value in range(0x80))


def read_unsigned(buf: bytes | memoryview, pos: int) -> tuple[int, int]:
    """Returns the value and the position after it."""
    value = 0
    for shift in range(0, _MAX_BITS, 7):
        byte = buf[pos]
        pos += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, pos
    raise MalformedError("a varint is longer than 10 bytes")


def unsigned(value: int) -> bytes:
    if value < 0x80:
        return ONE_BYTE[value]
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)
    return bytes(out)


def signed(value: int) -> bytes:
    return unsigned((value << 1) ^ (value >> 63))
