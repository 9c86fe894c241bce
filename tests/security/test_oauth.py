"""The broker's end of OAUTHBEARER: tokens, sessions, key rotation and settings."""

import logging
import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack

import pytest

from kbroker.api.sasl_authenticator import TOKEN_GRACE_MS
from kbroker.config.oauth import (
    JAVA_PACKAGE,
    JWKS_URL,
    LOGIN_HANDLER,
    TOKEN_URL,
    UNSECURED_HANDLER,
    VALIDATOR_HANDLER,
)
from kbroker.config.sources import environment_source, merge
from kbroker.errors import ConfigError
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from kbroker.protocol.messages.sasl_handshake import SaslHandshakeRequest
from kbroker.protocol.records import Record, build_batch
from kbroker.security.oauth import key_set as key_sets
from kbroker.system.clock import Clock
from tests.support.certificates import Authority
from tests.support.clock import FakeClock
from tests.support.node import RunningNode
from tests.support.oauth import (
    INVALID_TOKEN,
    WITH_OAUTH,
    IdentityProvider,
    bad_tokens,
    first_message,
    good_tokens,
    is_served,
    key_set,
    oauth_jaas,
    present,
)
from tests.support.requests import FETCH_VERSION, create_topic, fetch_request, produce
from tests.support.waiting import wait_until

PREFIX = "listener.name.sasl_plaintext.oauthbearer."
HANDLER = f"{PREFIX}sasl.server.callback.handler.class"
JAAS = f"{PREFIX}sasl.jaas.config"
EXPECTED = "sasl.oauthbearer.expected"
LOGIN = f"{PREFIX}sasl.login.callback.handler.class"
NO_KEYS = dict.fromkeys(
    [JWKS_URL, TOKEN_URL, HANDLER, LOGIN, f"{EXPECTED}.issuer", f"{EXPECTED}.audience"], ""
)


class PromptClock(FakeClock):
    """A delay of zero, as before a refusal, passes by itself."""

    def call_later(self, delay_ms, callback):
        return (super() if delay_ms else Clock()).call_later(delay_ms, callback)


@pytest.fixture
def clock():
    return PromptClock()


@pytest.fixture
def provider(clock):
    with IdentityProvider(lambda: clock.now_ms() / 1000) as provider:
        yield provider


@pytest.fixture
def start(tmp_path, provider, clock, caplog):
    caplog.set_level(logging.DEBUG)
    with ExitStack() as nodes:

        def start(settings=None):
            settings = WITH_OAUTH | provider.broker_settings() | (settings or {})
            return nodes.enter_context(RunningNode(tmp_path / "data", settings, clock=clock))

        yield start


def gets_in(node, token):
    wire = node.connect()
    return present(wire, token).auth_bytes == b"" and is_served(wire)


def test_good_tokens_log_in(start, provider):
    node = start()
    assert [name for name, token in good_tokens(provider).items() if not gets_in(node, token)] == []


def test_bad_tokens_get_the_failure_exchange_and_stay_out_of_the_log(start, provider, caplog):
    node, token = start(), provider.token
    odd = {
        "endless": token(exp=float("inf")),
        "exp is no number": token(exp=float("nan")),
        "two lines": token(sub="ann\nadmin"),
        "half a character": token(sub="\ud800"),
        "listed alg": token(header={"alg": ["RS256"]}),
        "listed kid": token(header={"kid": ["rsa"]}),
        "listed issuer": token(iss=[]),
    }
    for name, token in (bad_tokens(provider) | odd).items():
        challenge = present(wire := node.connect(), token)
        assert (challenge.error_code, challenge.auth_bytes) == (0, INVALID_TOKEN), name
        failure = wire.call(SaslAuthenticateRequest(b"\x01"))
        assert failure.error_code == Error.SASL_AUTHENTICATION_FAILED
        assert failure.error_message == INVALID_TOKEN.decode()
        assert wire.is_closed_by_peer()
        assert not any(part in caplog.text for part in token.split(".") if part)
    assert "login failed: the token has expired" in caplog.text
    assert "broker-secret" not in caplog.text


def test_nothing_follows_a_refusal(start, provider, caplog):
    node = start()
    present(wire := node.connect(), provider.token(aud="web"))
    assert not is_served(wire)
    assert f"aud is not in {EXPECTED}.audience" in caplog.text
    present(wire := node.connect(), "opaque")
    assert wire.call(SaslAuthenticateRequest(first_message(provider.token()))).error_code


