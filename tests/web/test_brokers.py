import pytest

from tests.support.cluster import Replicated
from tests.support.http import Http
from tests.support.waiting import wait_until

T0 = {"topic": "t", "partition": 0}


@pytest.fixture
def cluster(tmp_path):
    with Replicated(tmp_path, settings={"min.insync.replicas": 1, "durability": "os"}) as cluster:
        cluster.create((2, 1))
        cluster.write(b"a")
        yield cluster


def test_a_move_is_previewed_followed_cancelled_and_completed(cluster):
    api, move = Http(cluster.http_url), T0 | {"replicas": [2, 3]}
    for bad in {"replicas": [2, 9]}, {"replicas": [2, 2]}, {"replicas": []}, {"partition": 1}:
        assert api.error("POST", "/v1/moves", move | bad | {"dry_run": True})[0] == 400
    cluster.kill_node(3)
    plan = api("POST", "/v1/moves", move | {"dry_run": True})
    assert (plan["old"], plan["warnings"][0][:16]) == ([2, 1], "Broker 3 is down")
    assert api.get("/v1/brokers")["moves"] == []
    api("POST", "/v1/moves", move)
    found = api.get("/v1/brokers")
    copies = [{"broker": 3, "bytes": None, "in_sync": False}]
    assert found["moves"] == [T0 | {"old": [2, 1], "new": [2, 3], "bytes": 69, "copies": copies}]
    assert found["partitions"] == []
    assert [(b["state"], b["bytes"]) for b in found["brokers"][1:]] == [("up", 69), ("down", None)]
    api("POST", "/v1/moves/cancel", T0)
    assert cluster.replicas("t") == [2, 1]
    assert api.error("POST", "/v1/moves/cancel", T0)[0] == 409
    cluster.start_node(3)
    api("POST", "/v1/moves", move)
    wait_until(lambda: cluster.replicas("t") == [2, 3])
    assert [each["bytes"] for each in api.get("/v1/brokers", broker=3)["partitions"]] == [69]


def test_a_preferred_leader_is_elected_once_it_is_in_sync(cluster):
    api = Http(cluster.http_url)

    def problems():
        return [each["problem"] for each in api.get("/v1/brokers")["partitions"]]

    cluster.kill_node(2)
    assert problems() == ["under-replicated"]
    assert api("POST", "/v1/elections") == {"elected": 0, "left": 1}
    cluster.start_node(2)
    wait_until(lambda: problems() == ["leader not preferred"])
    assert api("POST", "/v1/elections") == {"elected": 1, "left": 0}
    assert (cluster.leader("t"), problems()) == (2, [])


def test_a_broker_that_keeps_silent_is_named_and_the_rest_is_shown(cluster):
    api = Http(cluster.http_url)
    cluster.delay_next("DescribeLogDirs", 1000)
    found = api.get("/v1/brokers")
    (silent,) = (each for each in found["brokers"] if each["state"] == "silent")
    assert silent["bytes"] is None
    assert found["unknown"] == [f"Broker {silent['broker']} did not answer within 3 s."]
