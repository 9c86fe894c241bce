import base64
import random
import re

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from kbroker.schemas.protobuf.descriptors import link
from kbroker.schemas.protobuf.message_indexes import read_indexes
from tests.schemas.protobuf.support import parse, proto2, proto3

# The old body of a proto2 message, its new body, and the refusals with their paths in the message.
CHANGES = [
    ("optional int32 a = 1;", "optional string b = 2;", []),
    ("optional int32 a = 1;", "optional uint64 renamed = 1;", []),
    ("optional bool a = 1;", "optional E a = 1;", []),
    ("optional string a = 1;", "repeated bytes a = 1;", []),
    ("optional T a = 1;", "repeated T a = 1;", []),
    ("repeated int32 a = 1;", "oneof o { int32 a = 1; }", ["FIELD_NUMERIC_LABEL_CHANGED o/1"]),
    ("oneof o { int32 a = 1; }", "repeated int32 a = 1;", []),
    ("oneof o { int32 a = 1; }", "required int32 a = 1;", ["REQUIRED_FIELD_ADDED 1"]),
    ("optional string a = 1;", "required string a = 1;", ["REQUIRED_FIELD_ADDED 1"]),
    ("repeated T a = 1;", "required T a = 1;", ["REQUIRED_FIELD_ADDED 1"]),
    ("required string a = 1;", "optional string a = 1;", []),
    ("optional E a = 1;", "optional F a = 1; enum F { X = 0; Y = 1; Z = 2; }", []),
    ("optional E a = 1;", "optional F a = 1; enum F { X = 0; }", ["ENUM_CONST_REMOVED 1"]),
    ("map<bool, E> a = 1;", "map<bool, F> a = 1; enum F { X = 0; }", ["ENUM_CONST_REMOVED 1"]),
    ("optional bool a = 1;", "optional F a = 1; enum F { X = 0; }", ["ENUM_CONST_REMOVED 1"]),
    ("enum F { X = 1; }", "", []),
    ("map<string, int32> a = 1;", "map<string, int64> b = 1;", []),
    ("map<string, int32> a = 1;", "", []),
    ("optional int32 a = 1;", "oneof o { int32 a = 1; int32 b = 2; }", []),
    ("oneof o { int32 a = 1; int32 b = 2; }", "oneof p { int32 a = 1; int32 b = 2; }", []),
    ("oneof o { int32 a = 1; int32 b = 2; }", "optional int32 a = 1; optional int32 b = 2;", []),
    ("oneof o { int32 a = 1; int32 b = 2; }", "", []),
    ("optional int32 a = 1;", "optional sint32 a = 1;", ["FIELD_SCALAR_KIND_CHANGED 1"]),
    ("optional float a = 1;", "optional double a = 1;", ["FIELD_SCALAR_KIND_CHANGED 1"]),
    ("map<string, bool> a = 1;", "map<int32, bool> a = 1;", ["FIELD_SCALAR_KIND_CHANGED 1"]),
    ("optional int32 a = 1;", "oneof o { string a = 1; }", ["FIELD_SCALAR_KIND_CHANGED o/1"]),
    ("optional bytes a = 1;", "optional T a = 1;", ["FIELD_KIND_CHANGED 1"]),
    ("map<string, T> a = 1;", "repeated T a = 1;", ["FIELD_KIND_CHANGED 1"]),
    ("optional group A = 1 {}", "optional A a = 1; message A {}", ["FIELD_KIND_CHANGED 1"]),
    ("optional T a = 1;", "optional U a = 1;", ["FIELD_NAMED_TYPE_CHANGED 1"]),
    ("repeated int32 a = 1;", "optional int32 a = 1;", ["FIELD_NUMERIC_LABEL_CHANGED 1"]),
    ("", "required int32 a = 1;", ["REQUIRED_FIELD_ADDED 1"]),
    ("required int32 a = 1;", "", ["REQUIRED_FIELD_REMOVED 1"]),
    ("message A { message B {} }", "message A {}", ["MESSAGE_REMOVED A/B"]),
    ("oneof o { T a = 1; T b = 2; }", "oneof o { T a = 1; }", ["ONEOF_FIELD_REMOVED o/2"]),
    (
        "optional T a = 1; optional T b = 2;",
        "oneof o { T a = 1; T b = 2; }",
        ["MULTIPLE_FIELDS_MOVED_TO_ONEOF o"],
    ),
    (
        "optional T a = 1; oneof o { T b = 2; }",
        "oneof o { T a = 1; T b = 2; }",
        ["FIELD_MOVED_TO_EXISTING_ONEOF o"],
    ),
]
SHARED_TYPES = "message T { optional int32 t = 1; } message U { optional string u = 1; }"
SHARED_TYPES += "enum E { E0 = 0; E1 = 1; }"