def test_the_first_message_is_checked(start, provider):
    node, token = start(), provider.token(sub="a,b")
    for message, is_good in [
        (first_message(token, "a=a=2Cb"), True),
        (f"n,,\x01host=h\x01auth=bearer {token}\x01pool=1\x01\x01".encode(), True),
        (first_message(token, "a=admin"), False),
        (first_message(token)[:-1], False),
        (first_message(token).replace(b"Bearer", b"Basic"), False),
        (first_message(provider.token(padding="x" * 20_000)), False),
        (b"\x01", False),
    ]:
        (wire := node.connect()).call(SaslHandshakeRequest("OAUTHBEARER"))
        code = wire.call(SaslAuthenticateRequest(message)).error_code
        assert code == (0 if is_good else Error.SASL_AUTHENTICATION_FAILED)
        assert is_served(wire) is is_good


def test_a_session_ends_with_its_token_unless_it_is_renewed(start, provider):
    node, short = start({"connections.max.reauth.ms": 100_000}), provider.token(ttl_s=60)
    kept, left, changed = node.connect(), node.connect(), node.connect()
    assert {present(w, short).session_lifetime_ms for w in (kept, left, changed)} == {60_000}
    node.advance(59_999)
    assert is_served(left)
    assert present(kept, provider.token()).session_lifetime_ms == 100_000
    assert present(changed, provider.token(sub="bob")).error_code
    node.advance(1)
    assert (is_served(kept), is_served(left)) == (True, False)
    assert not gets_in(node, short)


def test_a_session_ends_for_a_client_that_cannot_renew(start, provider):
    node, message = start(), first_message(provider.token(ttl_s=60))
    (wire := node.connect()).call(SaslHandshakeRequest("OAUTHBEARER"), 0)
    wire.socket.sendall(len(message).to_bytes(4) + message)
    assert wire.receive_frame() == b"" and is_served(wire)
    node.advance(60_000)
    assert not is_served(wire)


def test_a_waiting_fetch_does_not_outlast_its_token_for_long(start, provider):
    node = start()
    wires = idle, renewed, waiting = node.connect(), node.connect(), node.connect()
    for wire in wires:
        present(wire, provider.token(ttl_s=60))
        assert is_served(wire)
    create_topic(idle, "t")
    present(renewed, provider.token())
    free_slots = node.node.server.budget.deferred_slots
    for wire in renewed, waiting:
        wire.send(fetch_request("t", 0, min_bytes=1, max_wait_ms=600_000), FETCH_VERSION)
    wait_until(lambda: node.node.server.budget.deferred_slots == free_slots - 2)
    node.advance(60_000 + TOKEN_GRACE_MS)
    assert waiting.is_closed_by_peer()
    node.advance(600_000)
    assert renewed.receive().responses
    assert not present(idle, provider.token()).error_code and is_served(idle)


def test_an_unread_reply_does_not_keep_a_waiting_fetch_alive(start, provider):
    node = start()
    present(wire := node.connect(), provider.token(ttl_s=60))
    create_topic(wire, "t")
    produce(wire, "t", build_batch([Record(None, bytes(900_000))]))
    budget, peers = node.node.server.budget, node.node.server._connections  # noqa: SLF001
    (connection,) = (each for each, peer in peers.items() if not peer.is_own)
    # Small buffers leave most of the first reply with the broker.
    connection._peer.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)  # noqa: SLF001
    wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    free_slots = budget.deferred_slots
    wire.send(fetch_request("t", 0), FETCH_VERSION)
    wire.send(fetch_request("t", 1, min_bytes=1, max_wait_ms=600_000), FETCH_VERSION)
    wait_until(lambda: budget.deferred_slots < free_slots and not connection.awaits_reply)
    node.advance(60_000 + TOKEN_GRACE_MS)
    assert connection not in peers


def test_a_new_key_works_at_once_and_a_withdrawn_one_until_the_refresh(start, provider):
    node = start()
    assert gets_in(node, provider.token("ec"))
    provider.keys = key_set("ec", "ec2")
    assert gets_in(node, provider.token("ec2"))
    provider.keys = key_set("ec2")
    assert gets_in(node, provider.token("ec"))
    node.advance(3_600_000)
    wait_until(lambda: not gets_in(node, provider.token("ec")))


