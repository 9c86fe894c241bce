"""The list before a Protobuf payload that names its message: a position at each level of nesting.

It is a count and then the positions, all as zigzag varints. A count of 0 means the first message.
"""

from kbroker.schemas.schema import InvalidRecordError

MAX_INDEXES = 100
_MAX_VARINT_BYTES = 5
MAX_INDEX_BYTES = (1 + MAX_INDEXES) * _MAX_VARINT_BYTES


def read_indexes(payload: bytes) -> tuple[tuple[int, ...], int]:
    """The indexes, and the offset at which the message starts."""
    count, offset = _read_varint(payload, 0)
    if not 0 <= count <= MAX_INDEXES:
        raise InvalidRecordError(f"the record claims to have {count} message indexes")
    indexes = []
    for _ in range(count):
        index, offset = _read_varint(payload, offset)
        indexes.append(index)
    return tuple(indexes) or (0,), offset


def write_indexes(indexes: tuple[int, ...]) -> bytes:
    if indexes == (0,):
        return b"\0"
    written = bytearray()
    for number in (len(indexes), *indexes):
        rest = number << 1
        while rest > 0x7F:
            written.append(rest & 0x7F | 0x80)
            rest >>= 7
        written.append(rest)
    return bytes(written)


def _read_varint(payload: bytes, offset: int) -> tuple[int, int]:
    number = 0
    for position, byte in enumerate(payload[offset : offset + _MAX_VARINT_BYTES]):
        number |= (byte & 0x7F) << 7 * position
        if byte < 0x80:
            return (number >> 1) ^ -(number & 1), offset + position + 1
    raise InvalidRecordError("the record's message indexes are cut off or malformed")
