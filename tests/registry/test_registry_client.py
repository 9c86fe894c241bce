"""kbroker's registry client, against servers that behave as other registries may."""

import base64
import json
import pickle
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from kbroker.client import registry_connection, schema_registry
from kbroker.client.registry_connection import RegistryClientError
from kbroker.client.schema_registry import SchemaRegistryClient
from kbroker.errors import ConfigError
from kbroker.schemas.schema import SchemaSource, SchemaType
from tests.support.certificates import Authority
from tests.support.secured import jaas

INT = SchemaSource(SchemaType.AVRO, '"int"')
BASIC = "Basic " + base64.b64encode(b"ann:a/b@c+d").decode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        unknown = 404, {"error_code": 40403, "message": "Schema not found"}
        reply = self.server.replies.get(self.path, unknown)
        if callable(reply):
            reply(self)
            return
        status, content = reply
        self.send_response(status)
        if status == 307:
            self.send_header("Location", content)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    servers = []

    def start(replies=None, certificate=None):
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.replies = replies or {"/schemas/ids/1": (200, {"schema": INT.text})}
        server.requests, server.place = [], f"127.0.0.1:{server.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.mark.parametrize(
    ("in_url", "settings", "sent"),
    [
        ("", {}, None),
        ("ann:a/b@c+d@", {}, BASIC),
        ("ann:a%2Fb%40c+d@", {"basic.auth.user.info": "bob:x"}, BASIC),
        ("", {"basic.auth.user.info": "ann:a/b@c+d"}, BASIC),
        ("", {"schema.registry.basic.auth.user.info": "ann:a/b@c+d"}, BASIC),
        (
            "",
            {
                "basic.auth.credentials.source": "SASL_INHERIT",
                "sasl.jaas.config": jaas("plain.Plain", username="ann", password="a/b@c+d"),
            },
            BASIC,
        ),
        ("", {"bearer.auth.token": "abc"}, "Bearer abc"),
    ],
)
def test_credentials_and_a_path_prefix_survive_pickling(serve, in_url, settings, sent):
    server = serve({"/api/schemas/ids/1": (200, {"schema": INT.text})})
    client = SchemaRegistryClient(f"http://{in_url}{server.place}/api/", settings)
    client = pickle.loads(pickle.dumps(client))
    assert client.source_of(1) == client.source_of(1) == INT
    assert server.requests == [("/api/schemas/ids/1", sent)]
    assert client.url == f"http://{server.place}/api"


@pytest.mark.parametrize(
    "url",
    ["ftp://a:s3cret@host", "a:s3cret@host", "http://a:s3cret", "http://a:s3cret@", "ftp://h"],
)
def test_a_bad_url_is_not_repeated(url):
    with pytest.raises(ConfigError, match="URL must be") as raised:
        SchemaRegistryClient(url)
    assert "s3cret" not in str(raised.value)


def test_a_redirect_is_followed_only_within_the_registry(serve):
    other = serve()
    server = serve(
        {
            "/schemas/ids/1": (307, f"http://{other.place}/schemas/ids/1"),
            "/schemas/ids/2": (307, "/moved"),
            "/moved": (200, {"schema": INT.text}),
            "/schemas/ids/3": (307, "/schemas/ids/3"),
        }
    )
    client = SchemaRegistryClient(f"http://ann:s3cret@{server.place}")
    with pytest.raises(RegistryClientError, match=f"redirects to http://{other.place};"):
        client.source_of(1)
    assert other.requests == [] and client.source_of(2) == INT
    with pytest.raises(RegistryClientError, match="do not end"):
        client.source_of(3)


def test_a_reply_is_bounded_in_time_and_size(serve, monkeypatch):
    def trickle(handler):
        handler.send_response(200)
        handler.end_headers()
        with suppress(OSError):
            while not threading.Event().wait(0.01):
                handler.wfile.write(b" ")

    server = serve({"/schemas/ids/1": trickle, "/schemas/ids/2": (200, {"schema": " " * 2**20})})
    with pytest.raises(RegistryClientError, match="did not answer in time"):
        SchemaRegistryClient(server.place, timeout_s=0.1).source_of(1)
    monkeypatch.setattr(registry_connection, "MAX_REPLY_BYTES", 2**20)
    with pytest.raises(RegistryClientError, match="over 1 MiB"):
        SchemaRegistryClient(server.place).source_of(2)


@pytest.mark.parametrize(
    "reply", [(200, "<html>"), (200, {}), (200, {"schema": 1}), (404, "<html>"), (502, None)]
)
def test_another_server_does_not_pass_for_an_empty_registry(serve, reply):
    with pytest.raises(RegistryClientError, match="check the URL"):
        SchemaRegistryClient(serve({"/schemas/ids/1": reply}).place).source_of(1)


def test_references_come_once_in_order_and_from_their_context(serve):
    def schema(text, *needs):
        listed = [{"name": each, "subject": each, "version": 1} for each in needs]
        return 200, {
            "schema": text,
            "schemaType": "JSON",
            "references": listed,
            "id": 9,
            "version": 1,
        }

    at = "/subjects/%3A.c%3A{}/versions/1?deleted=true".format
    server = serve(
        {
            "/schemas/ids/1?subject=t-value": schema("top", "a", "b"),
            "/schemas/ids/1/subjects?subject=t-value&deleted=true": (200, [":.c:t-value"]),
            at("a"): schema("A", "c"),
            at("b"): schema("B", "c", "b"),
            at("c"): schema("C"),
        }
    )
    source = SchemaRegistryClient(server.place).source_of(1, "t-value")
    assert source == (SchemaType.JSON, "top", (("c", "C"), ("a", "A"), ("b", "B")))


def test_the_cache_is_bounded(serve, monkeypatch):
    monkeypatch.setattr(schema_registry, "MAX_CACHED_CHARS", 4096)
    client = SchemaRegistryClient((server := serve()).place)
    assert [client.source_of(n) for n in (1, 2, 3, 4, 5, 1)] == [INT, None, None, None, None, INT]
    assert len(server.requests) == 6


def test_tls_trusts_the_given_authority_and_tries_each_node(serve, tmp_path):
    authority = Authority(tmp_path)
    url = f"https://{serve(certificate=authority.issue('registry')).place}"
    for name in "schema.registry.ssl.truststore.location", "ssl.ca.location":
        assert SchemaRegistryClient(url, {name: str(authority.path)}).source_of(1) == INT
    with pytest.raises(RegistryClientError, match=r"check schema\.registry\.ssl\.truststore"):
        SchemaRegistryClient(url).source_of(1)
    assert SchemaRegistryClient(f"{url},http://{serve().place}").source_of(1) == INT