def test_unknown_keys_cause_few_fetches(start, provider):
    node = start()
    assert gets_in(node, provider.token())
    for number in range(40):
        assert not gets_in(node, provider.token("ec", header={"kid": str(number)}))
        node.advance(500)
    assert provider.key_requests == 1 + len([0, 1, 3, 7, 15])  # The seconds at which they came.


@pytest.mark.parametrize(
    ("status", "keys"),
    [(503, None), (200, b"<html>"), (200, b'{"keys": 1}'), (200, b'{"keys": []}' + b" " * 300_000)],
    ids=["down", "page", "no list", "huge"],
)
def test_a_broken_key_server_lets_nobody_in_and_takes_no_key_away(
    start, provider, caplog, status, keys
):
    working = 200, provider.keys
    provider.status, provider.keys = broken = status, keys or provider.keys
    node = start()
    assert not gets_in(node, provider.token())
    assert "no token is accepted" in caplog.text
    provider.status, provider.keys = working
    node.advance(10_000)
    assert gets_in(node, provider.token())
    provider.status, provider.keys = broken
    node.advance(3_600_000)
    wait_until(lambda: "the old keys stay in use" in caplog.text)
    assert gets_in(node, provider.token())


def test_a_key_server_that_hangs_delays_only_unknown_keys(start, provider, monkeypatch):
    node = start({"sasl.login.read.timeout.ms": 600_000})
    assert gets_in(node, provider.token())
    monkeypatch.setattr(key_sets, "MAX_LOGIN_WAIT_MS", 300)
    provider.is_answering.clear()
    (waiting := node.connect()).call(SaslHandshakeRequest("OAUTHBEARER"))
    waiting.send(SaslAuthenticateRequest(first_message(provider.token("ec2"))))
    wait_until(lambda: provider.key_requests == 2)
    assert gets_in(node, provider.token())
    assert waiting.receive().auth_bytes == INVALID_TOKEN


def test_a_fetch_times_out(start, provider, caplog):
    provider.is_answering.clear()
    start({"sasl.login.read.timeout.ms": 1, "sasl.login.connect.timeout.ms": 50})
    wait_until(lambda: "did not answer in time" in caplog.text)


@pytest.mark.parametrize("is_trusted", [True, False])
def test_keys_over_tls_need_a_trusted_certificate(start, provider, tmp_path, is_trusted):
    authority, tls = Authority(tmp_path), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(authority.issue("issuer"))
    trust = {"ssl.truststore.location": authority.path} if is_trusted else {}
    with IdentityProvider(tls=tls) as secure:
        node = start({JWKS_URL: f"{secure.url}/keys", JAAS: oauth_jaas(**trust)})
        assert gets_in(node, provider.token()) is is_trusted


def test_a_listener_has_keys_and_claims_of_its_own(start, provider, tmp_path):
    (keys := tmp_path / "the keys.json").write_bytes(key_set("ec2"))
    node = start(
        {
            PREFIX + JWKS_URL: keys.as_uri(),
            "listener.name.sasl_plaintext.sasl.oauthbearer.sub.claim.name": "azp",
            f"{EXPECTED}.audience": "",
            "sasl.oauthbearer.allow.unverified.audience": True,
        }
    )
    assert gets_in(node, provider.token("ec2", azp="shop", sub=None, aud="web"))
    assert not gets_in(node, provider.token("ec2"))
    keys.write_bytes(key_set("ec"))

    def is_withdrawn():
        node.advance(1000)
        return not gets_in(node, provider.token("ec2", azp="shop"))

    wait_until(is_withdrawn)
    assert provider.key_requests == 0


@pytest.mark.parametrize(
    "asking", [{HANDLER: UNSECURED_HANDLER}, {JAAS: oauth_jaas(unsecuredLoginStringClaim_sub="a")}]
)
def test_unsecured_tokens_work_where_they_are_asked_for(start, provider, caplog, asking):
    node = start(NO_KEYS | asking)
    assert "anyone log in as any user" in caplog.text
    assert gets_in(node, provider.token(algorithm="none"))
    assert not gets_in(node, provider.token(algorithm="none", ttl_s=-1))
    assert not gets_in(node, provider.token())


def test_an_unsecured_token_may_need_a_scope(start, provider):
    node = start(NO_KEYS | {JAAS: oauth_jaas(unsecuredValidatorRequiredScope="a b")})
    assert gets_in(node, provider.token(algorithm="none", scope=["b", "a"]))
    reply = present(node.connect(), provider.token(algorithm="none", scope=["a"]))
    assert reply.auth_bytes == b'{"status":"insufficient_scope", "scope":"[a, b]"}'


