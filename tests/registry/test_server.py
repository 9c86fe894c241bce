"""The registry's port: its error bodies, its bounds, and the same API on the HTTP port."""

import asyncio
import json
import socket
from urllib.parse import urlsplit

import aiohttp
import pytest

from kbroker.extensions.http.port import MAX_BODY_BYTES
from kbroker.extensions.registry.store import SchemaStore
from kbroker.testing import EmbeddedBroker
from tests.support.http import Http
from tests.support.registry_port import STRING, V1_JSON, RegistryPort
from tests.support.secured import settings_for

VERSIONS = "/subjects/s/versions"


@pytest.fixture(scope="module")
def port():
    with EmbeddedBroker({"http.allowed.hosts": "schema-registry"}) as broker:
        yield RegistryPort(broker.schema_registry_url)


@pytest.mark.parametrize(
    ("status", "method", "path", "body", "headers"),
    [
        (403, "GET", "/subjects", None, {"Origin": "http://elsewhere.example"}),
        (403, "POST", VERSIONS, STRING, {"Sec-Fetch-Site": "cross-site"}),
        (404, "GET", "/no/such/route", None, {}),
        (405, "PUT", "/subjects", STRING, {}),
        (406, "GET", "/subjects", None, {"Accept": "text/html"}),
        (413, "POST", VERSIONS, b"", {"Content-Length": str(MAX_BODY_BYTES + 1)}),
        (415, "POST", VERSIONS, STRING, {"Content-Type": "application/x-www-form-urlencoded"}),
        (415, "POST", VERSIONS, STRING, {"Content-Encoding": "gzip"}),
        (400, "POST", VERSIONS, b"", {"Content-Length": "many"}),
    ],
)
def test_every_refusal_has_confluents_body(port, status, method, path, body, headers):
    assert port.error(method, path, body, headers)[:2] == (status, status)
    assert port("GET", "/subjects") == []


def test_a_body_of_no_declared_length_is_bounded_too(port):
    size = MAX_BODY_BYTES + 1
    body = b"%x\r\n%s\r\n0\r\n\r\n" % (size, b" " * size)
    status, _, message = port.error("POST", VERSIONS, body, {"Transfer-Encoding": "chunked"})
    assert status == 413 and str(MAX_BODY_BYTES) in message


def test_a_body_that_never_arrives_ends_its_request(port, monkeypatch):
    monkeypatch.setattr("kbroker.extensions.registry.server._BODY_TIMEOUT_S", 0.01)
    assert port.error("POST", VERSIONS, b"{", {"Content-Length": "100"})[0] == 408


def test_an_internal_error_is_logged_and_not_shown(port, monkeypatch, caplog):
    async def fail(*_):
        raise ZeroDivisionError("a detail")

    monkeypatch.setattr(SchemaStore, "submit", fail)
    assert port.error("POST", VERSIONS, STRING) == (500, 500, "Internal Server Error")
    assert "a detail" in caplog.text


@pytest.mark.parametrize(
    ("accept", "given"),
    [("*/*", V1_JSON), ("application/json", "application/json"), (f"a/b, {V1_JSON};q=.9", V1_JSON)],
)
def test_a_reply_has_a_type_that_the_client_accepts(port, accept, given):
    with port.open("GET", "/subjects", headers={"Accept": accept}) as reply:
        assert (reply.status, reply.headers.get_content_type()) == (200, given)


def test_a_service_name_is_served_once_it_is_allowed(port):
    assert port("GET", "/subjects", None, {"Host": "schema-registry:8081"}) == []
    status, _, message = port.error("GET", "/subjects", None, {"Host": "registry:8081"})
    assert status == 403 and "'registry'" in message and "KAFKA_HTTP_ALLOWED_HOSTS" in message


def test_a_connection_that_sends_no_request_is_closed():
    with EmbeddedBroker({"connection.handshake.timeout.ms": 200}) as broker:
        address = urlsplit(broker.schema_registry_url)
        with socket.create_connection((address.hostname, address.port), 30) as silent:
            assert silent.recv(1) == b""


def test_a_burst_of_serializers_that_log_in_is_served(monkeypatch):
    async def register(session, number):
        body = {"schema": json.dumps({"type": "fixed", "name": "F", "size": number + 1})}
        async with session.post(f"/subjects/s{number}/versions", json=body) as reply:
            return reply.status, json.loads(await reply.read()).get("id")

    async def burst(url):
        login = {"Authorization": aiohttp.encode_basic_auth("admin", "admin-secret")}
        connector = aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(url, connector=connector, headers=login) as session:
            return await asyncio.gather(*(register(session, each) for each in range(200)))

    monkeypatch.setattr("kbroker.schemas.worker_pool.MAX_QUEUED_CALLS", 80)
    with EmbeddedBroker(settings_for("SASL_PLAINTEXT")) as broker:
        replies = asyncio.run(burst(broker.schema_registry_url))
    assert set(replies) == {(200, each + 1) for each in range(200)}


def test_the_http_port_serves_the_same_api_once_the_registry_is_on(kafka_broker):
    status, message = Http(kafka_broker.http_url).error("GET", "/v1/registry/subjects")
    assert status == 404 and "schema.registry.listener" in message
    own = RegistryPort(kafka_broker.schema_registry_url)
    for subject in "before", "after":
        prefixed = RegistryPort(kafka_broker.http_url, prefix="/v1/registry")
        from_console = {"Origin": kafka_broker.http_url}
        path = f"/subjects/a%2F{subject}%2541/versions"
        assert prefixed("POST", path, STRING, from_console)["id"] == 1
        assert own("GET", f"{path}/1")["subject"] == f"a/{subject}%41"
        assert prefixed("GET", f"/subjects?subjectPrefix=a%2F{subject}") == [f"a/{subject}%41"]
        assert prefixed.error("GET", "/no/such/route")[:2] == (404, 404)
        assert prefixed.error("GET", "/subjects", None, {"Origin": "http://a.example"})[0] == 403
        kafka_broker.restart()
