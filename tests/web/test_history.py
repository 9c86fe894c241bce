"""The last hour of throughput and lag, on a fake clock."""

import json
import re
from math import nan

import pytest

from kbroker.cli.main import main
from kbroker.extensions.http.history import series
from kbroker.extensions.http.history.series import SLOTS, STEP_MS, Reading, SeriesTable, summed
from kbroker.security.acls import Operation, Resource
from kbroker.system.steps import unpaced
from kbroker.testing import EmbeddedCluster
from tests.support import groups, requests
from tests.support.clock import FakeClock
from tests.support.http import WITH_HTTP, Http
from tests.support.secured import SecuredNode, allowing
from tests.support.sharing import ACCEPT, FROM_THE_START, WireShareConsumer, configure
from tests.support.waiting import wait_until

RATE, LAG = "/v1/history/throughput", "/v1/history/lag"


@pytest.fixture
def node(tmp_path):
    with SecuredNode(tmp_path, WITH_HTTP, clock=FakeClock()) as node:
        sample(node, 0)
        groups.find_coordinator(node.admin, "g")
        yield node


@pytest.fixture
def api(node):
    return Http(node.web.url, "admin")


def sample(node, steps=1):
    node.advance(steps * STEP_MS)
    wait_until(lambda: Http(node.web.url, "admin").get(LAG)["end_ms"] == node.clock.now_ms())


def write(api, topic, count):
    api.produce(topic, *[{"value": "v", "partition": 0}] * count)


def test_rates_and_lag_are_kept_for_an_hour_with_their_gaps(node, api):
    requests.create_topic(node.admin, "t", 2)
    write(api, "t", 50)
    groups.commit(node.admin, "g", "t", 0, partition=1)
    sample(node)
    write(api, "u", 5)
    groups.commit(node.admin, "g", "t", 20)
    sample(node)
    sample(node, 2)
    sample(node)
    assert api.get(RATE, topic="t")["values"] == [5, 0, None, None, 0]
    assert api.get(RATE)["values"] == [5, 0.5, None, None, 0]
    assert api.get(LAG, group="g")["values"] == [50, 30, None, 30, 30]
    assert api.get(LAG)["values"] == [0, 50, 30, None, 30, 30]
    sample(node, SLOTS - 1)
    assert api.get(LAG, group="g")["values"] == [30, *[None] * (SLOTS - 2), 30]
    assert api.error("GET", RATE, topic="absent")[0] == 404


def test_a_share_groups_lag_is_what_it_has_not_settled(node, api):
    topic_id = requests.create_topic(node.admin, "t")
    configure(node.admin, "g", FROM_THE_START)
    write(api, "t", 10)
    ann = WireShareConsumer(node.admin, "g", "ann", "t", topic_id).enter()
    wait_until(ann.take)
    ann.settle((2, 4, ACCEPT))
    sample(node)
    assert api.get(LAG, group="g")["values"] == [api.get("/v1/groups/g")["lag"]] == [7]


def test_a_user_gets_only_what_the_acls_allow(node, api):
    for topic, readers in ("open", ["own", "both", "other"]), ("secret", ["both"]):
        write(api, topic, 10)
        for group in readers:
            groups.commit(node.admin, group, topic, 3)
    rights = (Resource.TOPIC, "open"), (Resource.GROUP, "own"), (Resource.GROUP, "both")
    node.new_user("eve", *(allowing("eve", Operation.DESCRIBE, *each) for each in rights))
    sample(node)
    eve = Http(node.web.url, "eve")
    assert [(r["values"], r["filtered"]) for r in (api.get(RATE), eve.get(RATE))] == [
        ([2], False),
        ([1], True),
    ]
    assert (
        eve.error("GET", RATE, topic="secret")[0] == eve.error("GET", LAG, group="other")[0] == 403
    )
    both, total = eve.get(LAG, group="both"), eve.get(LAG)
    assert (both["values"], both["hidden_topics"]) == ([], True)
    assert (total["values"], total["partial"], api.get(LAG)["values"]) == ([0, 7], [1], [0, 28])


def test_past_the_bound_busy_topics_are_tracked_and_the_total_is_whole(node, api, monkeypatch):
    monkeypatch.setattr(series, "MAX_SERIES", 2)
    for name in "abcd":
        requests.create_topic(node.admin, name)
    write(api, "a", 10)
    sample(node)
    write(api, "c", 20)
    write(api, "d", 30)
    sample(node)
    found = [api.get(RATE, topic=name) for name in "abcd"]
    assert [each["values"] for each in found] == [[1, 0], [], [2], []]
    assert [each["untracked"] for each in found] == [False, True, False, True]
    assert api.get(RATE)["values"] == [1, 5]


def test_a_group_whose_coordinator_is_silent_has_a_gap_and_a_deleted_one_is_dropped():
    table = SeriesTable()
    unpaced(table.record(0, {"g": Reading(1), "h": Reading(2)}, has_all_names=True))
    unpaced(table.record(1, {"h": Reading(3)}, has_all_names=False))
    assert unpaced(summed([table.series["g"].values[::-1]])) == ([1, None], [])
    unpaced(table.record(2, {"h": Reading(nan)}, has_all_names=True))
    rows = table.total.values[::-1], table.missing_in_total.values[::-1]
    assert (list(table.series), unpaced(summed(rows))) == (["h"], ([3, 3, None], [1]))


def test_each_node_has_the_whole_cluster_and_a_dead_nodes_part_is_unknown(caplog, capsys):
    caplog.set_level("INFO")
    settings = WITH_HTTP | {"offsets.topic.num.partitions": 1, "broker.session.timeout.ms": 600_000}
    with EmbeddedCluster(3, settings) as cluster:
        apis = [Http(url) for url in re.findall(r"are on (http://\S+)", caplog.text)]
        first, second, _ = sorted(apis, key=lambda api: api.get("/v1/cluster")["node"])
        first("POST", "/v1/topics", {"name": "t", "partitions": 3, "replication_factor": 1})
        first.produce("t", *({"value": "v", "partition": n % 3} for n in range(30)))
        first("POST", "/v1/groups/g/reset", {"offset": 4, "topics": ["t"], "execute": True})
        cluster.advance_clock(STEP_MS / 1000)
        wait_until(lambda: all(api.get(LAG, group="g")["values"][-1:] == [18] for api in apis))
        assert all(any(api.get(RATE, topic="t")["values"]) for api in apis)

        cluster.stop_node(3)
        wait_until(lambda: any(p["leader"] is None for p in first.get("/v1/cluster")["problems"]))
        found = first.get("/v1/groups/g")
        assert (found["lag"], found["unknown_lag"]) == (12, ["no_leader"])
        assert [each["lag"] for each in found["partitions"]].count(None) == 1
        assert main(["groups", "list", "--json", "-b", cluster.address_of(1)]) == 0
        assert json.loads(capsys.readouterr().out)[0]["unknown_lag"] == ["no_leader"]
        assert "no broker leads" in first.error("POST", "/v1/groups/g/reset", {"to": "latest"})[1]
        metrics = first.metrics() | second.metrics()
        assert ("kbroker_group_lag", "g", "t") not in metrics
        assert metrics["kbroker_group_unknown_partitions", "g", "t"] == 1
        cluster.advance_clock(STEP_MS / 1000)
        wait_until(lambda: first.get(LAG, group="g")["values"][-1] is None)
        assert first.get(RATE, topic="t")["values"][-1] is None
        assert 18 in first.get(LAG, group="g")["values"]
