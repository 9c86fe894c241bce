import logging

import pytest

from tests.support.http import WITH_HTTP, Http
from tests.support.node import RunningNode


@pytest.fixture
def node(tmp_path):
    with RunningNode(tmp_path / "data", WITH_HTTP | {"offsets.topic.num.partitions": 1}) as node:
        yield node


@pytest.fixture
def api(node):
    return Http(node.web.url)


@pytest.fixture(autouse=True)
def no_bug_is_logged(caplog):
    yield
    assert not [each for each in caplog.get_records("call") if each.levelno >= logging.ERROR]
