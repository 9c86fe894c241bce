"""Whole and unknown lag, and rewinds and redrives that do what their preview showed."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from kbroker.cli.main import main
from kbroker.client.groups import MemberDescription
from kbroker.client.lag import Lag
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from kbroker.protocol.messages.describe_positions import DescribePositionsRequest
from kbroker.security.acls import Operation, Resource
from kbroker.views.lag_diagnosis import progress_reasons
from tests.support import groups, requests
from tests.support.http import WITH_HTTP, Http
from tests.support.secured import SecuredNode, allowing
from tests.support.sharing import FROM_THE_START, REJECT, WireShareConsumer, configure
from tests.support.waiting import wait_until

RESET = "/v1/groups/g/reset"
ANN, BOB = (MemberDescription(name, name, "host", []) for name in ("ann", "bob"))


@pytest.fixture
def wire(node, api):
    """Each of three partitions has five records, and the group has committed 3 in the first."""
    requests.create_topic(wire := node.connect(), "t", 3)
    api.produce("t", *({"value": "v", "partition": n % 3} for n in range(15)))
    groups.find_coordinator(wire, "g")
    groups.commit(wire, "g", "t", 3)
    return wire


@pytest.fixture
def command(node, capsys):
    def run(*words):
        assert main([*words, "-b", node.address]) == 0
        return capsys.readouterr().out

    return run


def commits(wire):
    return [groups.committed(wire, "g", "t", n).committed_offset for n in range(3)]


def test_partitions_without_a_commit_count_and_are_marked(api, wire, command):
    found = api.get("/v1/groups/g")
    for each in found, api.get("/v1/groups")["groups"][0], api.get("/v1/groups/g/why"):
        assert (each["lag"], each["uncommitted_lag"]) == (12, 10)
    assert [(p["committed"], p["lag"]) for p in found["partitions"]] == [(3, 2)]
    assert [(p["committed"], p["lag"]) for p in found["other_partitions"]] == [(None, 5)] * 2
    metrics = api.metrics()
    assert metrics["kbroker_group_lag", "g", "t"] == 12
    assert metrics["kbroker_group_uncommitted_lag", "g", "t"] == 10
    assert json.loads(command("groups", "list", "--json"))[0]["lag"] == 12
    text = command("groups", "describe", "g")
    assert "a lag of 12." in text
    assert text.splitlines()[-1].split()[:5] == ["t", "2", "none", "5", "5"]


def test_a_rewind_covers_them_and_a_shift_skips_them(api, wire, command):
    shifted = api("POST", RESET, {"shift_by": -2, "execute": True})
    assert ([each["partition"] for each in shifted["skipped"]], commits(wire)) == (
        [1, 2],
        [1, -1, -1],
    )
    command("groups", "reset", "g", "--to-latest", "--execute")
    assert commits(wire) == [5, 5, 5]


def test_a_preview_is_applied_exactly_and_once(api, wire):
    plan = {"offsets": api("POST", RESET, {"to": "latest"})["partitions"], "execute": True}
    api.produce("t", {"value": "later", "partition": 1})
    assert api("POST", RESET, plan)["partitions"] == plan["offsets"]
    assert commits(wire) == [5, 5, 5]
    assert api.error("POST", RESET, plan)[0] == 409


@pytest.mark.parametrize("change", ["position", "more partitions", "created again", "no offset 0"])
def test_an_outdated_preview_is_refused(api, wire, command, change):
    plan = {"offsets": api("POST", RESET, {"to": "earliest"})["partitions"], "execute": True}
    if change == "position":
        groups.commit(wire, "g", "t", 1, partition=2)
    elif change == "more partitions":
        api("PATCH", "/v1/topics/t", {"partitions": 4})
    elif change == "created again":
        requests.delete_topic(wire, "t")
        requests.create_topic(wire, "t", 3)
    else:
        command("topics", "purge", "t", "--all")
    status, message = api.error("POST", RESET, plan)
    assert status == 409 and change in message
    assert 0 not in commits(wire)


def test_bad_resets_are_refused(api, wire):
    row = {"topic": "t", "partition": 0, "new": 0}
    for body, cause in [
        ({"shift_by": "1"}, "whole number"),
        ({"shift_by": 1, "to": "latest"}, "give either"),
        ({"offsets": []}, "at least one"),
        ({"offsets": [row, row]}, "none twice"),
        ({"offsets": [row], "topics": ["t"]}, "its own topics"),
        ({"offsets": [row | {"new": -1}]}, "out of range"),
        ({"offsets": [row | {"partition": 3}]}, "no partition 3"),
        ({"offsets": [{"new": 0}]}, "topic must be"),
    ]:
        status, message = api.error("POST", RESET, body | {"execute": True})
        assert status == 400 and cause in message
    assert commits(wire) == [3, -1, -1]


@pytest.mark.parametrize(
    ("reader", "committed", "text"),
    [
        (
            ANN,
            None,
            "reads 100 records a second, and 0 are written: it will have caught up in 18 s",
        ),
        (ANN, 900, "reads 100 records a second, and 0 are written: it will have caught up in 9 s"),
        (BOB, None, "unknown: it gains nothing in t-1"),
        (None, None, "unknown: it gains nothing in t-1"),
    ],
)
def test_the_time_to_catch_up_covers_every_partition(reader, committed, text):
    earlier = [Lag("t", 0, 0, 1000, 1000, ANN), Lag("t", 1, None, 1000, 1000, reader)]
    second = Lag("t", 1, committed, 1000, 1000 - (committed or 0), reader)
    *_, reason = progress_reasons(earlier, [Lag("t", 0, 200, 1000, 800, ANN), second], 2)
    assert text in reason.text


def test_lag_that_a_user_may_not_see_is_unknown(tmp_path):
    with SecuredNode(tmp_path, WITH_HTTP) as node:
        admin, eve = Http(node.web.url, "admin"), Http(node.web.url, "eve")
        groups.find_coordinator(node.admin, "g")
        for topic, readers in ("open", ["both", "denied"]), ("secret", ["both", "hidden"]):
            admin.produce(topic, *[{"value": "v"}] * 5)
            for group in readers:
                groups.commit(node.admin, group, topic, 1)
        join = ConsumerGroupHeartbeatRequest("live", "member", 0, rebalance_timeout_ms=60_000)
        join.subscribed_topic_names, join.topic_partitions = ["secret"], []
        assert not node.admin.call(join).error_code
        wire = node.new_user(
            "eve",
            allowing("eve", Operation.DESCRIBE, Resource.CLUSTER, "kafka-cluster"),
            allowing("eve", Operation.DESCRIBE, Resource.TOPIC, "open"),
            *(
                allowing("eve", Operation.READ, Resource.GROUP, g)
                for g in ("both", "hidden", "live")
            ),
        )
        listed = eve.get("/v1/groups")["groups"]
        lags = {each["group"]: each["lag"] for each in listed}
        assert lags == {"both": 4, "denied": None, "hidden": None, "live": None}
        assert [each["unknown_lag"] for each in listed] == [["not_authorized"]] * 4
        assert eve.get("/v1/groups/live")["hidden_members"]
        assert eve.get("/v1/groups/hidden/why")["reasons"][0]["cause"] == "hidden_topics"
        assert eve("POST", "/v1/groups/both/reset", {"to": "latest"})["hidden_topics"]
        (both,) = wire.call(DescribePositionsRequest("both")).groups
        assert [(each.name, each.offsets) for each in both.topics] == [("open", [1])]
        assert [wire.call(DescribePositionsRequest(g)).error_code for g in ("denied", None)] == [
            Error.GROUP_AUTHORIZATION_FAILED,
            Error.CLUSTER_AUTHORIZATION_FAILED,
        ]


def test_a_share_group_is_listed_and_its_previewed_letters_go_back_once(node, api):
    topic_id = requests.create_topic(wire := node.connect(), "t")
    requests.create_topic(wire, "dlq.g", 1, {"errors.deadletterqueue.group.enable": "true"})
    configure(wire, "g", FROM_THE_START | {"errors.deadletterqueue.topic.name": "dlq.g"})
    api.produce("t", {"value": "a"}, {"value": "b"})
    ann = WireShareConsumer(wire, "g", "ann", "t", topic_id).enter()
    ann.take(max_wait_ms=20_000)
    assert [(g["group"], g["lag"]) for g in api.get("/v1/groups")["share_groups"]] == [("g", 2)]
    ann.settle((0, 0, REJECT))
    wait_until(lambda: api.values("dlq.g"))
    plan = {"letters": api("POST", "/v1/queues/g/redrive", {})["letters"], "execute": True}
    ann.settle((1, 1, REJECT))
    wait_until(lambda: len(api.values("dlq.g")) == 2)
    with ThreadPoolExecutor(2) as at_once:
        replies = at_once.map(lambda _: api.open("POST", "/v1/queues/g/redrive", plan), range(2))
        assert sorted(reply.status for reply in replies) == [200, 409]
    assert api.values("t") == ["a", "b", "a"]