def file_of(bodies):
    messages = (f"message M{number} {{ {body} }}\n" for number, body in enumerate(bodies))
    return proto2("".join(messages) + SHARED_TYPES)


def refusals(new, old):
    messages = new.incompatibilities(old, "new", "old")
    return [re.match(r"""{errorType:"(\w+)".*?'#/(.*?)'""", text).groups() for text in messages]


def test_each_change_gets_its_verdict():
    old, new, expected = zip(*CHANGES, strict=True)
    assert refusals(file_of(new), file_of(old)) == [
        (refusal.split()[0], f"M{number}/{refusal.split()[1]}")
        for number, found in enumerate(expected)
        for refusal in found
    ]


def test_a_message_names_the_schemas_and_the_field():
    new, old = proto3("message A { string id = 1; }"), proto3("message A { int32 id = 1; }")
    assert old.incompatibilities(new, "old", "new") == [
        '{errorType:"FIELD_SCALAR_KIND_CHANGED", description:"The kind of a SCALAR field at path '
        "'#/A/1' in the old schema does not match its kind in the new schema\", "
        "additionalInfo:\"field 'A.id' changed from string to int32\"}"
    ]


def test_the_package_must_stay_and_messages_may_move():
    old = proto3("package a; message A { B b = 1; } message B {}")
    new = proto3("package b; message B {} message A { B b = 1; }")
    assert refusals(new, old) == [("PACKAGE_CHANGED", "")]


def test_proto3_optional_is_a_label_and_no_oneof():
    old = proto3("message A { optional int32 a = 1; optional int32 b = 2; int32 c = 3; }")
    new = proto3("message A { repeated int32 b = 2; repeated int32 c = 3; }")
    assert refusals(new, old) == [("FIELD_NUMERIC_LABEL_CHANGED", "A/2")]


def test_a_plain_proto3_number_does_not_read_a_list_and_an_open_enum_may_shrink():
    old = proto3("message A { repeated int32 a = 1; E e = 2; } enum E { X = 0; Y = 1; }")
    new = proto3("message A { int32 a = 1; E e = 2; } enum E { X = 0; }")
    assert refusals(new, old) == [("FIELD_NUMERIC_LABEL_CHANGED", "A/1")]


def test_editions_are_compared_by_their_features():
    old = parse('edition = "2023"; message A { A a = 1; }')
    new = parse("""edition = "2023"; message A {
        A a = 1 [features.message_encoding = DELIMITED];
        int32 b = 2 [features.field_presence = LEGACY_REQUIRED]; }""")
    assert refusals(new, old) == [("FIELD_KIND_CHANGED", "A/1"), ("REQUIRED_FIELD_ADDED", "A/2")]


def test_a_recursive_type_in_a_reference_is_compared():
    def with_reference(field):
        node = f'syntax = "proto3"; message Node {{ Node next = 1; {field} }}'
        return proto3('import "n.proto"; message A { Node n = 1; }', ("n.proto", node))

    old = with_reference("int32 x = 2;")
    assert refusals(with_reference("int64 x = 2; bool y = 3;"), old) == []
    assert refusals(with_reference("string x = 2;"), old) == [
        ("FIELD_SCALAR_KIND_CHANGED", "Node/2"),
        ("FIELD_NAMED_TYPE_CHANGED", "A/1"),
    ]


