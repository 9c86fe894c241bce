"""The HTTP API with an identity provider's bearer tokens."""

import http.client
from contextlib import ExitStack, closing, suppress

import pytest

from kbroker.config.oauth import JWKS_URL, UNSECURED_HANDLER
from kbroker.config.security import AUTHORIZER
from kbroker.testing import EmbeddedBroker, EmbeddedCluster
from kbroker.testing.clock import MovableClock
from tests.support.certificates import Authority, trusting
from tests.support.http import WITH_HTTP, Http
from tests.support.node import RunningNode
from tests.support.oauth import WITH_OAUTH, IdentityProvider, bad_tokens, present
from tests.support.secured import add_user, jaas, tls_settings

SETTINGS = WITH_HTTP | {
    "authorizer.class.name": AUTHORIZER,
    "super.users": "User:ann",
    "channels.token.secret": "s" * 32,
}


@pytest.fixture
def provider():
    with IdentityProvider() as provider:
        yield provider


@pytest.fixture
def start(tmp_path, provider):
    with ExitStack() as nodes:

        def start(settings=None):
            settings = WITH_OAUTH | provider.broker_settings() | SETTINGS | (settings or {})
            return nodes.enter_context(RunningNode(tmp_path, settings, clock=MovableClock()))

        yield start


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def status(node, token, method="GET", path="/v1/topics", body=None):
    with Http(node.web.url).open(method, path, body, bearer(token)) as reply:
        return reply.status


def test_a_token_has_its_users_rights(start, provider):
    node, new = start(), ("POST", "/v1/topics", {"name": "t"})
    assert status(node, provider.token(sub="bob"), *new) == 403
    assert status(node, provider.token(groups="g" * 10_000), *new) == 201


@pytest.mark.parametrize("kind", [EmbeddedBroker, EmbeddedCluster])
def test_the_test_kits_tokens_serve(kind):
    with kind(config=WITH_OAUTH | SETTINGS, topics={"t": 3}) as broker:
        api, login = Http(broker.http_url), bearer(broker.oauth_token("ann"))
        records = [{"value": "a", "partition": index} for index in range(3)]
        api("POST", "/v1/topics/t/records", {"records": records}, headers=login)
        assert len(broker.read("t", 3)) == 3
        assert api.error("GET", "/v1/topics")[0] == 401


@pytest.mark.parametrize("path", ["/v1/topics", "/v1/channels/news/history"])
def test_bad_tokens_are_refused(start, provider, path):
    node = start()
    assert status(node, provider.token(), path=path) == 200
    tokens = [*bad_tokens(provider).values(), provider.token(ttl_s=-1, iat=1), "", "é"]
    assert {status(node, token, path=path) for token in tokens} == {401}


def test_a_password_does_not_serve_where_only_tokens_do(start, provider):
    node = start()
    present(wire := node.connect(), provider.token())
    add_user(wire, "ann")
    with Http(node.web.url, "ann").open("GET", "/v1/topics") as reply:
        assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, 'Bearer realm="kbroker"')


def test_only_the_consoles_files_are_served_without_a_token(start):
    api = Http(start().web.url)
    assert b"<title>kbroker</title>" in api.get("/") and api.get("/console/app.js")
    assert api.error("GET", "/", headers={"Host": "rebound.example"})[0] == 403
    paths = "/v1/cluster", "/openapi.json", "/metrics"
    assert {api.error("GET", path)[0] for path in paths} == {401}


def test_each_listener_of_the_best_rank_counts_and_no_other(start, provider):
    names = "UNSECURED", "PASSWORDS", "SASL_PLAINTEXT"
    users = jaas("plain.Plain", user_ann="ann-secret")
    node = start(
        {
            "listeners": ",".join(f"{name}://127.0.0.1:0" for name in names),
            "listener.security.protocol.map": ",".join(f"{n}:SASL_PLAINTEXT" for n in names),
            "listener.name.passwords.sasl.enabled.mechanisms": "PLAIN",
            "listener.name.passwords.plain.sasl.jaas.config": users,
            f"listener.name.unsecured.{JWKS_URL}": "",
            "listener.name.unsecured.sasl.server.callback.handler.class": UNSECURED_HANDLER,
        }
    )
    with Http(node.web.url, "ann").open("GET", "/v1/topics") as reply:
        assert reply.status == 200
    assert status(node, provider.token()) == 200
    assert status(node, provider.token(algorithm="none")) == 401


@pytest.mark.parametrize(("client_auth", "expected"), [("none", 200), ("required", 401)])
def test_a_token_that_needs_a_certificate_does_not_serve_without_one(
    start, provider, tmp_path_factory, client_auth, expected
):
    authority = Authority(tmp_path_factory.mktemp("tls"))
    node = start(
        {
            "listeners": "PASSWORDS://127.0.0.1:0,SASL_PLAINTEXT://127.0.0.1:0",
            "listener.security.protocol.map": "PASSWORDS:SASL_SSL,SASL_PLAINTEXT:SASL_SSL",
            "listener.name.passwords.sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_plaintext.ssl.client.auth": client_auth,
            **tls_settings(authority),
        }
    )
    api = Http(node.web.url, tls=trusting(authority))
    with api.open("GET", "/v1/topics", headers=bearer(provider.token())) as reply:
        assert reply.status == expected


def test_channel_tokens_still_work(start, provider):
    node, grant = start(), {"user": "guest", "subscribe": ["news"]}
    api, login = Http(node.web.url), bearer(provider.token())
    issued = api("POST", "/v1/channel-tokens", grant, headers=login)
    assert status(node, issued["token"], path="/v1/channels/news/history") == 200
    assert status(node, issued["token"]) == 401


@pytest.mark.parametrize("path", ["/v1/events", "/v1/channels/news/events"])
def test_a_stream_ends_with_its_token(start, provider, path):
    node, token = start(), provider.token(ttl_s=600)
    assert status(node, token) == 200  # This leaves a client for the user in the pool.
    with Http(node.web.url).open("GET", path, headers=bearer(token)) as stream:
        assert stream.status == 200
        node.advance(600_000)
        with suppress(http.client.IncompleteRead, ConnectionError):
            while stream.read1():
                pass
    assert status(node, token) == 401


def test_an_old_token_does_not_close_a_connection_that_has_moved_on(start, provider):
    node = start()
    with closing(http.client.HTTPConnection(str(node.web.address))) as connection:
        for ttl_s in 600, 7200:
            connection.request("GET", "/v1/topics", headers=bearer(provider.token(ttl_s=ttl_s)))
            with connection.getresponse() as reply:
                assert (reply.status, bool(reply.read())) == (200, True)
            node.advance(601_000)
