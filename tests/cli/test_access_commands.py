"""The set-up of docs/security.md, line by line, and the commands against it."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from kbroker.testing import EmbeddedBroker, EmbeddedCluster
from tests.generated_docs import DOCS
from tests.support.certificates import Authority
from tests.support.commands import Commands
from tests.support.secured import java_settings, properties_file, settings_for, tls_settings


class As(Commands):
    def __init__(self, user, address, folder, authority, mechanism="PLAIN"):
        super().__init__(address)
        settings = java_settings(user, authority, mechanism)
        self._address += [
            "--command-config",
            str(properties_file(folder / f"{user}.txt", settings)),
        ]


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def secured(authority):
    return settings_for("SASL_SSL") | tls_settings(authority)


def test_users_acls_and_quotas_come_back_from_a_backup(tmp_path, authority, secured):
    def listings(admin):
        return [admin.json(kind, "list") for kind in ("users", "acls", "quotas")]

    with EmbeddedBroker(secured, topics=["orders"]) as broker:
        admin = As("admin", broker.bootstrap_servers, tmp_path, authority)
        admin("users", "set", "ann", stdin=b"ann-secret\r\n")
        admin("acls", "add", "--user", "ann", "--consumer", "--topic", "ord", "--prefixed")
        admin("quotas", "set", "--user", "*", "--fetch", 1_000_000)
        broker.produce("orders", "first")
        before = listings(admin)
        assert before[2] == [{"user": "*", "client_id": "", "produce": None, "fetch": 1_000_000}]
        admin("backup", tmp_path / "all.kbackup")
    assert b"ann-secret" not in (tmp_path / "all.kbackup").read_bytes()
    Commands()("restore", tmp_path / "all.kbackup", "--data-dir", tmp_path / "restored")
    with EmbeddedBroker(secured, data_dir=tmp_path / "restored") as broker:
        admin = As("admin", broker.bootstrap_servers, tmp_path, authority)
        ann = As("ann", broker.bootstrap_servers, tmp_path, authority, "SCRAM-SHA-512")
        assert listings(admin) == before
        assert ann("consume", "orders") == "first\n"
        assert "lacks a right" in ann.error("users", "list")
        assert "no ACL is exactly that" in admin.error(
            "acls", "remove", "--user", "ann", "--consumer", "--topic", "ord"
        )
        admin("acls", "remove", "--user", "ann", "--all")
        admin("quotas", "delete", "--user", "*")
        admin("users", "delete", "ann")
        assert listings(admin) == [[], [], []]
        assert "the name or the password is wrong" in ann.error("ping")


def test_the_import_reaches_a_secured_source_and_follows_its_rights(tmp_path, authority, secured):
    importing = "import-kafka", "--data-dir", tmp_path / "imported"
    with EmbeddedBroker(secured, topics=["orders"]) as source:
        source.produce("orders", "first")
        admin = As("admin", source.bootstrap_servers, tmp_path, authority)
        ann = As("ann", source.bootstrap_servers, tmp_path, authority)
        admin("users", "set", "ann", stdin=b"ann-secret")
        admin("acls", "add", "--user", "ann", "--consumer", "--topic", "orders")
        assert "lacks a right" in ann.error(*importing)
        admin(*importing)
        admin("acls", "remove", "--user", "ann", "--all")
        admin("users", "delete", "ann")
        admin(*importing)
    with EmbeddedBroker(secured, data_dir=tmp_path / "imported") as broker:
        assert [each.value for each in broker.read("orders", 1)] == [b"first"]
        admin = As("admin", broker.bootstrap_servers, tmp_path, authority)
        assert admin.json("users", "list") == admin.json("acls", "list") == []


def test_listen_does_not_take_the_place_of_a_secured_listener(serve):
    code, _, log = serve("--set=listeners=SASL_PLAINTEXT://127.0.0.1:0").finish()
    assert code == 2 and "--listen would serve without TLS or SASL" in log


def test_a_client_that_is_set_up_wrongly_is_told_how(tmp_path, authority):
    with EmbeddedBroker(settings_for("SASL_SSL") | tls_settings(authority)) as broker:
        address = broker.bootstrap_servers
        assert "may want TLS" in Commands(address).error("topics", "list")
        assert "is not trusted" in As(
            "admin", address, tmp_path, Authority(tmp_path, "other")
        ).error("ping")
    with EmbeddedBroker(settings_for("SASL_PLAINTEXT")) as broker:
        assert "may want a SASL login" in Commands(broker.bootstrap_servers).error("topics", "list")
    with EmbeddedBroker() as broker:
        assert "has no SASL" in As("admin", broker.bootstrap_servers, tmp_path, None).error("ping")
        assert "authorizer.class.name" in Commands(broker.bootstrap_servers).error("acls", "list")
    assert "give a password" in Commands().error("users", "set", "ann", code=2)


def test_secured_nodes_replicate_and_renew_their_logins(secured):
    renewing = {"connections.max.reauth.ms": 3_600_000, "min.insync.replicas": 2}
    with EmbeddedCluster(3, secured | renewing, topics=["t"]) as cluster:
        for node in 1, 2, 3:
            cluster.move_leader("t", 0, node)
            cluster.produce("t", node)
            cluster.advance_clock(3600)
        assert len(cluster.read("t", 3)) == 3


def test_workers_need_a_login_of_their_own(serve, tmp_path, authority, secured):
    def start(settings):
        return serve(
            "--workers",
            2,
            "--config",
            properties_file(tmp_path / "server.txt", settings),
            listen=False,
        )

    code, _, log = start({"listeners": "SASL_PLAINTEXT://127.0.0.1:0"}).finish()
    assert code == 2 and "brokers log in to one another" in log
    admin = As("admin", start(secured).ready(), tmp_path, authority)
    admin("produce", "t", stdin=b"first\n")
    assert admin("consume", "t", "--group", "g") == "first\n"


def test_the_worked_set_up(tmp_path, serve):
    page = (DOCS / "security.md").read_text()
    prepare, start, use = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run(script, **variables):
        environment = os.environ | {"PATH": path, **variables}
        ended = subprocess.run(
            ["sh", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert ended.returncode == 0, ended.stderr
        return ended

    run(prepare)
    program = serve(*start.split()[2:], "--set=listeners=SASL_SSL://localhost:0", listen=False)
    ended = run(use, KBROKER_BOOTSTRAP=program.ready())
    assert ended.stdout.endswith("first\n")
    assert "TOPIC_AUTHORIZATION_FAILED" in ended.stderr
    assert program.finish(signal.SIGTERM)[0] == 0
