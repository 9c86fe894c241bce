"""Who may use the registry: logins, certificates, ACLs by subject, and the audit log."""

import asyncio
import json
import ssl

import pytest

from kbroker.extensions.registry.access import SubjectAccess
from kbroker.security.acls import Operation, Permission, Resource
from kbroker.system.scheduler import Pacer
from kbroker.testing import EmbeddedBroker
from tests.support.certificates import Authority, trusting
from tests.support.commands import Commands
from tests.support.oauth import WITH_OAUTH
from tests.support.registry_port import STRING, RegistryPort
from tests.support.secured import (
    add_acls,
    add_user,
    allowing,
    java_settings,
    log_in,
    properties_file,
    settings_for,
    tls_settings,
)
from tests.support.snippets import blocks, shell
from tests.support.waiting import wait_until
from tests.support.wire import Wire

LONG = {"schema": '"long"'}
DENIED = 403, 40301


class Secured:
    """`admin` has registered a string as `orders-value`, with id 1, and a long as `secret`."""

    def __init__(self, broker, wire, audit_path):
        self.broker, self._wire, self._audit_path = broker, wire, audit_path
        self.admin = RegistryPort(broker.schema_registry_url, "admin")
        self.admin("POST", "/subjects/orders-value/versions", STRING)
        self.admin("POST", "/subjects/secret/versions", LONG)

    def user(self, name, *rights):
        add_user(self._wire, name)
        self.allow(name, *rights)
        return RegistryPort(self.broker.schema_registry_url, name)

    def allow(self, name, *rights):
        add_acls(self._wire, *(allowing(name, *each) for each in rights))

    def deny(self, name, *right):
        add_acls(self._wire, allowing(name, *right)._replace(permission=Permission.DENY))

    def audited(self, user):
        events = map(json.loads, self._audit_path.read_text().splitlines())
        return [each for each in events if each["user"] == user]


@pytest.fixture
def secured(tmp_path):
    settings = settings_for("SASL_PLAINTEXT") | {"audit.log.file": tmp_path / "audit"}
    with EmbeddedBroker(settings) as broker, Wire(broker.bootstrap_servers) as wire:
        log_in(wire, "admin")
        yield Secured(broker, wire, tmp_path / "audit")


def on(subject, operation):
    return operation, Resource.TOPIC, f"@{subject}"


def test_a_login_is_needed_on_both_ports_and_for_every_path(secured):
    broker = secured.broker
    for url, prefix in (broker.schema_registry_url, ""), (broker.http_url, "/v1/registry"):
        for login in (), ("admin", "wrong"):
            port = RegistryPort(url, *login, prefix=prefix)
            assert {port.error("GET", p)[:2] for p in ("/subjects", "/nothing")} == {(401, 401)}
        with port.open("GET", "/subjects") as reply:
            assert reply.headers["WWW-Authenticate"].startswith("Basic ")
        assert RegistryPort(url, "admin", prefix=prefix)("GET", "/schemas/ids/1")


def test_a_bearer_token_logs_in():
    with EmbeddedBroker(WITH_OAUTH) as broker:
        port = RegistryPort(broker.schema_registry_url)
        valid = {"Authorization": f"Bearer {broker.oauth_token('ann', 60)}"}
        assert port("GET", "/subjects", None, valid) == []
        assert port.error("GET", "/subjects")[0] == 401
        broker.advance_clock(3600)
        assert port.error("GET", "/subjects", None, valid)[0] == 401


def test_a_client_certificate_names_the_user(tmp_path):
    authority = Authority(tmp_path)
    settings = {
        **settings_for("SSL"),
        **tls_settings(authority),
        "ssl.client.auth": "required",
        "super.users": "User:CN=ann",
    }
    with EmbeddedBroker(settings) as broker:
        url = broker.schema_registry_url
        assert url.startswith("https://")
        ann, bob, nobody = (
            RegistryPort(url, tls=trusting(authority, name and authority.issue(name)))
            for name in ("ann", "bob", None)
        )
        assert ann("POST", "/subjects/s/versions", STRING)["id"] == 1
        assert bob.error("POST", "/subjects/s/versions", STRING)[:2] == DENIED
        with pytest.raises((ssl.SSLError, ConnectionError)):
            nobody("GET", "/subjects")


