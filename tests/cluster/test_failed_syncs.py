"""A follower's sync fails after its truncation has closed the log."""

import errno
import threading

from kbroker.system.disk import File
from tests.support.fetchers import intercept_fetchers
from tests.support.waiting import TIMEOUT_S, wait_until


def test_a_sync_that_fails_behind_a_truncation_takes_the_log_offline(start_cluster, monkeypatch):
    is_held, is_truncating, sync = threading.Event(), threading.Event(), File.sync

    def fail_once(file):
        if "node1/t-0/" in file.path and file.path.endswith(".log") and not is_held.is_set():
            is_held.set()
            assert is_truncating.wait(TIMEOUT_S)
            raise OSError(errno.EIO, "a simulated failure")
        sync(file)

    async def fetch_at_once(*_):
        pass

    intercept_fetchers(monkeypatch, fetch_at_once, lambda *_: is_truncating.set())
    cluster = start_cluster(settings={"durability": "os"})
    cluster.create(configs={"flush.ms": 1})
    monkeypatch.setattr(File, "sync", fail_once)
    cluster.write(b"kept")
    wait_until(lambda: cluster.advance_clock(0.01) or is_held.is_set())
    with cluster.stalling(2, 3):
        cluster.write(b"cut", acks=1)
        cluster.move_leader("t", 0, 2)
    cluster.write(b"new", acks=1)
    wait_until(lambda: cluster.in_sync("t") == [2, 3])
    cluster.await_values(b"kept", b"new")
