"""A node that stops in the middle of its work."""

import pytest

from kbroker.protocol.messages.delete_records import (
    DeleteRecordsPartition,
    DeleteRecordsRequest,
    DeleteRecordsTopic,
)
from tests.support import requests
from tests.support.waiting import wait_until


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_a_node_stops_while_a_purge_waits_for_a_follower(start_cluster, how, caplog):
    cluster = start_cluster(settings={"controlled.shutdown.enable": False})
    cluster.create()
    cluster.write(b"a", b"b")
    start_file = cluster.data_dir(1) / "t-0" / "log-start-offset"
    with cluster.stalling(3), cluster.connect(1) as wire:
        wire.send(
            DeleteRecordsRequest(
                [DeleteRecordsTopic("t", [DeleteRecordsPartition(0, 1)])], 3_600_000
            )
        )
        wait_until(start_file.exists)
        cluster.advance_clock(0)  # The request has stored its cut, and now waits.
        getattr(cluster, f"{how}_node")(1)
    cluster.start_node(1)
    cluster.move_leader("t", 0, 1)
    with cluster.connect(1) as wire:
        assert requests.list_offset(wire, "t", requests.EARLIEST).offset == 1
    assert "Cannot enter into task" not in caplog.text
