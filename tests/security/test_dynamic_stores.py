"""Changing a listener's stores at run time. compat/tools compares the refusals with Kafka's."""

import logging
import os
import stat
from functools import partial
from ipaddress import ip_address

import pytest
from cryptography import x509

from kbroker.config.description import ConfigSource
from kbroker.errors import ConfigError
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.alter_configs import AlterConfigsRequest, ResourceConfigs
from kbroker.protocol.messages.incremental_alter_configs import (
    ConfigChange,
    IncrementalAlterConfigsRequest,
    ResourceChanges,
)
from kbroker.protocol.messages.metadata import MetadataRequest
from kbroker.protocol.resources import AlterConfigOp, ResourceType
from kbroker.testing import EmbeddedCluster
from tests.support.certificates import Authority, certificate_in, pkcs12_of, trusting
from tests.support.node import RunningNode
from tests.support.secured import is_served, of_listener, shown_certificate, tls_settings
from tests.support.settings import ALL_BROKERS, THIS_BROKER, alter, described
from tests.support.wire import Wire

of_ssl = partial(of_listener, "ssl")


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def settings(authority):
    return {"listeners": "SSL://127.0.0.1:0", **tls_settings(authority)}


@pytest.fixture
def broker(tmp_path, settings):
    return lambda others=None: RunningNode(tmp_path / "data", settings | (others or {}))


@pytest.fixture
def renewed(authority):
    return authority.issue("renewed", "CN=broker")


def outcome(wire, values, resource=THIS_BROKER, **options):
    changes = [ConfigChange(name, AlterConfigOp.SET, str(value)) for name, value in values.items()]
    request = IncrementalAlterConfigsRequest([ResourceChanges(*resource, changes)], **options)
    return wire.call(request).responses[0]


def shows(address, authority, pem):
    return shown_certificate(address, trusting(authority)) == certificate_in(pem)


