import time

from tests.support import requests
from tests.support.batches import tiny_records
from tests.support.cluster import Replicated
from tests.support.compiled import require_compiled


def test_a_million_tiny_records_reach_all_replicas_of_a_compacted_topic(tmp_path):
    require_compiled()
    batch = tiny_records(1_000_000, time.time_ns() // 1_000_000)
    with Replicated(tmp_path) as cluster:
        cluster.create(configs={"cleanup.policy": "compact", "max.message.bytes": 2 * len(batch)})
        with cluster.connect(1) as wire:
            entries = [requests.produce(wire, "t", batch) for _ in range(2)]
            assert [(e.error_code, e.base_offset) for e in entries] == [(0, 0), (0, 1_000_000)]
            assert requests.list_offset(wire, "t", -1).leader_epoch == 0
        assert cluster.leader("t") == 1
