"""`kbroker schemas`."""

import json
from pathlib import Path

import pytest

from tests.support.schema_records import ORDER, InProcess, avro_record

PROTO = 'syntax = "proto3";\n// Café\nmessage Order {\n  int64 id = 1;\n  string item = 2;\n}\n'
JSON = json.dumps({"type": "object", "properties": {"item": {"type": "string"}}}, indent=2)
# A schema, and one in which `item` is no longer a string.
CHANGES = {
    "avsc": (ORDER, avro_record("Order", id="long", item="int")),
    "json": (JSON, JSON.replace("string", "integer")),
    "proto": (PROTO, PROTO.replace("string", "double")),
}


@pytest.fixture
def offline(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("KBROKER_SCHEMA_REGISTRY", raising=False)
    return InProcess(capsys, tmp_path)


@pytest.fixture
def run(offline, kafka_broker, monkeypatch):
    monkeypatch.setenv("KBROKER_SCHEMA_REGISTRY", kafka_broker.schema_registry_url)
    return offline


def saved(name, text, encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


@pytest.mark.parametrize("ending", CHANGES)
def test_check_names_the_field_with_and_without_a_registry(run, ending):
    old, new = (saved(f"{n}.{ending}", text) for n, text in enumerate(CHANGES[ending]))
    assert "does not exist yet" in run("schemas", "check", old, "--subject", "s")
    run("schemas", "register", old, "--subject", "s")
    for earlier in ("--subject", "s"), ("--against", old):
        assert "is compatible with" in run("schemas", "check", old, *earlier)
        code, said, _ = run.run("schemas", "check", new, *earlier)
        assert code == 1 and said.startswith(f"{new} is not compatible with")
        assert "item" in said and "oldSchema:" not in said
    assert "error 409" in run.error("schemas", "register", new, "--subject", "s")


@pytest.mark.parametrize("ending", CHANGES)
def test_a_file_is_the_same_schema_however_it_was_saved(run, ending):
    text = CHANGES[ending][0]
    for encoding in "utf-8", "utf-8-sig", "utf-16":
        for line_end in "\n", "\r\n":
            path = saved(f"a.{ending.upper()}", text.replace("\n", line_end), encoding)
            outcome = run.json("schemas", "register", path, "--subject", "s")
            assert outcome == [{"subject": "s", "version": 1, "id": 1}]


def test_check_needs_no_registry_for_files(offline):
    one, two = saved("1.avsc", avro_record("A", x="int")), saved("2.avsc", avro_record("A"))
    three = saved("3.avsc", avro_record("A", x={"type": "string", "default": ""}))
    check = "schemas", "check", three, "--against", one, "--against", two
    assert offline.run(*check)[0] == 1
    assert offline(*check, "--level", "backward") == "3.avsc is compatible with 2.avsc.\n"

    basket = saved("basket.avsc", avro_record("Basket", first="Order"))
    code, said, _ = offline.run("schemas", "check", basket, "--json")
    assert code == 1 and not json.loads(said)["valid"] and "Order" in said
    offline("schemas", "check", basket, "--reference-file", f"Order={saved('o.avsc', ORDER)}")


def test_faults_of_the_files_and_the_flags_are_named(offline):
    check, good = ("schemas", "check"), saved("a.avsc", ORDER)
    assert "give --type" in offline.error(*check, saved("a.txt", ORDER), code=2)
    offline(*check, "a.txt", "--type", "avro")
    assert "cannot read b.avsc" in offline.error(*check, "b.avsc")
    assert "line 2 of a.proto" in offline.error(*check, saved("a.proto", PROTO, "cp1252"))
    assert "cut.avsc is not" in offline.error(*check, good, "--against", saved("cut.avsc", "{"))
    assert "--schema-registry" in offline.error(*check, good, "--subject", "s", code=2)
    assert "--against" in offline.error(*check, good, "--level", "FULL", code=2)


def test_a_subject_from_its_first_version_to_its_deletion(run):
    run("schemas", "register", saved("o.avsc", ORDER), "--subject", "shop/order")
    basket = saved("b.avsc", avro_record("Basket", first="Order"))
    flags = "--subject", "basket", "--reference", "Order=shop/order"
    run("schemas", "check", basket, *flags)
    run("schemas", "register", basket, *flags)
    run("schemas", "check", basket, *flags)
    code, said, _ = run.run("schemas", "check", basket, "--subject", "basket", "--json")
    assert code == 1 and not json.loads(said)["valid"]
    assert run.json("schemas", "list") == [
        [
            {"subject": "basket", "version": 1, "id": 2, "type": "AVRO"},
            {"subject": "shop/order", "version": 1, "id": 1, "type": "AVRO"},
        ]
    ]
    [shown] = run.json("schemas", "show", "basket")
    assert shown["references"] == [{"name": "Order", "subject": "shop/order", "version": 1}]
    for schema_id in shown["id"], shown["guid"]:
        assert run("schemas", "show", "--id", schema_id) == shown["schema"] + "\n"

    assert "42206" in run.error("schemas", "delete", "shop/order")
    assert run("schemas", "delete", "basket") == "Deleted version 1 of basket.\n"
    assert "no subject 'basket'" in run.error("schemas", "show", "basket")
    assert "basket" in run("schemas", "list", "--deleted")
    run("schemas", "delete", "basket", "--permanent")
    run("schemas", "delete", "shop/order", "--version", 1, "--permanent")
    assert run.json("schemas", "list", "--deleted") == [[]]
    assert "40401" in run.error("schemas", "delete", "basket", "--permanent")
