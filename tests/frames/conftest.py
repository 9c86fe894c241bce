from functools import partial

import pytest

import kbroker
from kbroker.frames import topic_reader


@pytest.fixture
def read(kafka_broker):
    """`to_arrow` of the topic `t`."""
    return partial(kbroker.to_arrow, "t", kafka_broker.bootstrap_servers)


@pytest.fixture
def tiny_chunks(monkeypatch):
    """Each batch is fetched and decoded by itself."""
    monkeypatch.setattr(topic_reader, "CHUNK_BYTES", 1)