def test_the_docs_command_allows_subjects_by_prefix(secured, tmp_path):
    shop = secured.user("shop")
    login = str(properties_file(tmp_path / "admin.properties", java_settings("admin")))
    (command,) = (b for b in blocks("docs/schema-registry.md") if b.startswith("kbroker acls"))
    variables = {"KBROKER_BOOTSTRAP": secured.broker.bootstrap_servers}
    shell(command.splitlines()[0], tmp_path, KBROKER_COMMAND_CONFIG=login, **variables)
    assert shop("POST", "/subjects/orders-key/versions", STRING)["id"] == 1
    assert shop("GET", "/subjects") == ["orders-key", "orders-value"]
    assert shop.error("POST", "/subjects/orders/versions", STRING)[:2] == DENIED

    commands = Commands(secured.broker.bootstrap_servers)
    acls = "acls", "add", "--command-config", login, "--user", "shop", "--operation", "describe"
    commands(*acls, "--subject", "*")
    commands(*acls, "--subject", "orders-key", "--deny")
    assert shop("GET", "/subjects/secret/versions/1")["id"] == 2
    for spelling in "orders-key", ":.:orders-key":
        assert shop.error("GET", f"/subjects/{spelling}/versions/1")[:2] == DENIED
    assert shop.error("GET", "/contexts/./subjects/orders-key/versions/1")[:2] == DENIED


def test_a_right_on_a_topic_is_none_on_a_subject(secured):
    ann = secured.user("ann", (Operation.ALL, Resource.TOPIC, "orders-value"))
    assert ann.error("GET", "/subjects/orders-value/versions/1")[:2] == DENIED


ROUTES = [
    ("GET", "/schemas/ids/2", None, Operation.DESCRIBE),
    ("GET", "/schemas/ids/2/schema", None, Operation.DESCRIBE),
    ("GET", "/subjects/secret/versions/1", None, Operation.DESCRIBE),
    ("GET", "/subjects/secret/versions/latest/schema", None, Operation.DESCRIBE),
    ("POST", "/subjects/secret", LONG, Operation.DESCRIBE),
    ("POST", "/compatibility/subjects/secret/versions", LONG, Operation.DESCRIBE),
    ("POST", "/subjects/secret/versions", LONG, Operation.WRITE),
    ("GET", "/config/secret?defaultToGlobal=true", None, Operation.DESCRIBE_CONFIGS),
    ("PUT", "/config/secret", {"compatibility": "NONE"}, Operation.ALTER_CONFIGS),
    ("PUT", "/mode/secret", {"mode": "READWRITE"}, Operation.ALTER_CONFIGS),
    ("DELETE", "/config/secret", None, Operation.ALTER_CONFIGS),
    ("DELETE", "/subjects/secret", None, Operation.DELETE),
]


def test_each_route_takes_its_right_on_the_subject(secured):
    for number, (*request, operation) in enumerate(ROUTES):
        user = secured.user(f"user{number}", on("orders-value", Operation.ALL))
        assert user.error(*request)[:2] == DENIED, request
        secured.allow(f"user{number}", on("secret", operation))
        user(*request)


def test_lists_leave_out_what_the_user_may_not_see(secured):
    secured.admin("POST", "/subjects/also-secret/versions", STRING)
    ann = secured.user("ann", on("orders-value", Operation.READ))
    assert ann("GET", "/subjects") == ann("GET", "/schemas/ids/1/subjects") == ["orders-value"]
    assert [each["subject"] for each in ann("GET", "/schemas")] == ["orders-value"]
    assert ann("GET", "/schemas/ids/1/versions") == [{"subject": "orders-value", "version": 1}]


