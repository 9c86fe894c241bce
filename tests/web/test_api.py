import base64
import re

import openapi_spec_validator
import pytest

from kbroker.extensions.http.user_clients import UserClient
from kbroker.testing import EmbeddedCluster
from tests.support import groups
from tests.support.http import WITH_HTTP, Http
from tests.support.waiting import wait_until

RECORDS = "/v1/topics/t/records"


def test_the_description_is_valid_and_has_exactly_the_routes(node, api):
    description = api.get("/openapi.json")
    openapi_spec_validator.validate(description)
    described = {
        (m.upper(), path)
        for path, each in description["paths"].items()
        for m in each
        if m != "parameters"
    }
    served = {(r.method, r.resource.canonical) for r in node.web.router.application.router.routes()}
    assert described == {route for route in served if route[0] not in ("HEAD", "OPTIONS")}
    assert api.get("/healthz") == api.get("/readyz") == {"status": "ok"}


def test_a_topics_life(api):
    body = {"name": "t", "partitions": 2, "config": {"retention.ms": 5000000}}
    assert api("POST", "/v1/topics", body) == {"topic": "t", "partitions": 2}
    assert api.error("POST", "/v1/topics", body)[0] == 409
    change = {"partitions": 3, "config": {"retention.ms": None, "key.index.enable": True}}
    changed = api("PATCH", "/v1/topics/t", change)
    assert (len(changed["partitions"]), changed["config"]) == (3, {"key.index.enable": "true"})
    assert api.produce("t", {"value": "a", "partition": 2}) == [{"partition": 2, "offset": 0}]
    (listed,) = api.get("/v1/topics")["topics"]
    assert (listed["topic"], listed["offsets"], listed["bytes"]) == ("t", 1, 69)
    api("DELETE", "/v1/topics/t")
    assert api.error("GET", "/v1/topics/t")[0] == api.error("GET", RECORDS)[0] == 404
    assert api.produce("t", {"value": "anew"}) == [{"partition": 0, "offset": 0}]


def test_records_come_back_as_they_were_written(api):
    binary = base64.b64encode(b"\xff").decode()
    twice = [{"key": "h", "value": "1"}, {"key": "h", "value_base64": binary}]
    api.produce(
        "t",
        {"key": 4711, "value": {"a": "é"}, "headers": {"h": "1"}, "timestamp": 5},
        {"key_base64": binary, "value": None, "headers": twice},
    )
    first, second = api.get(RECORDS)["records"]
    place = {"topic": "t", "partition": 0, "offset": 0, "timestamp": 5}
    sizes = {"key_size": 4, "value_size": 10}
    assert first == place | sizes | {"key": "4711", "value": '{"a":"é"}', "headers": {"h": "1"}}
    assert (second["key_base64"], second["value"], second["header_list"]) == (binary, None, twice)
    assert api.get(RECORDS, key_base64=binary)["records"] == [second]


def test_reading_by_place_key_and_time_and_in_pages(api):
    api("POST", "/v1/topics", {"name": "t", "partitions": 3})
    began = 1_700_000_000_000
    api.produce(
        "t",
        *(
            {"key": str(n % 2), "value": str(n), "partition": n % 3, "timestamp": began + n}
            for n in range(10)
        ),
    )
    assert api.values("t", partition=1, offset=1) == ["4", "7"]
    assert api.values("t", id="2:1") == ["5"]
    assert api.values("t", key="1", from_=began + 3, to=began + 9) == ["3", "5", "7"]
    assert api.values("t", newest="true", limit=2) == ["8", "9"]
    pages = [api.get(RECORDS, limit=4)]
    while pages[-1]["remaining"]:
        pages.append(api.get(RECORDS, limit=4, cursor=pages[-1]["cursor"]))
    assert ["".join(r["value"] for r in page["records"]) for page in pages] == [
        "0123",
        "4567",
        "89",
    ]


def test_the_newest_are_found_among_large_records_and_a_cursor_sees_new_partitions(api):
    for number in range(30):
        api.produce("t", {"key": number, "value": "v" * 200_000})
    newest = api.get(RECORDS, newest="true")
    assert newest["records"][-1]["key"] == "29"
    api("PATCH", "/v1/topics/t", {"partitions": 2})
    api.produce("t", {"value": "new", "partition": 1})
    assert api.values("t", cursor=newest["cursor"]) == ["new"]
    assert "ends before the cursor" in api.error("GET", RECORDS, cursor="0:99")[1]


def test_a_group_is_explained_rewound_and_deleted(node, api):
    api.produce("t", *[{"value": "v"}] * 5)
    groups.find_coordinator(wire := node.connect(), "a/{b}")
    groups.commit(wire, "a/{b}", "t", 3)
    path = "/v1/groups/a%2F%7Bb%7D"
    assert [(g["group"], g["lag"]) for g in api.get("/v1/groups")["groups"]] == [("a/{b}", 2)]
    assert [each["cause"] for each in api.get(f"{path}/why")["reasons"]] == ["no_members"]
    assert api("POST", f"{path}/reset", {"to": "earliest"})["partitions"][0]["change"] == -3
    assert api.get(path)["lag"] == 2
    api("POST", f"{path}/reset", {"offset": 1, "execute": True})
    assert api.get(path)["lag"] == 4
    api("DELETE", path)
    assert api.error("GET", path)[0] == 404


