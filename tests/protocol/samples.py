"""Seeded values for any message, made from its declaration."""

import random
import struct

from kbroker.protocol.apis import Api
from kbroker.protocol.schema import fields_of

MESSAGES = [(api, cls) for api in Api for cls in (api.request_type, api.response_type)]
# A compact length takes a second byte from 127 on.
_SIZES = (0, 1, 2, 5, 126, 127, 128)


def sample(cls, version, rng: random.Random, sizes=_SIZES):
    """Fields that the version lacks keep their defaults, as they do when it is read."""

    def value_of(wire_type):
        match wire_type.kind:
            case "fixed" if wire_type.format == "d":
                return rng.uniform(-1e9, 1e9)
            case "fixed":
                size = struct.calcsize(f">{wire_type.format}")
                raw = rng.choice([bytes(size), b"\xff" * size, rng.randbytes(size)])
                return struct.unpack(f">{wire_type.format}", raw)[0]
            case "string":
                return "".join(rng.choices(rng.choice(["ab", "a\0é€🙂"]), k=rng.choice(sizes)))
            case "bytes" | "records":
                return rng.randbytes(rng.choice(sizes))
            case "array":
                return [value_of(wire_type.item) for _ in range(rng.randrange(3))]
        return sample(wire_type.cls, version, rng, sizes)

    values = {}
    for field in fields_of(cls):
        if version in field.versions and (field.tag is None or rng.random() < 0.5):
            is_null = version in field.nullable and rng.random() < 0.25
            values[field.name] = None if is_null else value_of(field.type)
    return cls(**values)


def mutated(data, rng: random.Random):
    damaged = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(damaged) + 1)
        patch = rng.choice(
            [b"", b"\0", b"\x7f", b"\x80", b"\xff" * 4, b"\xff" * 9, rng.randbytes(1)]
        )
        damaged[at : at + rng.choice([0, 1, len(patch)])] = patch
    return bytes(damaged)


KAFKAS_MESSAGES = [(api, cls) for api, cls in MESSAGES if not api.is_own]
