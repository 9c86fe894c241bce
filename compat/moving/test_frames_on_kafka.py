"""`to_arrow` and `export` work against real Kafka too."""

import pytest

from tests.frames.any_broker import *  # noqa: F403


@pytest.fixture
def address(real_kafka):
    return real_kafka.bootstrap_servers
