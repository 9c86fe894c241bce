import json
import re
import socket
import ssl

import pytest

from kbroker.protocol.classic_consumer import ClassicAssignment
from kbroker.protocol.codec import encode
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.act_for import ActForRequest
from kbroker.protocol.messages.common import NamedPartitions
from kbroker.protocol.messages.find_records import FindRecordsRequest, SearchedPartition
from kbroker.security.acls import Operation, Resource
from kbroker.testing import EmbeddedCluster
from tests.support import groups, requests
from tests.support.certificates import Authority
from tests.support.commands import Commands
from tests.support.http import DESCRIPTION, WITH_HTTP, Http
from tests.support.node import RunningNode
from tests.support.secured import (
    SecuredNode,
    allowing,
    java_settings,
    properties_file,
    settings_for,
    tls_settings,
)
from tests.support.waiting import wait_until

AUTHORIZER = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
ROUTES = [
    (method.upper(), path)
    for path, operations in DESCRIPTION["paths"].items()
    for method in operations
    if method != "parameters" and path not in ("/healthz", "/readyz")
]
PATHS = [(method, re.sub("{.*?}", "t", path)) for method, path in ROUTES]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example:8080"},
        {"Origin": "http://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
    ids=str,
)
def test_no_route_serves_a_page_from_elsewhere(api, headers):
    assert {api.error(*each, headers=headers)[0] for each in PATHS} == {403}


def test_own_pages_and_allowed_names_are_served(tmp_path):
    with RunningNode(tmp_path, WITH_HTTP | {"http.allowed.hosts": "Console.example"}) as node:
        api, own = (
            Http(node.web.url),
            {"Host": "console.example", "Origin": "https://console.example"},
        )
        with api.open("GET", "/v1/topics", headers=own) as reply:
            assert reply.status == 200
            assert "frame-ancestors 'none'" in reply.headers["Content-Security-Policy"]
        assert api.error("GET", "/v1/topics", headers={"Sec-Fetch-Site": "cross-site"})[0] == 403


def test_users_and_acls_hold_on_every_node_of_a_secured_cluster(tmp_path, caplog):
    caplog.set_level("INFO")
    authority, audit = Authority(tmp_path), tmp_path / "audit.jsonl"
    settings = (
        settings_for("SASL_SSL") | tls_settings(authority) | WITH_HTTP | {"audit.log.file": audit}
    )
    with EmbeddedCluster(3, settings, topics=["t", "other"]) as cluster:
        file = properties_file(tmp_path / "admin.txt", java_settings("admin", authority))

        def command(*words, **options):
            Commands(cluster.bootstrap_servers)(*words, "--command-config", file, **options)

        command("users", "set", "ann", stdin=b"ann-secret")
        command("acls", "add", "--user", "ann", "--consumer", "--topic", "t")
        tls = ssl.create_default_context(cafile=settings["ssl.truststore.location"])
        urls = re.findall(r"are on (https://\S+)", caplog.text)
        assert len(urls) == 3
        Http(urls[0], "admin", tls=tls).produce("t", {"value": "first"})
        assert {Http(urls[0], tls=tls).error(*each)[0] for each in PATHS} == {401}
        assert Http(urls[0], "ann", "wrong", tls).error("GET", "/")[0] == 401
        for url in urls:
            ann = Http(url, "ann", tls=tls)
            assert ann.values("t") == ["first"]
            assert [each["topic"] for each in ann.get("/v1/topics")["topics"]] == ["t"]
            assert "config" not in ann.get("/v1/topics/t")
            for refused in [
                ("POST", "/v1/topics/t/records", {"records": [{"value": "no"}]}),
                ("GET", "/v1/topics/other/records"),
                ("DELETE", "/v1/topics/t"),
                ("GET", "/metrics"),
                ("GET", "/v1/events"),
            ]:
                assert ann.error(*refused)[0] == 403
        command("users", "delete", "ann")
        wait_until(lambda: ann.open("GET", "/v1/topics").status == 401)
    events = [json.loads(line) for line in audit.read_text().splitlines()]
    writes = [each for each in events if each.get("operation") == "WRITE" and each["name"] == "t"]
    assert {(e["user"], e["host"]) for e in writes} == {("ann", "127.0.0.1")}
    assert "HTTP" in {e["mechanism"] for e in events if e.get("operation") == "LOGIN"}
    assert "secret" not in audit.read_text() and "salt" not in audit.read_text()


def test_a_plain_user_can_neither_act_for_another_nor_search(tmp_path):
    with RunningNode(tmp_path, {"authorizer.class.name": AUTHORIZER}) as node:
        wire = node.connect()
        assert (
            wire.call(ActForRequest("admin", "")).error_code == Error.CLUSTER_AUTHORIZATION_FAILED
        )
        (found,) = wire.call(FindRecordsRequest("t", [SearchedPartition()])).partitions
        assert found.error_code == Error.TOPIC_AUTHORIZATION_FAILED


def test_connections_count_with_kafkas_and_a_silent_one_is_closed(tmp_path):
    limits = {"max.connections.per.ip": 1, "connection.handshake.timeout.ms": 200}
    with RunningNode(tmp_path, WITH_HTTP | limits) as node:
        api = Http(node.web.url)

        def is_served():
            try:
                return api.get("/healthz")
            except ConnectionError:
                return False

        with node.connect() as wire:
            wire.call(FindRecordsRequest())
            assert not is_served()
        wait_until(is_served)
    with RunningNode(tmp_path, WITH_HTTP | limits) as node:
        address = node.web.address
        with socket.create_connection(address, 30) as silent:
            silent.sendall(b"GET / HT")
            assert silent.recv(1) == b""


def test_rubbish_is_no_bug_and_a_wide_address_is_warned_of(tmp_path, caplog):
    with RunningNode(tmp_path, {"http.listener": "0.0.0.0:0"}) as node:
        address = "127.0.0.1", node.web.address.port
        with socket.create_connection(address, 30) as peer:
            peer.sendall(b"GET / HTTP/1.1\r\nbad header\r\n\r\n")
            assert b" 400 " in peer.recv(100)
    assert "HTTP has no authentication" in caplog.text


def test_a_groups_members_show_no_topic_that_the_user_may_not_describe(tmp_path):
    with SecuredNode(tmp_path, WITH_HTTP) as node:
        for name in "open", "secret":
            requests.create_topic(node.admin, name)
        node.new_user(
            "eve",
            allowing("eve", Operation.DESCRIBE, Resource.GROUP, "g"),
            allowing("eve", Operation.DESCRIBE, Resource.TOPIC, "open"),
        )
        groups.find_coordinator(node.admin, "g")
        joined = node.admin.call(groups.join_request("g", instance_id="only"))
        held = ClassicAssignment(0, [NamedPartitions(name, [0]) for name in ("open", "secret")])
        assignments = {joined.member_id: encode(held, 0, flexible=False)}
        assert not node.admin.call(groups.sync_request("g", joined, assignments, "only")).error_code
        seen = {u: Http(node.web.url, u).get("/v1/groups/g") for u in ("admin", "eve")}
    assert seen["admin"]["members"][0]["partitions"] == [["open", 0], ["secret", 0]]
    assert seen["eve"]["members"][0]["partitions"] == [["open", 0]]