@pytest.mark.parametrize(
    ("method", "path", "body", "query", "status", "cause"),
    [
        ("GET", "/v2", None, {}, 404, "Not Found"),
        ("PUT", "/v1/topics", None, {}, 405, "Not Allowed"),
        ("GET", "/console/..%2Fserver.py", None, {}, 404, "no such file"),
        ("GET", RECORDS, None, {"kee": 1}, 400, "no parameter 'kee'"),
        ("GET", RECORDS, None, {"limit": "9" * 5000}, 400, "limit: give a whole number"),
        ("GET", RECORDS, None, {"from": "noon"}, 400, "not a time"),
        ("GET", RECORDS, None, {"id": "7"}, 400, "PARTITION:OFFSET"),
        ("GET", RECORDS, None, {"partition": 7}, 400, "no partition 7"),
        ("POST", RECORDS, b"{", {}, 400, "not JSON"),
        ("POST", RECORDS, b"[" * 100_000, {}, 400, "not JSON"),
        ("POST", RECORDS, bytes(4 * 2**20 + 1), {}, 413, "body size"),
        ("POST", RECORDS, {"records": []}, {}, 400, "1 to 10000"),
        ("POST", RECORDS, {"records": [{"value": 1}, {"key": 1}]}, {}, 400, "record 1: it needs"),
        ("POST", RECORDS, {"records": [{"value": "\ud800"}]}, {}, 400, "record 0"),
        ("POST", RECORDS, {"records": [{"value": "v" * 2**21}]}, {}, 413, "too large"),
        ("POST", "/v1/topics", {"name": "\ud800"}, {}, 400, "not Unicode"),
        ("POST", "/v1/topics", {"name": "u", "partitions": 2**40}, {}, 400, "out of range"),
        ("POST", "/v1/topics", {"name": "u", "config": {"a": []}}, {}, 400, "must be a string"),
        ("PATCH", "/v1/topics/t", {"config": {"retention": 1}}, {}, 400, "not a topic setting"),
        ("PATCH", "/v1/topics/t", {"config": {"retension.ms": None}}, {}, 400, "mean retention.ms"),
        ("POST", "/v1/groups/g/reset", {}, {}, 400, "give either"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_is_refused_with_its_cause(api, method, path, body, query, status, cause):
    api.produce("t", {"value": "only"})
    found, message = api.error(method, path, body, **query)
    assert found == status and cause in message
    assert api.values("t") == ["only"]


def test_any_node_answers_for_the_cluster_also_while_one_is_down(caplog, monkeypatch):
    caplog.set_level("INFO")
    with EmbeddedCluster(3, WITH_HTTP) as cluster:
        apis = [Http(url) for url in re.findall(r"are on (http://\S+)", caplog.text)]
        apis.sort(key=lambda api: api.get("/v1/cluster")["node"])
        apis[0]("POST", "/v1/topics", {"name": "t", "partitions": 3, "replication_factor": 1})
        apis[0].produce("t", *({"key": "k", "value": str(n), "partition": n} for n in range(3)))
        wait_until(lambda: all(api.get("/v1/topics")["topics"] for api in apis))
        assert [sorted(api.values("t", key="k")) for api in apis] == [["0", "1", "2"]] * 3
        cluster.stop_node(3)
        wait_until(lambda: apis[0].get("/v1/cluster")["problems"])
        (listed,) = apis[0].get("/v1/topics")["topics"]
        assert (listed["offsets"], listed["offline"], listed["unmeasured"]) == (2, 1, 1)
        assert apis[0].metrics()["kbroker_offline_partitions",] == 1
        monkeypatch.setattr(UserClient, "retry_s", 0)
        [offline] = [each["partition"] for each in apis[0].get("/v1/cluster")["problems"]]
        status, error = apis[0].error("GET", RECORDS, newest="true")
        assert status == 503 and f"partition {offline} of 't': it has no leader" in error


@pytest.mark.parametrize("query", [{}, {"newest": "true"}, {"partition": 0}])
def test_a_cursor_is_refused_once_its_topic_was_created_again(api, query):
    api.produce("t", {"value": "old"})
    cursor = api.get(RECORDS, **query)["cursor"]
    api("DELETE", "/v1/topics/t")
    api.produce("t", {"value": "first"}, {"value": "second"})
    status, message = api.error("GET", RECORDS, cursor=cursor)
    assert (status, "deleted and created again" in message) == (400, True)
    assert api.values("t", cursor="0:1") == ["second"]  # As release 0.1.0 handed it out.
