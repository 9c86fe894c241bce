"""One Protobuf file, as Confluent's registry stored it and as each kind of client sends it."""

import base64

import pytest

from kbroker.schemas import operations
from kbroker.schemas.protobuf.builtin_files import DESCRIPTOR_FILE, builtin_files
from kbroker.schemas.protobuf.protoc import run_protoc
from tests.registry.test_records import Log, schema

HEAD = 'syntax = "proto3";\npackage p;\n\n'
ENTRY = "message TagsEntry { option map_entry = true; string key = 1; int32 value = 2; }"
NESTED = "message A { string a = 1; } message B { string b = 1; }"
MAP_FIRST = HEAD + f"message M {{ map<string, int32> tags = 1; {NESTED} }}"
JAVA_MAP_FIRST = HEAD + f"message M {{ repeated .p.M.TagsEntry tags = 1; {ENTRY} {NESTED} }}"
OPTIONS = f"""syntax = "proto3"; package o; import "{DESCRIPTOR_FILE}";
extend google.protobuf.FieldOptions {{ string rule = 5000; }}"""


def descriptor(text):
    files = {"a.proto": text, "o.proto": OPTIONS, DESCRIPTOR_FILE: builtin_files()[DESCRIPTOR_FILE]}
    compiled = run_protoc({name: each.encode() for name, each in files.items()}, "a.proto")[-1]
    compiled.ClearField("source_code_info")
    return base64.b64encode(compiled.SerializeToString()).decode()


def register(log, text, **more):
    return log("register", "s", schemaType="PROTOBUF", schema=text, **more)["id"]


@pytest.mark.parametrize(
    ("client", "asks", "index_of_a"),
    [("python", True, 1), ("python", False, 1), ("java", True, 0), ("java", False, 1)],
)
def test_normalizing_keeps_the_message_indexes_that_the_client_writes(client, asks, index_of_a):
    log, text = Log(), descriptor(MAP_FIRST) if client == "python" else JAVA_MAP_FIRST
    log("set_config", config={"normalize": not asks})
    assert register(log, text, normalize=asks) == register(log, text, normalize=asks) == 1
    record = bytes([4, 0, 2 * index_of_a]) + b"\n\1x"
    assert operations.decode_all(log.state.source_of(1), [record]) == [{"a": "x"}]


def test_an_imported_schema_is_found_by_its_text_and_its_descriptor():
    options = 'option java_package = "j";\noption go_package = "g";\n'
    sent = HEAD + options + "message M { reserved 5, 7; map<string, int32> tags = 1; }"
    field = 'repeated .p.M.TagsEntry tags = 1 [json_name = "tags"];'
    stored = HEAD + options + f"message M {{\n  reserved 5, 7;\n\n  {field}\n\n  {ENTRY}\n}}\n"
    log = Log([schema("s", 1, 9, stored, schemaType="PROTOBUF")])
    assert [register(log, each) for each in (stored, sent, descriptor(sent))] == [9, 9, 9]


def test_an_imported_schema_that_was_normalized_is_found_by_a_client_that_normalizes():
    options = 'option go_package = "g";\noption java_package = "j";\n'
    sent = HEAD + options + "message M { M b = 2; int32 a = 1; }"
    stored = HEAD + options + '\nmessage M {\n  int32 a = 1 [json_name = "a"];\n  .p.M b = 2;\n}\n'
    log = Log([schema("s", 1, 9, stored, schemaType="PROTOBUF")])
    assert [register(log, each, normalize=True) for each in (sent, descriptor(sent))] == [9, 9]


def test_a_descriptor_finds_the_version_from_which_confluent_dropped_its_custom_options():
    head, references = (
        HEAD + 'import "o.proto";',
        [{"name": "o.proto", "subject": "o", "version": 1}],
    )
    stored = head + "message M { int32 a = 1; }"
    log = Log(
        [
            schema("o", 1, 1, OPTIONS, schemaType="PROTOBUF"),
            schema("s", 1, 9, stored, schemaType="PROTOBUF", references=references),
        ]
    )
    sent = head + 'message M { int32 a = 1 [(o.rule) = "r"]; }'
    assert register(log, descriptor(sent), references=references) == 9
    assert register(log, sent, references=references) == 10
