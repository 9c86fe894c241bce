"""Partitioners: the two hashes by which stock clients choose a key's partition."""

import struct
import zlib
from collections.abc import Callable

_MASK = 0xFFFFFFFF
_SEED, _FACTOR = 0x9747B28C, 0x5BD1E995


def murmur2(key: bytes) -> int:
    """The hash of the Java client, kafka-python and aiokafka."""
    code, whole = _SEED ^ len(key), len(key) & ~3
    for (word,) in struct.iter_unpack("<I", key[:whole]):
        word = word * _FACTOR & _MASK
        code = (code * _FACTOR ^ (word ^ word >> 24) * _FACTOR) & _MASK
    if whole < len(key):
        code = (code ^ int.from_bytes(key[whole:], "little")) * _FACTOR & _MASK
    code = (code ^ code >> 13) * _FACTOR & _MASK
    return (code ^ code >> 15) & 0x7FFFFFFF


# crc32 is librdkafka's, and so confluent-kafka's and kcat's.
PARTITIONERS: dict[str, Callable[[bytes], int]] = {"murmur2": murmur2, "crc32": zlib.crc32}
