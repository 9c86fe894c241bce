import logging
import random

import pytest

from kbroker.config.security import AUTHORIZER
from kbroker.errors import ConfigError
from kbroker.protocol.messages.list_partition_reassignments import ListPartitionReassignmentsRequest
from kbroker.protocol.messages.metadata import MetadataRequest
from kbroker.protocol.records import Record, build_batch
from kbroker.security.principals import PrincipalRules
from tests.support import requests
from tests.support.certificates import Authority, trusting
from tests.support.node import RunningNode
from tests.support.secured import is_served, tls_settings


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def broker(tmp_path, authority):
    usual = {
        "listeners": "SSL://127.0.0.1:0",
        "message.max.bytes": 16 << 20,
        **tls_settings(authority),
    }
    return lambda settings=None: RunningNode(tmp_path / "data", usual | (settings or {}))


@pytest.mark.parametrize("version", ["TLSv1.2", "TLSv1.3"])
def test_large_records_reach_a_reader_that_stalls(broker, authority, version):
    values = [random.Random(size).randbytes(size) for size in (1, 16_384, 70_000, 9 << 20)]
    with broker({"ssl.enabled.protocols": version}) as node:
        wire, stalled = (node.connect(tls=trusting(authority)) for _ in range(2))
        assert wire.socket.version() == version
        requests.create_topic(wire, "t")
        for value in values:
            requests.produce(wire, "t", build_batch([Record(None, value)]))
        for _ in range(3):
            stalled.send(requests.fetch_request("t", 0, partition_max_bytes=20 << 20), 12)
        assert [each.value for each in requests.read_all(wire, "t")] == values
        for _ in range(3):
            records = stalled.receive().responses[0].partitions[0].records
            assert [each.value for each in requests.records_in(records)] == values


def test_a_client_without_tls_is_turned_away_and_the_log_says_why(broker, caplog):
    with broker() as node:
        assert not is_served(node, None)
    assert "TLS failed" in caplog.text


@pytest.mark.parametrize(("mode", "without"), [("required", False), ("requested", True)])
def test_clients_certificates(broker, authority, tmp_path, mode, without):
    owns = authority.issue("ann"), None, Authority(tmp_path, "other").issue("bob")
    with broker({"ssl.client.auth": mode}) as node:
        assert [is_served(node, trusting(authority, own)) for own in owns] == [True, without, False]


@pytest.mark.parametrize(
    ("rules", "principal"),
    [
        ("DEFAULT", r"User:CN=Ann,O=Shop\, Inc"),
        ("RULE:^CN=x$/y/,RULE:^CN=([^,]+),.*$/$1/L", "User:ann"),
    ],
)
def test_a_certificate_names_the_user(broker, authority, rules, principal):
    settings = {"ssl.client.auth": "required", "ssl.principal.mapping.rules": rules}
    with broker(settings | {"authorizer.class.name": AUTHORIZER, "super.users": principal}) as node:
        codes = [
            node.connect(tls=trusting(authority, authority.issue("client", subject)))
            .call(ListPartitionReassignmentsRequest())
            .error_code
            for subject in (r"CN=Ann,O=Shop\, Inc", "CN=Bob,O=Shop")
        ]
    assert list(map(bool, codes)) == [False, True]


def test_a_subject_that_no_rule_fits_has_no_user():
    assert PrincipalRules("RULE:^CN=(.*),OU=staff$/$1/U").user_of("CN=ann,OU=guests") is None


def test_changed_files_are_loaded_and_broken_ones_are_not(
    broker, authority, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr("kbroker.security.certificates.RELOAD_CHECK_S", 0)
    successor = Authority(tmp_path, "successor")
    with broker() as node:
        earlier = node.connect(tls=trusting(authority))
        (tmp_path / "broker.pem").write_text("half written")
        assert is_served(node, trusting(authority))
        assert "the old TLS files stay in use" in caplog.text
        successor.issue("broker")
        assert (is_served(node, trusting(successor)), is_served(node, trusting(authority))) == (
            True,
            False,
        )
        assert earlier.call(MetadataRequest([])).brokers


def test_an_encrypted_key_given_as_one_line_of_text(broker, authority, caplog):
    caplog.set_level(logging.INFO)
    text = authority.issue("locked", password=b"open-sesame").read_text().replace("\n", " ")
    with broker({"ssl.keystore.key": text, "ssl.key.password": "open-sesame"}) as node:
        assert is_served(node, trusting(authority))
    assert "open-sesame" not in caplog.text and "BEGIN" not in caplog.text


def test_each_listener_has_its_own_settings(broker, authority):
    settings = {
        "listeners": "OUT://127.0.0.1:0,IN://127.0.0.1:0",
        "listener.security.protocol.map": "OUT:SSL,IN:SSL",
        "listener.name.in.ssl.client.auth": "required",
    }
    with broker(settings) as node:
        assert is_served(node, trusting(authority))
        node.address = str(node.node.endpoints["IN"].bound)
        assert not is_served(node, trusting(authority))


@pytest.mark.parametrize("protocol", ["SSL", "SASL_PLAINTEXT"])
def test_a_handshake_has_a_time_limit(broker, protocol):
    with broker(
        {"listeners": f"{protocol}://127.0.0.1:0", "connection.handshake.timeout.ms": 20}
    ) as node:
        assert node.connect().is_closed_by_peer()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"ssl.keystore.location": ""}, "listener SSL: TLS needs ssl.keystore.location"),
        ({"ssl.keystore.location": "/absent.pem"}, "No such file"),
        ({"ssl.keystore.location": __file__}, "give a key and its certificate in PEM"),
        ({"ssl.keystore.type": "PKCS11"}, "must be one of PEM, PKCS12, JKS"),
        ({"ssl.client.auth": "required", "ssl.truststore.location": ""}, "needs ssl.truststore"),
        ({"ssl.enabled.protocols": "TLSv1"}, "TLSv1.2"),
        ({"ssl.principal.mapping.rules": "RULE:(/x/"}, "mapping.rules is not valid"),
        ({"listener.name.sll.ssl.client.auth": "required"}, "names none of the listeners"),
        ({"listeners": "SASL_SSL://:0", "sasl.enabled.mechanisms": "GSSAPI"}, "must be some of"),
        ({"listeners": "SASL_SSL://:0", "sasl.jaas.config": 'user_a="b"'}, "needs the form"),
    ],
)
def test_a_faulty_set_up_names_its_cure(broker, settings, words):
    with pytest.raises(ConfigError, match=words):
        broker(settings).start()


def test_a_truststore_needs_no_root(broker, authority):
    own, other = authority.issue("ann"), authority.issue("bob")
    with broker({"ssl.client.auth": "required", "ssl.truststore.location": own}) as node:
        assert is_served(node, trusting(authority, own))
        assert not is_served(node, trusting(authority, other))
