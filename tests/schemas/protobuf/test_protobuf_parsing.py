import base64
import re
import tempfile

import pytest
from confluent_kafka.schema_registry.common.protobuf import meta_pb2
from google.api import annotations_pb2, http_pb2
from google.protobuf import descriptor_pb2, struct_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from kbroker.schemas.protobuf import protoc, text_parser
from kbroker.schemas.protobuf.builtin_files import builtin_files
from kbroker.schemas.schema import InvalidSchemaError, TooCostlyError
from tests.schemas.protobuf.support import parse, proto2, proto3

ADDRESS = 'syntax = "proto3"; message Address { string city = 1; }'


def encoded(descriptor):
    return base64.b64encode(descriptor.SerializeToString()).decode()


def as_python_registers(module):
    return base64.b64encode(module.DESCRIPTOR.serialized_pb).decode()


def served(schema):
    return FileDescriptorProto.FromString(base64.b64decode(schema.formatted("serialized")))


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("message A {\n  int32 a = ;\n}", "line 3, column 13: Expected field number"),
        ("message A {\n\tMissing a = 1;\n}", 'line 3, column 2: "Missing" is not defined'),
        ("message A { int32 a = 1;", "missing '}'"),
        ("message A { int32 a = 1; int32 b = 1; }", "Field number 1 has already been used"),
        ('  import "gone.proto";', "line 2, column 3: the import 'gone.proto' is neither"),
        ("message A { int32 a = 1 [(undefined) = ]; }", "line 2"),
        ("message A {" * 200 + "}" * 200, "nested"),
        ("message E { option map_entry = true; }", "map entry E must have only key"),
        ("\ud800", "surrogates"),
    ],
)
def test_an_invalid_schema_is_refused_with_its_cause_and_nothing_is_printed(text, error, capfd):
    with pytest.raises(InvalidSchemaError, match=re.escape(error)):
        proto3(text)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("text", ["", " \n", "garbage", "AAAA", "not a schema", "eyJhIjoxfQ=="])
def test_other_text_is_refused(text):
    with pytest.raises(InvalidSchemaError):
        parse(text)


def test_an_error_in_a_reference_names_the_reference():
    with pytest.raises(InvalidSchemaError, match=r"in 'a/b\.proto', line 1, column 9"):
        proto3('import "a/b.proto";', ("a/b.proto", "message {"))


def test_an_import_is_never_read_from_disk(tmp_path, monkeypatch):
    (tmp_path / "address.proto").write_text(ADDRESS)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    names = ["address.proto", "../address.proto", tmp_path / "address.proto", "1.proto"]
    for literal in [*(f'"{name}"' for name in names), """/**/ public '..' "/address.proto" """]:
        with pytest.raises(InvalidSchemaError, match="is neither one of the schema's references"):
            proto3(f"import {literal};", ("other.proto", ADDRESS))


def test_any_name_may_name_a_reference_and_none_reaches_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    names = ["../up.proto", f"{tmp_path}/a.proto", "--version", "@x", "é =:", "0.proto", "default"]
    references = [(name, f"message M{number} {{}}") for number, name in enumerate(names)]
    imports = "".join(f'import "{name}";\n' for name in names)
    schema = proto3(imports + "message A { M0 first = 1; M6 last = 2; }", *references)
    assert imports in schema.canonical()
    assert served(schema).dependency == names
    assert list(tmp_path.iterdir()) == []


def test_every_builtin_file_needs_no_reference():
    names = list(builtin_files())
    assert {"google/type/money.proto", "google/protobuf/any.proto"} < set(names)
    assert served(proto3("".join(f'import "{name}";' for name in names))).dependency == names


def test_the_builtin_meta_file_matches_the_python_clients():
    ours = served(parse(builtin_files()["confluent/meta.proto"]))
    theirs = served(parse(as_python_registers(meta_pb2)))
    assert (ours.message_type, ours.extension) == (theirs.message_type, theirs.extension)


def test_builtin_files_may_be_registered_and_referenced_as_older_serializers_do():
    references = [
        (module.DESCRIPTOR.name, parse(as_python_registers(module)).canonical())
        for module in (descriptor_pb2, struct_pb2, meta_pb2)
    ]
    schema = proto3(
        """import "confluent/meta.proto"; import "google/protobuf/struct.proto";
        message A { google.protobuf.Struct s = 1 [(confluent.field_meta).doc = "d"]; }""",
        *references,
    )
    assert schema.decode(schema.encode({"s": {"a": [True]}})) == {"s": {"a": [True]}}