def test_with_keys_an_unsecured_option_opens_nothing(start, provider):
    node = start({HANDLER: "", JAAS: oauth_jaas(unsecuredLoginStringClaim_sub="unused")})
    assert gets_in(node, provider.token())
    assert not gets_in(node, provider.token(algorithm="none"))
    with pytest.raises(ConfigError, match=r"brokers log in to one another.*clientId"):
        node.node.security["SASL_PLAINTEXT"].for_peers()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (NO_KEYS, f"needs {JWKS_URL}"),
        (NO_KEYS | {HANDLER: VALIDATOR_HANDLER}, f"needs {JWKS_URL}"),
        (
            {JWKS_URL: "", HANDLER: "", JAAS: oauth_jaas(unsecuredLoginStringClaim_sub="a")},
            f"needs {JWKS_URL}",
        ),
        *(
            (NO_KEYS | {JAAS: oauth_jaas(unsecuredLoginStringClaim_sub="a")} | signed, JWKS_URL)
            for signed in (
                {LOGIN: LOGIN_HANDLER},
                {"sasl.oauthbearer.jwt.validator.class": f"{JAVA_PACKAGE}.BrokerJwtValidator"},
            )
        ),
        ({HANDLER: UNSECURED_HANDLER}, "would ignore"),
        ({HANDLER: "com.example.Validator"}, "runs no Java classes"),
        ({LOGIN: "com.example.Login"}, "no Java"),
        ({HANDLER.replace("oauthbearer", "plain"): "com.example.Ldap"}, "no Java"),
        ({"sasl.oauthbearer.jwt.validator.class": f"{JAVA_PACKAGE}.ClientJwtValidator"}, "no Java"),
        ({f"{EXPECTED}.issuer": ""}, f"needs {EXPECTED}.issuer"),
        ({f"{EXPECTED}.audience": ""}, f"needs {EXPECTED}.audience"),
        ({JWKS_URL: "ftp://127.0.0.1/keys"}, "needs an https:"),
        ({JWKS_URL: "https://me:hunter2@127.0.0.1/keys"}, "without a password"),
        ({JWKS_URL: "file:///no/such/keys.json"}, "No such file"),
        ({"listeners": "PLAINTEXT://127.0.0.1:0"}, "SASL"),
    ],
)
def test_settings_that_cannot_be_honoured_stop_the_start(start, caplog, settings, message):
    with pytest.raises(ConfigError, match=message) as error:
        start(settings)
    assert "hunter2" not in f"{error.value} {caplog.text}"


def test_an_applications_login_variables_count_only_with_oauthbearer():
    variables = {
        "KAFKA_LISTENERS": WITH_OAUTH["listeners"],
        "KAFKA_SASL_LOGIN_CALLBACK_HANDLER_CLASS": "com.example.Login",
        "KAFKA_SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL": "unused",
    }
    assert not merge([environment_source(variables)]).login_handler
    for more in (
        {"KAFKA_SASL_ENABLED_MECHANISMS": "PLAIN,oauthbearer"},
        {"KAFKA_SASL_SERVER_CALLBACK_HANDLER_CLASS": "com.example.Ldap"},
    ):
        with pytest.raises(ConfigError, match="runs no Java classes"):
            merge([environment_source(variables | more)])


def test_keys_alone_do_not_enable_the_mechanism(start, provider, caplog):
    node = start({"sasl.enabled.mechanisms": "PLAIN"})
    assert node.connect().call(SaslHandshakeRequest("OAUTHBEARER")).mechanisms == ["PLAIN"]
    assert f"{JWKS_URL} has no effect" in caplog.text and provider.key_requests == 0


def test_only_oauthbearer_needs_the_extra(tmp_path):
    script = f"""
import sys
sys.modules.update(jwt=None, aiohttp=None, cryptography=None)
from kbroker.testing import EmbeddedBroker
with EmbeddedBroker({{"listeners": "SASL_PLAINTEXT://127.0.0.1:0"}}):
    print("started")
from kbroker.cli.main import main
sys.argv[1:] = ["serve", *sys.argv[1:], *(f"--set={{k}}={{v}}" for k, v in {WITH_OAUTH}.items())]
sys.exit(main())
"""
    command = [sys.executable, "-c", script, "--data-dir", tmp_path]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (2, "started\n")
    assert "pip install 'kbroker[oauth]'" in ended.stderr
