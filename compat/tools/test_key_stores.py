"""Key and trust stores as keytool and openssl make them."""

import os
import shlex
import subprocess

import pytest

from compat.harness.programs import require
from kbroker.errors import ConfigError
from tests.support.certificates import Authority, pkcs12_of, trusting
from tests.support.node import RunningNode
from tests.support.secured import is_served

PASSWORD = "store-secret"


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


def run(program, *arguments, typed=""):
    """In a session of its own, a program has no terminal, and prompts on its standard input."""
    ended = subprocess.run(
        [require(program), *map(str, arguments)],
        input=typed,
        capture_output=True,
        text=True,
        env=os.environ | {"PASSWORD": PASSWORD, "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1"},
        start_new_session=True,
        timeout=120,
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr


def add_authority(authority, store, *options):
    entry = "-alias", "CARoot", "-file", authority.path, "-noprompt"
    run("keytool", "-importcert", *entry, "-keystore", store, "-storepass", PASSWORD, *options)


def copy_key(authority, store, *options):
    source = pkcs12_of(authority.issue("broker"), PASSWORD, authority.path)
    stores = "-srckeystore", source, "-destkeystore", store, "-alias", "own"
    passwords = "-srcstorepass", PASSWORD, "-deststorepass", PASSWORD
    run("keytool", "-importkeystore", *stores, *passwords, *options)


def broker(folder, keystore, truststore, others=None):
    settings = {"listeners": "SSL://127.0.0.1:0", "ssl.client.auth": "required"}
    for kind, path in ("keystore", keystore), ("truststore", truststore):
        values = {"location": path, "password": PASSWORD, "type": "JKS"}
        settings |= {f"ssl.{kind}.{name}": value for name, value in values.items()}
    return RunningNode(folder / "data", settings | (others or {}))


def serves_the_authoritys_client(node, authority):
    with node:
        return is_served(node, trusting(authority, authority.issue("ann")))


def test_keytools_default_format_under_the_name_jks(authority, tmp_path):
    keystore, truststore = tmp_path / "keystore.jks", tmp_path / "truststore.jks"
    copy_key(authority, keystore)
    add_authority(authority, truststore)
    assert serves_the_authoritys_client(broker(tmp_path, keystore, truststore), authority)
    assert not serves_the_authoritys_client(broker(tmp_path, keystore, keystore), authority)
    add_authority(authority, keystore)
    assert serves_the_authoritys_client(broker(tmp_path, keystore, keystore), authority)


@pytest.mark.parametrize("options", [[], ["-legacy"]])
def test_openssls_stores(authority, tmp_path, options):
    keystore, truststore = tmp_path / "key.p12", tmp_path / "trust.p12"
    export = "openssl", "pkcs12", "-export", "-passout", f"pass:{PASSWORD}", *options
    run(*export, "-in", authority.issue("broker"), "-certfile", authority.path, "-out", keystore)
    run(*export, "-in", authority.path, "-nokeys", "-out", truststore)
    assert serves_the_authoritys_client(broker(tmp_path, keystore, truststore), authority)


@pytest.mark.parametrize("key_password", [PASSWORD, "key-secret"])
def test_the_command_in_the_error_converts_a_jks_store(authority, tmp_path, key_password):
    store = tmp_path / "team's store.jks"
    copy_key(authority, store, "-deststoretype", "JKS", "-destkeypass", key_password)
    with pytest.raises(ConfigError, match="is a JKS store") as error:
        broker(tmp_path, store, authority.path, {"ssl.key.password": key_password}).start()
    assert "secret" not in str(error.value).replace(str(tmp_path), "")
    command = shlex.split(str(error.value).partition("run: ")[2])
    run(*command, typed=f"{PASSWORD}\n" * 3 + f"{key_password}\n")
    converted = broker(tmp_path, store.with_suffix(".p12"), authority.path)
    assert serves_the_authoritys_client(converted, authority)


def test_a_jks_truststore_is_converted_too(authority, tmp_path):
    store, own = tmp_path / "truststore.jks", authority.issue("broker")
    add_authority(authority, store, "-storetype", "JKS")
    with pytest.raises(ConfigError, match=r"Point ssl\.truststore\.location at") as error:
        broker(tmp_path, own, store).start()
    run(*shlex.split(str(error.value).partition("run: ")[2]), typed=f"{PASSWORD}\n" * 3)
    converted = broker(tmp_path, own, store.with_suffix(".p12"))
    assert serves_the_authoritys_client(converted, authority)
