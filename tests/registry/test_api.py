"""Confluent's REST API, by plain HTTP."""

import hashlib
import json
from uuid import UUID

import pytest

from kbroker.extensions.registry.api.call import MAX_BODY_VALUES
from tests.support.registry_port import STRING, RegistryPort

INT, LONG = {"schema": '"int"'}, {"schema": '"long"'}
STRING_GUID = str(UUID(bytes=hashlib.md5(b'"string"').digest()))


class Api(RegistryPort):
    def get(self, path):
        return self("GET", path)

    def register(self, subject, body, query=""):
        reply = self("POST", f"/subjects/{subject}/versions?{query}", body)
        return reply["id"], reply["version"]

    def code(self, *request):
        status, code, _ = self.error(*request)
        assert status == int(str(code)[:3])
        return code


@pytest.fixture
def api(kafka_broker):
    return Api(kafka_broker.schema_registry_url)


def record(name="R", references=(), **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    text = json.dumps({"type": "record", "name": name, "fields": listed})
    keys = "name", "subject", "version"
    return {"schema": text, "references": [dict(zip(keys, r, strict=True)) for r in references]}


def test_each_reply_has_exactly_confluents_fields(api, kafka_broker):
    content = {"guid": STRING_GUID, "schema": '"string"'}
    place = {"subject": "s", "version": 1}
    spelled_out = {"schema": '{ "type": "string" }'}
    assert api("POST", "/subjects/s/versions", spelled_out) == {"id": 1, "version": 1, **content}
    whole = {"id": 1, **place, **content}
    assert api("POST", "/subjects/s", spelled_out) == whole
    assert [api.get(f"/subjects/s/versions/{v}") for v in (1, -1, "latest")] == [whole] * 3
    assert api.get("/schemas") == [whole]
    assert api.get("/schemas/ids/1") == api.get("/schemas/ids/1?format=") == {"schema": '"string"'}
    assert api.get("/schemas/ids/1?fetchMaxId=True")["maxId"] == 1
    assert api.get(f"/schemas/guids/{STRING_GUID}") == content
    assert api.get(f"/schemas/guids/{STRING_GUID}/ids") == [{"context": ".", "id": 1}]
    assert api.get("/schemas/ids/1/schema") == api.get("/subjects/s/versions/1/schema") == "string"
    assert (api.get("/"), api.get("//schemas/types/")) == ({}, ["JSON", "PROTOBUF", "AVRO"])
    assert api.get("/v1/metadata/id")["scope"]["clusters"]["kafka-cluster"]
    assert set(api.get("/v1/metadata/version")) == {"version", "commitId"}


def test_errors_have_confluents_codes_and_messages(api):
    api.register("s", STRING)
    for *request, code, message in [
        ("GET", "/subjects/t/versions", 40401, "Subject 't' not found."),
        ("POST", "/subjects/t", STRING, 40401, "Subject 't' not found."),
        ("GET", "/subjects/s/versions/2", 40402, "Version 2 not found."),
        ("POST", "/compatibility/subjects/s/versions/2", INT, 40402, "Version 2 not found."),
        ("GET", "/schemas/ids/9", 40403, "Schema 9 not found"),
        ("GET", "/schemas/ids/9/versions", 40403, "Schema not found"),
        ("GET", "/schemas/guids/g", 40403, "Schema g not found"),
        ("POST", "/subjects/s", INT, 40403, "Schema not found"),
        ("GET", "/config/s", 40408, "Subject 's' does not have subject-level compatibility"),
        ("GET", "/mode/s", 40409, "Subject 's' does not have subject-level mode"),
        ("DELETE", "/config/s", 40401, "Subject 's' not found."),
        ("POST", "/subjects/s/versions", INT, 409, "Schema being registered is incompatible"),
        ("POST", "/subjects/t/versions", {}, 42201, "Empty schema"),
        ("POST", "/subjects/s", {"schema": "{"}, 42201, "Invalid schema of type AVRO, details"),
        ("POST", "/subjects/s", INT | {"schemaType": "XML"}, 42201, "Invalid schema type XML"),
        ("GET", "/subjects/s/versions/0", 42202, "The specified version '0' is not a valid"),
        ("PUT", "/config", {"compatibility": "x"}, 42203, "Invalid compatibility level."),
        ("PUT", "/mode", {"mode": "x"}, 42204, "Invalid mode."),
        ("POST", "/subjects/a%0Ab/versions", INT, 42208, "The specified subject 'a\nb'"),
        ("POST", "/subjects/s/versions", {"schema": " " * 2**21}, 42209, "Register operation"),
        ("GET", "/associations/resources/-/orders", 404, "HTTP 404 Not Found"),
        ("GET", "/schemas/ids/one", 404, "HTTP 404 Not Found"),
        ("GET", "/subjects/s/nothing", 404, "HTTP 404 Not Found"),
        ("DELETE", "/schemas/ids/1", 405, "HTTP 405 Method Not Allowed"),
        ("DELETE", "/subjects/s/versions", 405, "HTTP 405 Method Not Allowed"),
    ]:
        _, answered, text = api.error(*request)
        assert (answered, text[: len(message)]) == (code, message), request[:2]


def test_a_bad_body_is_refused_with_its_cause(api):
    rules = {"domainRules": [{"name": "r", "type": "CEL", "mode": "UPGRADE"}]}
    for body, code, cause in [
        (b"", 422, "must not be null"),
        (b"{", 400, "not valid JSON"),
        (b"[" * 100_000, 400, "not valid JSON"),
        ([], 400, "must be a JSON object"),
        ({"schema": {"type": "int"}}, 400, "'schema' must be a string"),
        ({"schema": "\ud800"}, 400, "surrogate"),
        (INT | {"id": 2**31}, 400, "'id' must fit 32 bits"),
        (INT | {"references": [1]}, 400, "'references[]' must be an object"),
        (INT | {"references": [{}]}, 42201, "Invalid reference"),
        (INT | {"metadata": {"properties": {"k": []}}}, 400, "'properties.k' must be a string"),
        (INT | {"metadata": {"sensitive": [""] * MAX_BODY_VALUES}}, 400, "values"),
        (INT | {"metadata": {"properties": {"k": "v" * 10**6}}}, 42209, "too large"),
        (INT | {"ruleSet": rules}, 42210, "Domain rules can only be WRITE, READ, WRITEREAD"),
        (INT | {"schemaTagsToAdd": [{}]}, 42205, "tags"),
    ]:
        _, answered, message = api.error("POST", "/subjects/s/versions", body)
        assert answered == code and cause in message, message
    assert api.get("/subjects") == []


def test_a_schema_has_one_id_and_is_registered_once_in_a_subject(api):
    assert [api.register("s", each) for each in (INT, LONG, INT)] == [(1, 1), (2, 2), (1, 1)]
    assert api.register("t", LONG) == (2, 1)
    assert api.get("/schemas/ids/2/subjects") == ["s", "t"]
    assert api.get("/schemas/ids/2/versions?offset=1") == [{"subject": "t", "version": 1}]
    assert api.get("/schemas/ids/2?subject=t") == LONG
    assert api.get("/schemas/ids/1?subject=t") == INT
    listed = api.get("/schemas?latestOnly=true")
    assert [(each["subject"], each["version"]) for each in listed] == [("s", 2), ("t", 1)]
    assert api.get("/subjects?limit=1") == api.get("/subjects?subjectPrefix=s") == ["s"]


def test_normalizing_makes_two_spellings_one_schema(api):
    first = {"schema": '{"type":"string","a":1,"b":2}'}
    second = {"schema": '{"type":"string","b":2,"a":1}'}
    assert api.register("s", second, "normalize=True") == api.register("s", first) == (1, 1)
    assert api.code("POST", "/subjects/s?normalize=False", second) == 40403
    api("PUT", "/config", {"normalize": True})
    assert api("POST", "/subjects/s", second)["id"] == 1


def test_a_subject_may_hold_slashes(api):
    api.register("a%2Fb/c.proto", STRING)
    api.register("100%25%2Fversions", STRING)
    assert api.get("/subjects") == ["100%/versions", "a/b/c.proto"]
    assert api.get("/subjects/a/b/c.proto/versions/1")["id"] == 1
    assert api("POST", "/subjects/a/b/c.proto", STRING)["version"] == 1
    assert api("DELETE", "/subjects/100%25%2Fversions") == [1]


def test_a_version_is_deleted_softly_and_then_for_good(api):
    api.register("s", INT)
    api.register("s", LONG)
    assert api.code("DELETE", "/subjects/s/versions/2?permanent=true") == 40407
    assert "deleted" not in api.get("/subjects/s/versions/2?deleted=true")
    assert api("DELETE", "/subjects/s/versions/latest") == 2
    assert api.code("DELETE", "/subjects/s/versions/2") == 40406
    queries = "", "deleted=true", "deletedOnly=true", "deletedAsNegative=true"
    assert [api.get(f"/subjects/s/versions?{q}") for q in queries] == [[1], [1, 2], [2], [1, -2]]
    assert api.code("POST", "/subjects/s", LONG) == 40403
    assert api("POST", "/subjects/s?deleted=true", LONG)["deleted"]
    assert api.get("/schemas/ids/2") == LONG and api.get("/schemas/ids/2/subjects") == []
    assert api.register("s", LONG) == (2, 3)
    assert api.get("/subjects/s/versions?deleted=true") == [1, 3]
    api("DELETE", "/subjects/s/versions/3")
    assert api("DELETE", "/subjects/s/versions/3?permanent=true") == 3
    assert api.code("GET", "/schemas/ids/2") == 40403


def test_a_deleted_subject_takes_its_config_along_but_not_its_ids(api, kafka_broker):
    api.register("s", INT)
    api("PUT", "/config/s", {"compatibility": "FULL"})
    assert api.code("DELETE", "/subjects/s?permanent=true") == 40405
    assert api("DELETE", "/subjects/s") == [1]
    assert api.code("DELETE", "/subjects/s") == 40404
    assert (api.get("/subjects"), api.get("/subjects?deletedOnly=true")) == ([], ["s"])
    assert api("DELETE", "/subjects/s?permanent=true") == [1]
    kafka_broker.restart()
    assert api.code("GET", "/config/s") == 40408
    assert api.register("s", INT) == (2, 1)


@pytest.mark.parametrize("last", ["/subjects/s", "/subjects/s/versions/2"])
def test_the_soft_delete_of_the_last_version_removes_the_config_and_the_mode(api, last):
    api.register("s", INT)
    api.register("s", LONG)
    api("PUT", "/config/s", {"compatibility": "FULL"})
    api("PUT", "/mode/s", {"mode": "READWRITE"})
    api("DELETE", "/subjects/s/versions/1")
    assert api.get("/config/s") == {"compatibilityLevel": "FULL"}
    api("DELETE", last)
    assert (api.code("GET", "/config/s"), api.code("GET", "/mode/s")) == (40408, 40409)


def test_a_referenced_version_must_exist_and_cannot_be_deleted(api):
    outer = record("Outer", [("Inner", "inner", -1)], field="Inner")
    assert 'subject "inner"' in api.error("POST", "/subjects/outer/versions", outer)[2]
    api.register("inner", inner := record("Inner", a="int"))
    assert api.register("outer", outer) == api.register("outer", outer) == (2, 1)
    served = api.get("/schemas/ids/2")
    assert served["references"] == [{"name": "Inner", "subject": "inner", "version": 1}]
    written_out = record("Outer", field=json.loads(inner["schema"]))
    resolved = api.get("/schemas/ids/2?format=resolved")["schema"]
    assert json.loads(resolved) == json.loads(written_out["schema"])
    assert {api("POST", "/subjects/outer", each)["id"] for each in (served, written_out)} == {2}
    assert api.get("/subjects/inner/versions/1/referencedby") == [2]
    assert api.code("DELETE", "/subjects/inner") == 42206
    api("DELETE", "/subjects/outer")
    assert api.get("/subjects/inner/versions/1/referencedby") == []
    api("DELETE", "/subjects/inner")
    assert api.code("DELETE", "/subjects/inner?permanent=true") == 42206
    assert api.code("POST", "/subjects/other/versions", outer) == 42201


def test_compatibility_is_checked_against_the_versions_that_the_level_names(api):
    api("PUT", "/config/s", {"compatibility": "NONE"})
    api.register("s", record(a="string"))
    for number in range(9):
        api.register("s", record(a="int", **{f"b{number}": "int"}))
    new, path = record(a="long"), "/compatibility/subjects/s/versions"
    api("PUT", "/config/s", {"compatibility": "BACKWARD"})
    assert api("POST", path, new) == api("POST", f"{path}/latest", new) == {"is_compatible": True}
    assert api("POST", f"{path}/1", new) == {"is_compatible": False}
    api("PUT", "/config/s", {"compatibility": "BACKWARD_TRANSITIVE"})
    messages = api("POST", f"{path}?verbose=true", new)["messages"]
    assert "{oldSchemaVersion: 1}" in messages
    assert messages[-1] == "{validateFields: 'false', compatibility: 'BACKWARD_TRANSITIVE'}"
    assert api.code("POST", "/subjects/s/versions", new) == 409
    assert api.register("s", new, "force=true") == (11, 11)
    assert api.code("POST", path, {"schema": "{"}) == 42201
    assert not api("POST", f"{path}?verbose=true", {"schema": "{"})["is_compatible"]
    assert api("POST", "/compatibility/subjects/new/versions/latest", new)["is_compatible"]


def test_a_config_is_updated_field_by_field(api):
    assert api.get("/config") == {"compatibilityLevel": "BACKWARD"}
    assert api("PUT", "/config", {"compatibility": "full"}) == {"compatibility": "FULL"}
    assert api("PUT", "/config", {"normalize": True}) == {
        "normalize": True,
        "compatibility": "FULL",
    }
    assert api.get("/config/s?defaultToGlobal=true")["compatibilityLevel"] == "FULL"
    api("PUT", "/config/s", {"compatibility": "NONE"})
    assert api.get("/config/s") == {"compatibilityLevel": "NONE"}
    assert api.get("/config/s?defaultToGlobal=true")["normalize"]
    api("PUT", "/config", {"normalize": None})
    assert api("DELETE", "/config") == {"compatibilityLevel": "FULL"}
    assert api.get("/config") == {"compatibilityLevel": "BACKWARD"}


def test_metadata_and_rules_are_inherited_and_merged_with_the_configs(api):
    def properties(**values):
        return {"properties": values}

    rule = {"name": "r", "kind": "CONDITION", "mode": "WRITE", "type": "CEL", "disabled": False}
    config = {"defaultMetadata": properties(a="0", b="0"), "overrideMetadata": properties(c="2")}
    api("PUT", "/config/s", config | {"overrideRuleSet": {"domainRules": [rule]}})
    api.register("s", INT | {"metadata": properties(b="1", c="1")})
    assert api.register("s", LONG) == api.register("s", LONG) == (2, 2)
    found = api("POST", "/subjects/s", LONG)
    assert found["metadata"] == properties(a="0", b="1", c="2")
    assert found["ruleSet"] == {"domainRules": [rule]}
    assert api.register("s", {"metadata": properties(b="3")}) == (3, 3)
    assert api.get("/subjects/s/metadata?key=b&value=1") == found
    assert api.code("GET", "/subjects/s/metadata?key=b&value=9") == 40403
    assert (len(api.get("/schemas?ruleType=CEL")), api.get("/schemas?ruleType=X")) == (3, [])


def test_a_stated_version_must_be_the_next_and_is_kept_in_the_metadata(api):
    api.register("s", INT)
    assert api.code("POST", "/subjects/s/versions", INT | {"version": 3}) == 42201
    assert api.register("s", INT | {"version": -1}) == (1, 1)
    assert api.register("s", LONG | {"version": 2}) == (2, 2)
    found = api("POST", "/subjects/s", LONG)
    assert found["metadata"] == {"properties": {"confluent:version": "2"}}


def test_a_lookup_prefers_the_version_with_exactly_its_metadata(api):
    api.register("s", INT)
    assert api.register("s", INT | {"version": 2}) == (2, 2)
    assert api("POST", "/subjects/s", INT)["version"] == 1
    api("DELETE", "/subjects/s/versions/1")
    assert api("POST", "/subjects/s?deleted=true", INT)["version"] == 2


@pytest.mark.parametrize(
    "body",
    [
        record(a="int"),
        {"schemaType": "JSON", "schema": '{"properties": {"a": {}}}'},
        {"schemaType": "PROTOBUF", "schema": "message M { optional int32 a = 1; }"},
    ],
)
def test_validate_fields_keeps_reserved_names_unused_and_reserved(api, body):
    def reserving(names):
        return body | {"metadata": {"properties": {"confluent:reserved": names}}}

    def messages(names):
        path = "/compatibility/subjects/s/versions?verbose=true"
        return api("POST", path, reserving(names))["messages"]

    api.register("s", reserving("b"))
    assert messages("a") == []
    api("PUT", "/config/s", {"validateFields": True, "compatibility": "NONE"})
    assert messages("b, c") == []
    dropped, used, closing = messages("c, a")
    assert "reserved field b removed" in dropped and used.endswith("the reserved field a.")
    assert closing == "{validateFields: 'true', compatibility: 'NONE'}"
    assert api.code("POST", "/subjects/s/versions", reserving("a,b")) == 409


def test_only_versions_of_one_compatibility_group_are_compared(api):
    api("PUT", "/config/s", {"compatibilityGroup": "major"})
    one, two = ({"metadata": {"properties": {"major": each}}} for each in "12")
    api.register("s", INT | one)
    assert api.register("s", STRING | two) == (2, 2)
    assert api.code("POST", "/subjects/s/versions", STRING | one) == 409


def test_an_alias_stands_for_its_subject(api):
    api("PUT", "/config/short", {"alias": "long"})
    api.register("short", INT)
    assert api.get("/subjects") == ["long"]
    assert api.get("/subjects/short/versions/1")["subject"] == "long"
    assert api.get("/schemas?aliases=true&subjectPrefix=sh")[0]["aliases"] == ["short"]


def test_read_only_refuses_changes_but_finds_what_is_registered(api):
    api.register("s", INT)
    api("PUT", "/mode/t", {"mode": "READWRITE"})
    assert api("PUT", "/mode", {"mode": "READONLY"}) == api.get("/mode") == {"mode": "READONLY"}
    assert api.register("s", INT) == api.register("t", INT)
    assert api.code("POST", "/subjects/s/versions", LONG) == 42205
    assert api.code("DELETE", "/subjects/s") == api.code("PUT", "/config/s", {}) == 42205
    api("PUT", "/mode", {"mode": "READONLY_OVERRIDE"})
    assert api.error("POST", "/subjects/t/versions", LONG)[2] == "Subject t is in read-only mode"
    assert api.code("POST", "/subjects/:.c:t/versions", LONG) == 42205
    assert api.get("/mode/s") == api.get("/mode/t") == {"mode": "READONLY_OVERRIDE"}
    assert api("DELETE", "/mode?recursive=true") == {"mode": "READONLY_OVERRIDE"}
    assert api.code("GET", "/mode/t") == 40409


def test_an_import_keeps_ids_and_versions_and_overwrites_no_id(api):
    api.register("s", INT)
    assert api.code("POST", "/subjects/t/versions", LONG | {"id": 50}) == 42205
    assert api.code("PUT", "/mode", {"mode": "IMPORT"}) == 42205
    api("PUT", "/mode?force=true", {"mode": "IMPORT"})
    imported = STRING | {"id": 50, "version": 7}
    assert api.register("s", imported) == api.register("s", imported) == (50, 7)
    assert api.register("t", INT | {"id": 1}) == (1, 1)
    assert api.code("POST", "/subjects/t/versions", LONG) == 42205
    assert "Overwrite" in api.error("POST", "/subjects/t/versions", LONG | {"id": 50})[2]
    api("PUT", "/mode", {"mode": "READWRITE"})
    assert api.register("t", LONG) == (51, 2)
    api("DELETE", "/subjects/t")
    api("PUT", "/mode/t", {"mode": "IMPORT"})
    assert api.get("/subjects?deleted=true") == ["s"]


def test_an_import_cannot_close_a_circle_of_references(api):
    api.register("a", record("A"))
    api.register("b", record("B", [("A", "a", 1)], a="A"))
    api("PUT", "/mode?force=true", {"mode": "IMPORT"})
    for target in ("A", "a", 1), ("B", "b", 1):
        body = record("C", [target]) | {"id": 9, "version": 1}
        assert api.code("POST", "/subjects/a/versions", body) == 42206


def test_a_context_has_its_own_ids_subjects_and_config(api):
    api.register("s", record("Shared"))
    api.register(":.c:s", INT)
    assert api("POST", "/contexts/c/subjects/t/versions", LONG)["id"] == 2
    assert api.get("/contexts") == [".", ".c"]
    assert api.get("/subjects") == [":.c:s", ":.c:t", "s"]
    assert api.get("/contexts/.c/subjects") == [":.c:s", ":.c:t"]
    assert api.get("/contexts/./subjects") == [v["subject"] for v in api.get("/schemas")] == ["s"]
    for path in "/contexts/.c/schemas/ids/1", "/schemas/ids/1?subject=:.c:s":
        assert api.get(path)["schema"] == '"int"'
    assert api.code("GET", "/schemas/ids/2") == 40403
    assert api.get("/schemas/ids/2?subject=t") == LONG
    assert api.get("/subjects/t/versions/1") == api("POST", "/subjects/t", LONG)

    api("PUT", "/contexts/.c/config", {"compatibility": "NONE"})
    assert api.get("/config/:.c:s?defaultToGlobal=true") == {"compatibilityLevel": "NONE"}
    assert api.get("/config") == {"compatibilityLevel": "BACKWARD"}
    api.register(":.c:s", record("User", [("Shared", ":.:s", 1)], field="Shared"))
    assert api.code("DELETE", "/subjects/s") == 42206

    assert api.code("DELETE", "/contexts/.c") == 42211
    for subject in "st":
        api("DELETE", f"/contexts/.c/subjects/{subject}")
        api("DELETE", f"/subjects/:.c:{subject}?permanent=true")
    with api.open("DELETE", "/contexts/:.c:") as reply:
        assert reply.status == 204
    assert api.get("/contexts") == ["."]


@pytest.mark.release
def test_the_list_of_schemas_is_whole_unless_a_limit_is_given(api):
    for number in range(1001):
        api.register(f"s{number}", INT)
    assert (len(api.get("/schemas")), len(api.get("/schemas?limit=7"))) == (1001, 7)