def test_the_global_config_takes_a_right_on_the_cluster(secured):
    ann = secured.user("ann", (Operation.ALL, Resource.TOPIC, "*"))
    requests = ("/config", {"compatibility": "NONE"}), ("/mode", {"mode": "READONLY"})
    assert {ann.error("PUT", *each)[:2] for each in requests} == {DENIED}
    secured.allow("ann", (Operation.ALTER_CONFIGS, Resource.CLUSTER, "kafka-cluster"))
    assert [ann("PUT", *each) for each in requests] == [body for _, body in requests]


def test_changes_and_denials_are_audited_and_reads_are_not(secured):
    ann = secured.user("ann", on("new", Operation.ALL))
    ann("POST", "/subjects/new/versions", {"schema": '"boolean"'})
    ann("GET", "/subjects/new/versions/1")
    ann.error("DELETE", "/subjects/secret")
    wait_until(lambda: any(each["kind"] == "refusal" for each in secured.audited("ann")))
    change, refusal = secured.audited("ann")
    assert (change["api"], change["host"]) == ("SchemaRegistry", "127.0.0.1")
    assert change["request"]["subject"] == "new" and "boolean" not in json.dumps(change)
    assert (refusal["operation"], refusal["name"]) == ("DELETE", "@secret")


def test_an_open_registry_beyond_loopback_is_warned_of(caplog):
    with EmbeddedBroker({"schema.registry.listener": "0.0.0.0:0"}):
        assert "the schema registry has no authentication" in caplog.text


def test_an_alias_a_context_or_a_reference_shows_no_other_subject(secured):
    secured.admin("POST", "/subjects/:.c:mine/versions", {"schema": '"int"'})
    ann = secured.user("ann", on("mine", Operation.ALL), on("alias", Operation.ALL))
    ann("PUT", "/config/alias", {"alias": "secret"})
    assert ann.error("GET", "/subjects/alias/versions/1")[:2] == DENIED
    assert ann.error("POST", "/subjects/alias/versions", LONG)[:2] == DENIED
    assert ann("GET", "/schemas?aliases=true") == []
    assert ann.error("GET", "/subjects/mine/versions/1")[1] == 40401
    assert ann.error("GET", "/schemas/ids/1?subject=mine")[:2] == DENIED
    assert ann("GET", "/contexts") == ["."]
    referring = STRING | {"references": [{"name": "n", "subject": "secret", "version": 1}]}
    for path in (
        "/subjects/mine",
        "/subjects/mine/versions",
        "/compatibility/subjects/mine/versions",
    ):
        assert ann.error("POST", path, referring)[:2] == DENIED


def test_skipping_the_compatibility_check_takes_the_right_to_configure(secured):
    ann = secured.user("ann", on("secret", Operation.WRITE))
    assert ann.error("POST", "/subjects/secret/versions?force=true", STRING)[:2] == DENIED
    secured.allow("ann", on("secret", Operation.ALTER_CONFIGS))
    assert ann("POST", "/subjects/secret/versions?force=true", STRING)["version"] == 2


def test_the_loop_turns_while_the_subjects_of_a_schema_are_checked(secured, monkeypatch):
    for number in range(5):
        secured.admin("POST", f"/subjects/secret-{number}/versions", LONG)
    ann, may, events = secured.user("ann"), SubjectAccess.may, []

    def checking(*arguments):
        events.append("check")
        asyncio.get_running_loop().call_soon(events.append, "turn")
        return may(*arguments)

    monkeypatch.setattr(SubjectAccess, "may", checking)
    monkeypatch.setattr(Pacer, "is_due", True)
    assert ann.error("GET", "/schemas/ids/2/schema")[:2] == DENIED
    assert len(events) >= 12 and events == ["check", "turn"] * (len(events) // 2)


def test_the_registry_works_for_a_user_who_is_denied_its_topic(secured):
    ann = secured.user("ann", (Operation.ALL, Resource.TOPIC, "*"))
    secured.deny("ann", Operation.ALL, Resource.TOPIC, "_schemas")
    assert ann("POST", "/subjects/new/versions", {"schema": '"boolean"'})["id"] == 3