def test_a_descriptor_may_refer_to_a_descriptor():
    http = ("google/api/http.proto", as_python_registers(http_pb2))
    text = parse(as_python_registers(annotations_pb2), http).canonical()
    assert "  .google.api.HttpRule http = 72295728;\n" in text


def test_a_clients_descriptor_is_served_as_it_came():
    expected = FileDescriptorProto.FromString(struct_pb2.DESCRIPTOR.serialized_pb)
    expected.name = "default"
    for message in expected.message_type:
        for field in [*message.field, *(f for entry in message.nested_type for f in entry.field)]:
            field.ClearField("json_name")
    assert served(parse(parse(as_python_registers(struct_pb2)).canonical())) == expected


def test_a_descriptor_with_relative_names_and_no_types_is_read_as_confluent_serves_it():
    field = {"name": "b", "number": 1, "label": "LABEL_OPTIONAL", "type_name": "B"}
    messages = [{"name": "A", "field": [field]}, {"name": "B"}]
    descriptor = FileDescriptorProto(syntax="proto3", package="p", message_type=messages)
    expected = proto3("package p; message A { B b = 1; } message B {}")
    assert parse(encoded(descriptor)).canonical() == expected.canonical()


@pytest.mark.parametrize(
    "fault",
    [
        {"message_type": [{"name": "A"}, {"name": "A"}]},
        {"message_type": [{"name": "A {} message B"}]},
        {"message_type": [{"name": "A", "field": [{"name": "a", "number": 1, "type_name": ".B"}]}]},
        {"message_type": [{"name": "A", "field": [{"name": "a", "number": 1, "oneof_index": 3}]}]},
        {"message_type": [{"name": "A", "field": [{"name": "a", "number": 1}]}]},
        {"dependency": ["gone.proto"]},
        {"public_dependency": [4]},
        {"syntax": "proto4"},
        {"syntax": "editions"},
    ],
)
def test_a_faulty_descriptor_is_refused(fault):
    with pytest.raises(InvalidSchemaError):
        parse(encoded(FileDescriptorProto(name="a.proto", **fault)))


def test_text_as_confluents_java_serializers_write_it_is_accepted():
    schema = proto3("""package io.confluent.test;
        message A {
          repeated .io.confluent.test.A.TagsEntry tags = 1 [(confluent.field_meta) = {doc: "d"}];
          confluent.type.Decimal price = 2;
          message TagsEntry { option map_entry = true; string key = 1; int32 value = 2; }
          message B {}
        }""")
    assert 'import "confluent/meta.proto";' in schema.canonical()
    assert "    option map_entry = true;\n" in schema.canonical()
    assert "  map<string, int32> tags = 1 [(confluent.field_meta)" in schema.normalized()
    assert schema.decode(schema.encode({"tags": {"a": 1}})) == {"tags": {"a": 1}}
    assert parse(schema.canonical()).encode({}, "A.B") == b"\x04\x00\x02"


def test_undefined_custom_options_are_kept_wherever_they_stand():
    text = """
option (a) = 1e-5;

message A {
  option (b).c = {x: [1, 2] y: "s"};

  optional int32 f = 1 [
    deprecated = true,
    (d.e) = -3,
    (f) = "x"
  ];

  extensions 5 to 9 [(a) = 1];

  enum E {
    option (a) = 1;
    Z = 0 [(a) = Z];
  }
}

service S {
  rpc R (A) returns (A) {
    option (google.api.http) = { get: "/v1" };
  };
}
"""
    schema = proto2(text)
    assert schema.canonical() == 'syntax = "proto2";\n' + text
    assert parse(schema.formatted("serialized")).canonical() == schema.canonical()
    assert served(schema).dependency == []
    assert "(a)" not in schema.formatted("ignore_extensions")


def test_the_runs_of_protoc_for_one_text_share_its_cpu_limit(monkeypatch):
    readings = iter([0.0, 0.0, protoc.MAX_CPU_S])
    monkeypatch.setattr(text_parser, "children_cpu_s", lambda: next(readings))
    with pytest.raises(TooCostlyError, match="more than 2 s of CPU"):
        proto3("message NeedsASecondRun { google.protobuf.Timestamp without_its_import = 1; }")
