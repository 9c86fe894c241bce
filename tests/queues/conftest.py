import logging

import pytest

from tests.queues.queue_broker import QueueBroker


@pytest.fixture
def settings():
    return {}


@pytest.fixture
def broker(tmp_path, settings):
    with QueueBroker(tmp_path, settings) as broker:
        yield broker


@pytest.fixture(autouse=True)
def no_bug_is_logged(caplog):
    yield
    assert not [each for each in caplog.get_records("call") if each.levelno >= logging.ERROR]
