"""Properties that hold for every message at every version."""

import random

import pytest

from kbroker.protocol.codec import decode, encode
from kbroker.protocol.errors import MalformedError
from kbroker.protocol.reader import paced_reader_for
from kbroker.protocol.writer import paced_writer_for
from kbroker.system.steps import unpaced
from tests.protocol.samples import MESSAGES, mutated, sample

pytestmark = pytest.mark.parametrize(
    ("api", "cls"), MESSAGES, ids=[cls.__name__ for _, cls in MESSAGES]
)


def encoded_samples(api, cls, count, **options):
    for version in api.versions:
        rng, flexible = random.Random(f"{cls.__name__} {version}"), api.is_flexible(version)
        for _ in range(count):
            message = sample(cls, version, rng, **options)
            yield message, encode(message, version, flexible=flexible), version, flexible


def test_what_is_written_is_read_back(api, cls):
    for message, data, version, flexible in encoded_samples(api, cls, 20):
        assert decode(cls, data, version, flexible=flexible) == message, version
        assert decode(cls, data + b"\1\0\0", version, flexible=flexible) == message, version


def test_paced_and_plain_codecs_agree(api, cls):
    for message, data, version, flexible in encoded_samples(api, cls, 3):
        pieces, read = [], paced_reader_for(cls, version, flexible)
        unpaced(paced_writer_for(cls, version, flexible)(message, pieces))
        assert b"".join(pieces) == data, version
        assert unpaced(read(memoryview(data), 0))[0] == message, version
        if data:
            with pytest.raises(MalformedError):
                unpaced(read(memoryview(data)[:-1], 0))


def test_every_truncation_is_malformed(api, cls):
    for _, data, version, flexible in encoded_samples(api, cls, 3, sizes=(0, 3)):
        for size in range(len(data)):
            with pytest.raises(MalformedError):
                decode(cls, data[:size], version, flexible=flexible)


def test_damaged_bytes_are_malformed_or_a_message_that_can_be_written(api, cls):
    rng = random.Random(1)
    for _, data, version, flexible in encoded_samples(api, cls, 4, sizes=(0, 3)):
        for _ in range(30):
            try:
                message = decode(cls, mutated(data, rng), version, flexible=flexible)
            except MalformedError:
                continue
            written = encode(message, version, flexible=flexible)
            assert decode(cls, written, version, flexible=flexible) == message
