"""franz-go's `sr` client, through the whole of its API."""

import json
from pathlib import Path

import pytest

from compat.harness.go_programs import go_program
from compat.harness.packages import run


@pytest.fixture(scope="module")
def seen(served):
    program = go_program(Path(__file__).with_name("programs") / "go")
    return json.loads(run(program, served.schema_registry_url))


def place(version):
    return version["subject"], version["version"], version["id"]


def test_schemas_are_registered_and_found_again(seen):
    assert sorted(seen["types"]) == ["AVRO", "JSON", "PROTOBUF"]
    assert place(seen["first"]) == place(seen["lookup"]) == ("orders", 1, 1)
    assert place(seen["second"]) == place(seen["latest"]) == ("orders", 2, 2)
    text = seen["first"]["schema"]
    assert seen["by id"]["schema"] == seen["text by id"] == seen["by guid"]["schema"] == text
    assert seen["ids by guid"] == [{"context": ".", "id": 1}]
    assert seen["versions"] == [1, 2]
    assert [seen[name]["schemaType"] for name in ("json", "protobuf")] == ["JSON", "PROTOBUF"]
    assert seen["subjects"] == ["json", "orders", "protobuf", "ship/ments"]
    assert sorted(each["id"] for each in seen["all"]) == [1, 2, 3, 4, 5]


def test_a_breaking_change_is_refused_with_its_field(seen):
    assert seen["breaking"]["error"] in (409, 40901)
    assert not seen["check"]["is_compatible"]
    assert "total" in seen["check"]["messages"][0]


def test_a_reference_holds_its_schema(seen):
    assert [place(each) for each in seen["referenced by"]] == [("ship/ments", 1, 3)]
    assert seen["delete referenced"] == {"error": 42206}


def test_a_context_has_its_own_subjects_and_ids(seen):
    assert place(seen["in context"]) == (":.test:orders", 1, 1)
    assert seen["contexts"] == [".", ".test"]


def test_levels_and_modes(seen):
    assert (seen["default level"], seen["unset level"]) == ("BACKWARD", {"error": 40408})
    assert seen["set level"] == seen["level"] == seen["reset level"] == "FULL_TRANSITIVE"
    assert seen["default mode"] == "READWRITE"
    assert seen["set mode"] == seen["reset mode"] == "IMPORT"
    assert place(seen["imported"]) == ("old", 7, 500)


def test_a_permanent_delete_follows_a_soft_one(seen):
    assert seen["hard before soft"] == {"error": 40405}
    assert seen["soft"] == seen["hard"] == [1]
    assert seen["deleted only"] == ["json"]
    assert seen["gone"] == {"error": 40401}
