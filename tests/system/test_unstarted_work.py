"""A task that is cancelled before it begins leaves no coroutine unawaited."""

import gc
import warnings
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from kbroker.system.scheduler import Scheduler
from tests.support import requests
from tests.support.node import RunningNode
from tests.support.transactional import SETTINGS, Transactor


@contextmanager
def cancelling_before_it_begins(monkeypatch, module):
    """Each task whose work is from that module is cancelled, as by a failure in the same turn."""
    cancelled, start = [], Scheduler.start

    def start_and_cancel(scheduler, work):
        task = start(scheduler, work)
        if work.cr_code.co_filename.endswith(module):
            cancelled.append(task.cancel())
        return task

    monkeypatch.setattr(Scheduler, "start", start_and_cancel)
    gc.collect()
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", ".*never awaited")
        yield
        gc.collect()
    assert cancelled
    assert not [str(each.message) for each in caught if "never awaited" in str(each.message)]


def test_a_transactional_write_that_waits_for_its_coordinator(tmp_path, monkeypatch):
    def write():
        with RunningNode(tmp_path, SETTINGS | {"durability": "fsync"}) as node:
            host = SimpleNamespace(node=node, wire=node.connect())
            requests.create_topic(host.wire, "t")
            with pytest.raises(ConnectionError):
                Transactor(host, v2=True).write(b"a")

    with cancelling_before_it_begins(monkeypatch, "produce.py"):
        write()
