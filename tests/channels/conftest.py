import logging

import pytest

from tests.support.channels import Channels
from tests.support.clock import FakeClock
from tests.support.http import WITH_HTTP
from tests.support.node import RunningNode


class ChannelNode(RunningNode):
    @property
    def api(self):
        return Channels(self.web.url)


@pytest.fixture
def node(tmp_path, request):
    settings = WITH_HTTP | {"offsets.topic.num.partitions": 1} | getattr(request, "param", {})
    with ChannelNode(tmp_path, settings, clock=FakeClock()) as node:
        yield node


@pytest.fixture
def api(node):
    return node.api


@pytest.fixture(autouse=True)
def no_bug_is_logged(caplog):
    yield
    assert not [each for each in caplog.get_records("call") if each.levelno >= logging.ERROR]
