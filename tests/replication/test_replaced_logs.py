"""A follower replaces its log while a sync of the old one is still under way."""

import asyncio
import errno
from unittest.mock import Mock

import pytest

from kbroker.replication import replica_fetcher_manager
from kbroker.replication.fetch_results import Truncation
from tests.replication.test_copied_gaps import follow
from tests.support.compacted_topic import CompactedTopic
from tests.support.waiting import wait_until


def truncation_callback(topic, monkeypatch):
    """What a fetcher calls when its leader reports a divergence."""
    monkeypatch.setattr(replica_fetcher_manager, "ReplicaFetcher", fetcher := Mock())
    broker = topic.node.node
    replica_fetcher_manager.ReplicaFetcherManager(broker.image, broker.replicas, None, None, None)
    broker.replicas.on_following(topic.partition, 2)
    _, _, _, truncate, *_ = fetcher.call_args.args
    return truncate


@pytest.mark.parametrize("restarts", [False, True], ids=["can_truncate", "discard"])
def test_a_shortage_does_not_hide_a_failed_sync(tmp_path, monkeypatch, restarts):
    with CompactedTopic(tmp_path) as topic:
        on_loop, disk = topic.node.on_loop, topic.disk
        truncate = on_loop(truncation_callback, topic, monkeypatch)
        with disk.holding_syncs():
            on_loop(follow, topic, [0, 1])
            wait_until(lambda: disk.held_syncs)
            disk.fail_at("sync", ".log")
            shortage = Mock(side_effect=OSError(errno.ENOSPC, "a shortage"))
            monkeypatch.setattr(replica_fetcher_manager, "can_truncate", shortage)
            monkeypatch.setattr(disk, "rename", shortage)
            task = on_loop(
                asyncio.ensure_future, truncate(topic.partition, Truncation(1, restarts=restarts))
            )
            wait_until(lambda: topic.partition.storage.is_offline)
        topic.finish(task)
        storage = topic.partition.storage
        assert "a sync failed" in str(storage.failure)
        assert not storage.is_recoverable
        monkeypatch.undo()
