"""PKCS 12 stores. compat/tools/test_key_stores.py has those that keytool and openssl make."""

import logging
import sys
import tempfile

import pytest
from confluent_kafka import Producer

from kbroker.errors import ConfigError
from kbroker.pipeline.partition_producer import librdkafka_settings
from tests.support.certificates import Authority, pkcs12_of, trusting
from tests.support.commands import Commands
from tests.support.node import RunningNode
from tests.support.secured import is_served, properties_file, tls_settings


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def stores(authority):
    return {
        "ssl.keystore.location": pkcs12_of(authority.issue("broker"), "key-hush", authority.path),
        "ssl.keystore.password": "key-hush",
        "ssl.truststore.location": pkcs12_of(authority.path, "trust-hush"),
        "ssl.truststore.password": "trust-hush",
    }


@pytest.fixture
def broker(tmp_path, stores):
    usual = {"listeners": "SSL://127.0.0.1:0", "ssl.client.auth": "required", **stores}
    return lambda settings=None: RunningNode(tmp_path / "data", usual | (settings or {}))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"ssl.keystore.type": "PKCS12", "ssl.key.password": "key-hush"},
        {"ssl.keystore.type": "JKS", "ssl.truststore.type": "jks"},
    ],
)
def test_the_content_decides_the_format(broker, authority, tmp_path, settings, caplog):
    caplog.set_level(logging.INFO)
    owns = authority.issue("ann"), Authority(tmp_path, "other").issue("bob")
    with broker(settings) as node:
        assert [is_served(node, trusting(authority, own)) for own in owns] == [True, False]
    assert "ssl.keystore.password" in caplog.text and "hush" not in caplog.text


def test_the_commands_read_them_too(broker, stores, tmp_path):
    file = properties_file(tmp_path / "client.txt", {"security.protocol": "SSL", **stores})
    with broker() as node:
        Commands(node.address)("topics", "create", "t", "--command-config", file)
        assert "t" in node.node.image.topics


@pytest.mark.parametrize("is_pem", [False, True])
def test_the_pipelines_producer_reads_them_too(broker, stores, authority, is_pem):
    with broker() as node:
        java = {"bootstrap.servers": node.address, "security.protocol": "SSL"}
        java |= tls_settings(authority, "ann") if is_pem else stores
        producer = Producer(librdkafka_settings({k: str(v) for k, v in java.items()}))
        assert producer.list_topics(timeout=30).brokers


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"ssl.keystore.password": "not-hush"}, "broker.p12': ssl.keystore.password is wrong"),
        ({"ssl.keystore.password": ""}, "ssl.keystore.password is not set"),
        ({"ssl.keystore.password": "hush\0hush"}, "must not have a NUL"),
        ({"ssl.key.password": "not-hush"}, "ssl.key.password is wrong"),
        ({"ssl.truststore.password": "not-hush"}, "ssl.truststore.password is wrong"),
    ],
)
def test_a_wrong_password_is_named_and_not_shown(broker, settings, words):
    with pytest.raises(ConfigError, match=words) as error:
        broker(settings).start()
    assert "hush" not in str(error.value)


def test_an_inline_key_with_a_wrong_password(broker, authority):
    text = authority.issue("locked", password=b"open-sesame").read_text()
    with pytest.raises(ConfigError, match=r"\(not readable\).*ssl\.key\.password"):
        broker({"ssl.keystore.key": text, "ssl.key.password": "wrong"}).start()


def test_a_truststore_is_no_keystore(broker, stores):
    swapped = {
        f"ssl.keystore.{name}": stores[f"ssl.truststore.{name}"]
        for name in ("location", "password")
    }
    with pytest.raises(ConfigError, match="holds no key"):
        broker(swapped).start()


def test_half_a_store_is_damaged(broker, stores):
    path = stores["ssl.keystore.location"]
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ConfigError, match="the file is damaged"):
        broker().start()


def test_without_the_library_it_names_the_extra(broker, monkeypatch):
    monkeypatch.setitem(sys.modules, "cryptography.hazmat.primitives.serialization.pkcs12", None)
    with pytest.raises(ConfigError, match=r"pip install 'kbroker\[keystores\]'"):
        broker().start()


def test_a_keys_chain_is_not_trusted(broker, authority, stores, tmp_path):
    same = {
        f"ssl.truststore.{name}": stores[f"ssl.keystore.{name}"]
        for name in ("location", "password")
    }
    owns = tmp_path / "broker.pem", authority.issue("ann")
    with broker(same) as node:
        assert [is_served(node, trusting(authority, own)) for own in owns] == [True, False]


@pytest.mark.parametrize("is_inline", [False, True])
def test_a_key_needs_no_temporary_file(broker, authority, tmp_path, monkeypatch, is_inline):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    own = authority.issue("ann")
    with broker({"ssl.keystore.key": own.read_text()} if is_inline else {}) as node:
        assert is_served(node, trusting(authority, own))
