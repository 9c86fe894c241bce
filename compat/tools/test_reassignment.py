import json

from compat.harness.kafka_jars import run_tool
from tests.support.cluster import Replicated
from tests.support.commands import Commands
from tests.support.replica_files import batches_in
from tests.support.waiting import wait_until

TOOL = "org.apache.kafka.tools.reassign.ReassignPartitionsCommand"


def test_a_move_is_throttled_sped_up_and_verified(tmp_path):
    plan = tmp_path / "plan.json"
    moves = [{"topic": "t", "partition": 0, "replicas": [2]}]
    plan.write_text(json.dumps({"version": 1, "partitions": moves}))
    with Replicated(tmp_path / "data", 2) as cluster:
        common = "--bootstrap-server", cluster.bootstrap_servers, "--reassignment-json-file", plan
        cluster.create([1])
        cluster.write(*[bytes(5000)] * 40)
        run_tool(TOOL, *common, "--execute", "--throttle", 1)
        assert len(wait_until(lambda: batches_in(cluster.data_dir(2) / "t-0"))) < 40
        run_tool(TOOL, *common, "--execute", "--additional", "--throttle", 10**9)
        wait_until(lambda: cluster.replicas("t") == [2])
        assert "Clearing broker-level throttles" in run_tool(TOOL, *common, "--verify")
        assert not Commands(cluster.bootstrap_servers).json("topics", "describe", "t")["config"]
