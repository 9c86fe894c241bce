"""Kafka's classes read what we write and write what we read, in every message and version."""

import random

import pytest

from compat.wire_format.definitions import defined_versions, fields_at
from compat.wire_format.values import generate
from kbroker.protocol.codec import decode, encode
from tests.protocol.samples import KAFKAS_MESSAGES

SAMPLES_PER_VERSION = 20

pytestmark = pytest.mark.parametrize(
    ("api", "cls"), KAFKAS_MESSAGES, ids=[cls.__name__ for _, cls in KAFKAS_MESSAGES]
)


def samples(api, cls):
    for version in defined_versions(api):
        rng = random.Random(f"{cls.__name__} {version}")
        for _ in range(SAMPLES_PER_VERSION):
            yield version, *generate(cls, fields_at(cls.__name__, version), rng)


def test_kafka_reads_what_we_write(api, cls, judge):
    for version, message, as_json in samples(api, cls):
        data = encode(message, version, flexible=api.is_flexible(version))
        answer = judge.ask("read", name=cls.__name__, version=version, data=data, value=as_json)
        assert (answer["found"], answer["unread"]) == (answer["meant"], 0), f"version {version}"


def test_we_read_what_kafka_writes_and_would_write_the_same(api, cls, judge):
    for version, message, as_json in samples(api, cls):
        data, flexible = judge.write(cls.__name__, version, as_json), api.is_flexible(version)
        assert decode(cls, data, version, flexible=flexible) == message, f"version {version}"
        assert encode(message, version, flexible=flexible) == data, f"version {version}"
