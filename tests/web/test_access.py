import pytest

from kbroker.security.acls import CLUSTER_NAME, Acl, Operation, PatternType, Permission, Resource
from tests.support.http import WITH_HTTP, Http
from tests.support.secured import SecuredNode, add_acls, allowing

READ = {"principal": "User:ann", "operation": "read", "resource": "topic", "name": "t"}
ADMINISTER = {"principal": "User:ann", "operation": "alter", "resource": "cluster"}


@pytest.fixture
def secured(tmp_path):
    with SecuredNode(tmp_path / "data", WITH_HTTP | {"audit.log.file": tmp_path / "audit"}) as node:
        yield node


@pytest.fixture
def admin(secured):
    return Http(secured.web.url, "admin")


def warnings(api, path, body):
    return " ".join(api("POST", path, body | {"dry_run": True})["warnings"])


def test_a_users_password_works_and_appears_nowhere(secured, admin, tmp_path, caplog):
    caplog.set_level("DEBUG")
    user = {"user": "a/../b"}
    said = [admin("POST", "/v1/users", user | {"password": "hunter2"}), admin.get("/v1/users")]
    assert [each["user"] for each in said[1]["users"]] == [user["user"]]
    new = Http(secured.web.url, user["user"], "hunter2")
    assert new.get("/v1/access")["cluster_rights"] == []
    assert "password is replaced" in warnings(admin, "/v1/users", user)
    for bad in "hunter2\0", "hunter2" * 1000, "", ["hunter2"]:
        said.append(admin.error("POST", "/v1/users", user | {"password": bad}))
        assert said[-1][0] == 400
    admin("POST", "/v1/users/delete", user)
    assert admin.error("POST", "/v1/users/delete", user)[0] == 404
    assert new.error("GET", "/v1/access")[0] == 401
    secured.stop()
    audit = (tmp_path / "audit").read_text()
    assert "AlterUserScramCredentials" in audit and "hunter2" not in f"{said}{audit}{caplog.text}"


def test_deleting_a_listed_acl_removes_exactly_that_one(secured, admin):
    acls = [
        Acl(resource, name, pattern, principal, "*", Operation.ALL, Permission.ALLOW)
        for resource in (Resource.TOPIC, Resource.GROUP)
        for name in ("t", "*", "#", "#*", "#room", "@", "@t-value")
        for pattern in PatternType
        for principal in ("User:*", "Group:x")
    ]
    add_acls(secured.admin, *acls)
    left = admin.get("/v1/acls")["acls"]
    assert len(left) == len(acls)
    while left:
        admin("POST", "/v1/acls/delete", gone := left.pop())
        assert admin.get("/v1/acls")["acls"] == left
    assert admin.error("POST", "/v1/acls/delete", gone)[0] == 404


def test_channels_and_subjects_are_stored_as_the_commands_store_them(secured, admin):
    admin("POST", "/v1/acls", READ | {"resource": "channel", "name": "*"})
    admin("POST", "/v1/acls", READ | {"resource": "subject"})
    stored = [acl[1:3] for acl in secured.node.image.security.acls]
    assert stored == [("#", PatternType.PREFIXED), ("@t", PatternType.LITERAL)]
    for bad in {"host": "example.org"}, {"principal": "ann"}, {"name": ""}, {"operation": "any"}:
        assert admin.error("POST", "/v1/acls", READ | bad)[0] == 400


def test_a_lockout_is_warned_of(secured):
    secured.new_user("ann", allowing("ann", Operation.ALTER, Resource.CLUSTER, CLUSTER_NAME))
    ann, denial = Http(secured.web.url, "ann"), {"principal": "User:*", "permission": "deny"}
    assert "locks you out" in warnings(ann, "/v1/acls/delete", ADMINISTER)
    assert "locks you out" in warnings(ann, "/v1/acls", ADMINISTER | denial)
    assert "locks you out" in warnings(ann, "/v1/users/delete", {"user": "ann"})
    assert not warnings(ann, "/v1/acls", ADMINISTER | denial | {"host": "192.0.2.0/24"})
    ann("POST", "/v1/acls", ADMINISTER | {"operation": "all"})
    assert not warnings(ann, "/v1/acls/delete", ADMINISTER)


def test_the_end_of_allow_all_and_its_return_are_warned_of(tmp_path):
    with SecuredNode(tmp_path, WITH_HTTP | {"allow.everyone.if.no.acl.found": True}) as node:
        node.new_user("bob")
        bob, prefixed = Http(node.web.url, "bob"), READ | {"pattern": "prefixed"}
        assert "locks you out" in warnings(bob, "/v1/acls", ADMINISTER)
        assert "ends allow-all" in warnings(bob, "/v1/acls", READ)
        bob("POST", "/v1/acls", READ)
        assert not warnings(bob, "/v1/acls", READ | {"operation": "write"})
        assert "ends allow-all" in warnings(bob, "/v1/acls", prefixed)
        assert "returns to allow-all" in warnings(bob, "/v1/acls/delete", READ)


def test_a_user_without_rights_sees_and_changes_nothing(secured):
    secured.new_user("eve")
    eve = Http(secured.web.url, "eve")
    for method, path, body in [
        *(("GET", f"/v1/{name}", None) for name in ("users", "acls", "quotas")),
        *(("POST", f"/v1/users{end}", {"user": "eve", "dry_run": True}) for end in ("", "/delete")),
        ("POST", "/v1/users", {"user": "admin", "password": "mine"}),
        ("POST", "/v1/users/delete", {"user": "eve"}),
        ("POST", "/v1/acls", READ),
        ("POST", "/v1/acls", READ | {"dry_run": True}),
        ("POST", "/v1/acls/delete", READ),
        ("POST", "/v1/quotas", {"user": "eve", "fetch": None}),
        ("POST", "/v1/moves/cancel", {"topic": "t", "partition": 0}),
        ("POST", "/v1/elections", None),
    ]:
        assert eve.error(method, path, body)[0] == 403, path
    assert eve.get("/v1/brokers")["moves"] is None


def test_an_open_broker_says_so_and_has_quotas(api):
    found = api.get("/v1/access")
    assert not found["has_logins"] and not found["has_acls"]
    assert api.error("POST", "/v1/acls", READ)[0] == 409
    quotas = [{"user": None, "produce": 2**40}, {"user": "*", "client_id": "", "produce": 5}]
    for each in quotas:
        api("POST", "/v1/quotas", each)
    assert api.get("/v1/quotas")["quotas"] == [each | {"fetch": None} for each in quotas]
    api("POST", "/v1/quotas", {"user": None, "produce": None})
    assert [each["user"] for each in api.get("/v1/quotas")["quotas"]] == ["*"]
    for bad in {"produce": 1}, {"user": "a"}, {"user": "a", "fetch": 0}, {"user": 1, "fetch": 1}:
        assert api.error("POST", "/v1/quotas", bad)[0] == 400
