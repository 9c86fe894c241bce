import pytest

from tests.frames.any_broker import *  # noqa: F403


@pytest.fixture
def address(kafka_broker):
    return kafka_broker.bootstrap_servers