VALUES = dict.fromkeys(["int32", "uint64", "sint32", "sint64", "E", "fixed32", "sfixed32"], 1)
VALUES |= {"fixed64": 1, "float": 1, "double": 1, "bool": True, "string": "a", "bytes": "YQ=="}
VALUES |= {"T": {"t": 1}, "U": {"u": "a"}}


def random_field(rng):
    type_name = rng.choice(list(VALUES))
    # Confluent documents that a list of strings or messages may become one, which keeps the last.
    labels = ["repeated"] * (type_name not in ("string", "bytes", "T", "U"))
    return rng.choice(["optional", "required", "map", "x", "y", *labels]), type_name


def changed(fields, rng):
    number = rng.randint(1, 4)
    place, type_name = random_field(rng)
    if number in fields and rng.random() < 0.5 and fields[number][0] in ("optional", "x", "y"):
        place = rng.choice(["optional", "x", "y"])
        type_name = fields[number][1]
    result = fields | {number: (place, type_name)}
    if rng.random() < 0.2:
        del result[number]
    return result


def body_of(fields):
    """A field's place is a label, "map", or the name of its oneof."""
    statements = {"x": "", "y": "", "": ""}
    for number, (place, type_name) in fields.items():
        declared = {"map": f"map<string, {type_name}>", "x": type_name, "y": type_name}
        text = f"{declared.get(place, f'{place} {type_name}')} f{number} = {number};"
        statements[place if place in statements else ""] += text
    return "".join(
        f"oneof {o} {{ {text} }}" if o and text else text for o, text in statements.items()
    )


def records_of(fields):
    """For each field, a record that has it and all that can go with it, and one that lacks it."""
    for chosen in fields:
        record = {}
        for number in sorted(fields, key=lambda number: number == chosen):
            place, type_name = fields[number]
            value = {"map": {"k": VALUES[type_name]}, "repeated": [VALUES[type_name]] * 2}
            key = place if place in ("x", "y") else number
            record[key] = (f"f{number}", value.get(place, VALUES[type_name]))
        yield dict(record.values())
        if fields[chosen][0] != "required":
            yield {name: value for name, value in record.values() if name != f"f{chosen}"}


def is_read_whole(record, payload, reader):
    """Whether the library, with the reader's type, finds each value that the reader still has."""
    try:
        message = GetMessageClass(reader).FromString(payload)
    except DecodeError:
        return False
    expected = {name: value for name, value in record.items() if name in reader.fields_by_name}
    read = MessageToDict(message, preserving_proto_field_name=True)
    return message.IsInitialized() and comparable(read) == comparable(expected)


def comparable(value):
    if isinstance(value, dict):
        return {name: comparable(item) for name, item in value.items()}
    if isinstance(value, list) and len(value) == 1:  # A single value may come to be read as a list.
        return comparable(value[0])
    if isinstance(value, list):
        return [comparable(item) for item in value]
    return {"1": 1, "E1": 1, "YQ==": "a"}.get(value, value)


@pytest.mark.parametrize("seed", range(2))
def test_old_records_are_read_whole_after_every_change_that_is_called_compatible(seed):
    rng = random.Random(seed)
    olds = [{number: random_field(rng) for number in (1, 2, 3)} for _ in range(400)]
    old = file_of(map(body_of, olds))
    new = file_of(body_of(changed(fields, rng)) for fields in olds)
    refused = {path.split("/")[0] for _, path in refusals(new, old)}
    pool = link([FileDescriptorProto.FromString(base64.b64decode(new.formatted("serialized")))])
    broken = set()
    for number, fields in enumerate(olds):
        name = f"M{number}"
        for record in records_of(fields):
            framed = old.encode(record, name)
            payload = framed[read_indexes(framed)[1] :]
            if not is_read_whole(record, payload, pool.FindMessageTypeByName(name)):
                broken.add(name)
    assert broken <= refused
    assert len(broken) > 50
    assert len(olds) - len(refused) > 100
