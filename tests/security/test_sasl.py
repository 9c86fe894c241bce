import logging
from base64 import b64decode

import pytest

from kbroker.config.security import MECHANISMS
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.alter_user_scram_credentials import (
    AlterUserScramCredentialsRequest,
    CredentialToDelete,
)
from kbroker.protocol.messages.api_versions import ApiVersionsRequest
from kbroker.protocol.messages.describe_configs import DescribeConfigsRequest, WantedConfigs
from kbroker.protocol.messages.describe_user_scram_credentials import (
    DescribeUserScramCredentialsRequest,
)
from kbroker.protocol.messages.metadata import MetadataRequest, WantedTopic
from kbroker.protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from kbroker.protocol.messages.sasl_handshake import SaslHandshakeRequest
from kbroker.protocol.resources import ResourceType
from kbroker.security import sasl
from kbroker.security.credentials import ScramCredential, salted
from kbroker.security.sasl import LoginError, ScramClient, ScramServer, plain_token
from tests.support.clock import FakeClock
from tests.support.secured import SecuredNode, add_user, log_in

SESSION_MS = 60_000
each_mechanism = pytest.mark.parametrize("mechanism", MECHANISMS)


@pytest.fixture
def node(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    with SecuredNode(tmp_path) as node:
        add_user(node.admin, "ann")
        yield node


@pytest.fixture
def expiring(tmp_path):
    settings = {"connections.max.reauth.ms": SESSION_MS}
    with SecuredNode(tmp_path, settings, clock=FakeClock()) as node:
        add_user(node.admin, "ann")
        yield node


def is_served(wire):
    try:
        return bool(wire.call(MetadataRequest([])).brokers)
    except ConnectionError:
        return False


def test_the_exchange_of_rfc_7677(monkeypatch):
    salt, own = b64decode("W22ZaJ0SNY7soEsUEjb6gQ=="), b"%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
    secret = salted("SCRAM-SHA-256", b"pencil", salt, 4096)
    server = ScramServer(lambda _: ScramCredential.from_salted("SCRAM-SHA-256", 4096, salt, secret))
    monkeypatch.setattr(sasl, "new_nonce", iter([b"rOprNGfwEbeRWgbNEkqO", own]).__next__)
    client = ScramClient("SCRAM-SHA-256", "user", "pencil")
    final = client.final(server.answer(client.first()))
    assert final.endswith(b",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=")
    assert server.answer(final) == b"v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="
    with pytest.raises(LoginError, match="does not know"):
        client.check(b"v=" + b"A" * 43 + b"=")


@each_mechanism
@pytest.mark.parametrize("user", ["ann", "a=b,c é"])
def test_a_user_logs_in(node, mechanism, user):
    add_user(node.admin, user)
    wire = node.connect()
    assert log_in(wire, user, mechanism).error_code == Error.NONE
    assert is_served(wire)


@each_mechanism
def test_a_wrong_password_and_an_unknown_name_are_refused_alike(node, mechanism):
    replies = []
    for user in "ann", "nobody":
        replies.append(log_in(wire := node.connect(), user, mechanism, "wrong"))
        assert wire.is_closed_by_peer()
    assert replies[0] == replies[1]
    assert replies[0].error_code == Error.SASL_AUTHENTICATION_FAILED


def test_a_recorded_exchange_does_not_log_in_again(node):
    scram, first, second = (
        ScramClient("SCRAM-SHA-256", "ann", "ann-secret"),
        node.connect(),
        node.connect(),
    )
    challenges = []
    for wire in first, second:
        wire.call(SaslHandshakeRequest("SCRAM-SHA-256"))
        challenges.append(wire.call(SaslAuthenticateRequest(scram.first())).auth_bytes)
    proof = SaslAuthenticateRequest(scram.final(challenges[0]))
    assert [w.call(proof).error_code for w in (first, second)] == [
        0,
        Error.SASL_AUTHENTICATION_FAILED,
    ]


@pytest.mark.parametrize("token", [b"", b"\0ann\0", b"admin\0ann\0ann-secret", b"\0\xff\0x"])
def test_a_malformed_token_or_another_identity_is_refused(node, token):
    (wire := node.connect()).call(SaslHandshakeRequest("PLAIN"))
    assert wire.call(SaslAuthenticateRequest(token)).error_code == Error.SASL_AUTHENTICATION_FAILED


def test_an_unknown_mechanism_is_told_the_others(node):
    reply = (wire := node.connect()).call(SaslHandshakeRequest("GSSAPI"))
    assert (reply.error_code, reply.mechanisms) == (
        Error.UNSUPPORTED_SASL_MECHANISM,
        list(MECHANISMS),
    )
    assert wire.is_closed_by_peer()


@pytest.mark.parametrize("steps", range(3))
def test_nothing_is_served_before_the_last_step(node, steps):
    wire, first = node.connect(), ScramClient("SCRAM-SHA-256", "ann", "x").first()
    assert not wire.call(ApiVersionsRequest(), 0).error_code
    for request in [SaslHandshakeRequest("SCRAM-SHA-256"), SaslAuthenticateRequest(first)][:steps]:
        assert not wire.call(request).error_code
    assert not is_served(wire)


def test_a_request_behind_a_failed_login_is_not_applied(node):
    (wire := node.connect()).call(SaslHandshakeRequest("PLAIN"))
    requests = (
        SaslAuthenticateRequest(plain_token("admin", "wrong")),
        MetadataRequest([WantedTopic(name="new")]),
    )
    wire.socket.sendall(b"".join(map(wire.frame, requests)))
    assert wire.receive().error_code == Error.SASL_AUTHENTICATION_FAILED
    assert wire.is_closed_by_peer()
    assert node.admin.call(MetadataRequest(None)).topics == []


@pytest.mark.parametrize(("password", "is_in"), [("ann-secret", True), ("wrong", False)])
def test_bare_tokens_after_the_first_handshake_version(node, password, is_in):
    (wire := node.connect()).call(SaslHandshakeRequest("PLAIN"), 0)
    token = plain_token("ann", password)
    wire.socket.sendall(len(token).to_bytes(4) + token)
    assert (
        not wire.is_closed_by_peer() and wire.receive_frame() == b"" and is_served(wire)
    ) is is_in


def test_a_large_frame_needs_a_login(node, caplog):
    large = MetadataRequest([WantedTopic(name="x" * 30_000)] * 20, False)
    assert node.admin.call(large).topics
    (wire := node.connect()).socket.sendall(wire.frame(large)[:100])
    assert wire.is_closed_by_peer()
    assert "sasl.server.max.receive.size" in caplog.text


@each_mechanism
def test_a_login_runs_out_unless_it_is_renewed(expiring, mechanism):
    kept, left = expiring.connect(), expiring.connect()
    assert [log_in(w, "ann", mechanism).session_lifetime_ms for w in (kept, left)] == [
        SESSION_MS
    ] * 2
    expiring.advance(SESSION_MS - 1)
    assert not log_in(kept, "ann", mechanism).error_code
    expiring.advance(1)
    assert (is_served(kept), is_served(left)) == (True, False)


def test_a_renewal_keeps_its_user_who_must_still_exist(node):
    assert log_in(node.connect_as("ann"), "admin").error_code == Error.SASL_AUTHENTICATION_FAILED
    wire = node.connect_as("ann")
    for code in 1, 2:
        node.admin.call(AlterUserScramCredentialsRequest([CredentialToDelete("ann", code)]))
    assert log_in(wire, "ann").error_code == Error.SASL_AUTHENTICATION_FAILED


def test_no_secret_is_stored_logged_or_described(node, caplog):
    log_in(node.connect(), "ann-secret", password="ann-secret")
    node.restart()
    described = node.admin.call(
        DescribeConfigsRequest([WantedConfigs(ResourceType.BROKER, "1", None)], True)
    )
    users = node.admin.call(DescribeUserScramCredentialsRequest(None))
    stored = "".join(path.read_text() for path in (node.data_dir / "metadata").iterdir())
    assert (
        "sasl.jaas.config" in repr(described)
        and "sasl.jaas.config" in caplog.text
        and "ann" in stored
    )
    assert "-secret" not in f"{described} {users} {caplog.text} {stored}"