def test_a_new_keystore_is_served_kept_and_hidden(broker, authority, renewed, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    values = of_ssl(keystore_location=pkcs12_of(renewed, "hush"), keystore_password="hush")
    with broker({"audit.log.file": tmp_path / "audit"}) as node:
        wire = node.connect(tls=trusting(authority))
        assert not outcome(wire, values, validate_only=True).error_code
        assert shows(node.address, authority, tmp_path / "broker.pem")
        assert not alter(wire, THIS_BROKER, values)
        assert shows(node.address, authority, renewed)
        assert wire.call(MetadataRequest([])).brokers
        (tmp_path / "broker.pem").unlink()
        node.restart()
        assert shows(node.address, authority, renewed)
        configs = described(node.connect(tls=trusting(authority)), THIS_BROKER)
    location, password = (configs[name] for name in values)
    assert location.value.endswith("renewed.p12")
    assert [each.source for each in location.synonyms] == [
        ConfigSource.DYNAMIC_BROKER,
        ConfigSource.STATIC_BROKER,
    ]
    assert (password.value, password.is_sensitive) == (None, True)
    audit = (tmp_path / "audit").read_text()
    assert "renewed.p12" in audit and "hush" not in f"{configs} {caplog.text} {audit}"
    assert stat.S_IMODE((tmp_path / "data" / "metadata").stat().st_mode) == 0o700


def test_the_same_path_is_read_again_at_once(broker, authority, renewed, monkeypatch):
    monkeypatch.setattr("kbroker.security.certificates.RELOAD_CHECK_S", 3600)
    with broker() as node:
        wire = node.connect(tls=trusting(authority))
        for _ in range(2):
            authority.issue("renewed", "CN=broker")
            assert not alter(wire, THIS_BROKER, of_ssl(keystore_location=renewed))
            assert shows(node.address, authority, renewed)


def test_an_inline_key_replaces_a_file(broker, authority, renewed):
    with broker() as node:
        wire, inline = (
            node.connect(tls=trusting(authority)),
            of_ssl(keystore_key=renewed.read_text()),
        )
        assert "make one of them empty" in outcome(wire, inline).error_message
        assert not alter(wire, THIS_BROKER, inline | of_ssl(keystore_location=""))
        assert shows(node.address, authority, renewed)


@pytest.mark.parametrize("replaces_all", [False, True])
def test_deleting_returns_to_the_static_store(broker, authority, renewed, tmp_path, replaces_all):
    with broker() as node:
        wire, static = node.connect(tls=trusting(authority)), tmp_path / "broker.pem"

        def delete():
            if replaces_all:
                request = AlterConfigsRequest([ResourceConfigs(*THIS_BROKER, [])])
                return wire.call(request).responses[0].error_code
            return alter(wire, THIS_BROKER, of_ssl(keystore_location=None))

        assert not alter(wire, THIS_BROKER, of_ssl(keystore_location=renewed))
        static.unlink()
        assert delete() == Error.INVALID_REQUEST
        authority.issue("broker")
        assert delete() == Error.NONE
        assert shows(node.address, authority, static)


def test_a_faulty_change_is_refused_and_changes_nothing(broker, authority, renewed, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    keystores = {
        "names no file": tmp_path / "pipe",
        "password is not set": pkcs12_of(renewed, "hush"),
        "ssl.allow.dn.changes": authority.issue("stranger"),
        "DNSName:localhost": authority.issue("a", "CN=broker", hosts=[x509.DNSName("other")]),
        "brokers could not connect": Authority(tmp_path, "other").issue("b", "CN=broker"),
    }
    faults = {words: of_ssl(keystore_location=path) for words, path in keystores.items()} | {
        "give PEM or PKCS 12": of_ssl(truststore_location=__file__),
        "add it to every broker's": of_ssl(truststore_location=tmp_path / "other.pem"),
        "TLS needs ssl.keystore.location": of_ssl(keystore_location=""),
        "TLS listeners: ssl": of_listener("sll", keystore_location=renewed),
        "only for one broker and one listener": {"ssl.keystore.location": renewed},
        "cannot change while": of_ssl(client_auth="none"),
    }
    with broker() as node:
        wire = node.connect(tls=trusting(authority))
        for words, values in faults.items():
            refusal = outcome(wire, values)
            assert refusal.error_code == Error.INVALID_REQUEST and words in refusal.error_message
        assert alter(wire, ALL_BROKERS, of_ssl(keystore_location=renewed)) == Error.INVALID_REQUEST
        assert not node.node.image.other_configs
        assert shows(node.address, authority, tmp_path / "broker.pem")


def test_other_names_can_be_allowed(broker, authority):
    other = authority.issue("other", hosts=[x509.IPAddress(ip_address("127.0.0.1"))])
    with broker({"ssl.allow.dn.changes": True, "ssl.allow.san.changes": True}) as node:
        wire = node.connect(tls=trusting(authority))
        assert not alter(wire, THIS_BROKER, of_ssl(keystore_location=other))
        assert shows(node.address, authority, other)


def test_a_single_broker_needs_no_truststore_and_gains_none(broker, authority, renewed):
    with broker({"ssl.truststore.location": ""}) as node:
        wire = node.connect(tls=trusting(authority))
        assert not alter(wire, THIS_BROKER, of_ssl(keystore_location=renewed))
        refusal = outcome(wire, of_ssl(truststore_location=authority.path))
        assert "only at a restart" in refusal.error_message


def test_a_start_never_falls_back_on_a_static_store(broker, authority, renewed):
    with broker() as node:
        alter(node.connect(tls=trusting(authority)), THIS_BROKER, of_ssl(keystore_location=renewed))
    renewed.unlink()
    with pytest.raises(ConfigError, match=r"renewed\.pem.*came from kafka-configs"):
        broker().start()


def test_a_used_directory_does_not_hide_a_faulty_static_store(broker):
    with broker():
        pass
    with pytest.raises(ConfigError, match=r"listener SSL: cannot load '/absent\.pem'"):
        broker({"ssl.keystore.location": "/absent.pem"}).start()


def test_only_the_named_listener_changes(broker, authority, tmp_path):
    other = Authority(tmp_path, "other")
    listeners = {
        "listeners": "SSL://127.0.0.1:0,OUT://127.0.0.1:0",
        "listener.security.protocol.map": "OUT:SSL",
        "ssl.client.auth": "required",
    }
    ann, bob = trusting(authority, authority.issue("ann")), trusting(authority, other.issue("bob"))
    with broker(listeners) as node:
        values = of_listener("out", truststore_location=other.path)
        assert not alter(node.connect(tls=ann), THIS_BROKER, values)
        assert (is_served(node, ann), is_served(node, bob)) == (True, False)
        node.address = str(node.node.endpoints["OUT"].bound)
        assert (is_served(node, ann), is_served(node, bob)) == (False, True)


def test_a_cluster_moves_to_another_authority(settings, authority, tmp_path):
    successor, both = Authority(tmp_path, "successor"), tmp_path / "both.pem"
    both.write_text(authority.path.read_text() + successor.path.read_text())
    renewed = successor.issue("renewed", "CN=broker")
    admin = trusting(authority, authority.issue("admin"))
    admin.load_verify_locations(successor.path)
    steps = (
        of_ssl(truststore_location=both),
        of_ssl(keystore_location=renewed),
        of_ssl(truststore_location=successor.path),
    )
    with EmbeddedCluster(2, settings | {"ssl.client.auth": "required"}) as cluster:
        for values in steps:
            for node in 1, 2:
                with Wire(cluster.address_of(node), tls=admin) as wire:
                    assert not alter(wire, (ResourceType.BROKER, str(node)), values)
        cluster.stop_node(2)
        cluster.start_node(2)
        cluster.create_topic("t", 2, {"min.insync.replicas": 2})
        for partition in 0, 1:
            cluster.produce("t", "replicated", partition=partition)
        assert len(cluster.read("t", 2)) == 2
