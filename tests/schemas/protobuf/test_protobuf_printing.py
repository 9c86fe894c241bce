import base64
import random
from itertools import count

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from kbroker.schemas.protobuf.builtin_files import DESCRIPTOR_FILE, builtin_files
from kbroker.schemas.protobuf.descriptors import default_json_name, fields_of, messages_of
from kbroker.schemas.protobuf.protoc import run_protoc
from tests.schemas.protobuf.support import parse, proto2, proto3

CANONICAL = """syntax = "proto3";
package shop;

import "google/protobuf/timestamp.proto";

option java_package = "com.shop";

message Order {
  reserved 7 to 9;
  reserved "old";

  map<string, Line> lines = 2;
  optional string note = 1 [
    deprecated = true,
    json_name = "n"
  ];
  google.protobuf.Timestamp at = 3;

  oneof payer {
    .shop.Order parent = 5;
    int64 account = 4;
  }

  message Line {}
}
enum State {
  NEW = 0;
  DONE = 2;
  OPEN = 1;
}

service Orders {
  rpc Watch (Order) returns (stream Order.Line);
}
"""

NORMALIZED = """syntax = "proto3";
package shop;

import "google/protobuf/timestamp.proto";

option java_package = "com.shop";

message Order {
  reserved 7 to 9;
  reserved "old";

  optional string note = 1 [
    deprecated = true,
    json_name = "n"
  ];
  map<string, .shop.Order.Line> lines = 2;
  .google.protobuf.Timestamp at = 3;

  oneof payer {
    int64 account = 4;
    .shop.Order parent = 5;
  }

  message Line {}
}
enum State {
  NEW = 0;
  OPEN = 1;
  DONE = 2;
}

service Orders {
  rpc Watch (.shop.Order) returns (stream .shop.Order.Line);
}
"""


def test_the_canonical_text_drops_only_comments_and_layout():
    schema = parse("// é\n" + " \t/* import 'x'; */ ".join(CANONICAL.splitlines()))
    assert schema.canonical() == CANONICAL
    assert schema.normalized() == NORMALIZED
    assert schema.formatted("resolved") is None


def test_normalizing_keeps_an_enums_default():
    assert "  B = 2;\n  A = 1;\n  C = 3;\n" in proto2("enum E { B=2; C=3; A=1; }").normalized()


def test_ignore_extensions_keeps_only_standard_and_confluent_options():
    schema = proto2(f"""import "{DESCRIPTOR_FILE}"; import "confluent/meta.proto";
        extend google.protobuf.FieldOptions {{ optional int32 mine = 5000; }}
        message A {{
          optional int32 a = 1 [(mine) = 1, deprecated = true, (confluent.field_meta).doc = "d"];
          extensions 5;
        }}""")
    assert schema.formatted("ignore_extensions").endswith("""
message A {
  optional int32 a = 1 [
    deprecated = true,
    (confluent.field_meta) = {
      doc: "d"
    }
  ];
}
""")


def test_an_option_that_another_hides_keeps_its_meaning():
    extend = f'import "{DESCRIPTOR_FILE}"; extend google.protobuf.FileOptions'
    outer = ("outer.proto", f"{extend} {{ optional int32 size = 5000; }}")
    text = f'package p; import "outer.proto"; {extend} {{ int32 size = 5001; }} option (.size) = 1;'
    assert "option (.size) = 1;" in proto3(text, outer).canonical()


OPTIONS = f"""syntax = "proto2"; package o; import "{DESCRIPTOR_FILE}";
message Rule {{
  repeated float f = 1; optional bytes b = 2; optional Rule next = 3; map<int32, string> m = 4;
  optional Level level = 5; optional group G = 6 {{ optional double d = 1; }} extensions 9;
  enum Level {{ LOW = 1; }}
}}
extend Rule {{ optional uint64 more = 9; }}
""" + "".join(
    f"extend google.protobuf.{target}Options {{ repeated Rule {target}Rule = 5000; }}"
    for target in "File Message Field Oneof Enum EnumValue ExtensionRange Service Method".split()  # noqa: SIM905
)
RULES = [
    "",
    "f: [0.1, -inf, 1e30, -0.0]",
    r'b: "\377\0\n\"é"',
    "next { level: LOW next {} }",
    'm { key: 2 value: "\\\\" }',
    "G { d: 1e-300 } [o.more]: 18446744073709551615",
]
DEFAULTS = {
    "int32": "-0x10",
    "uint64": "18446744073709551615",
    "double": "-inf",
    "float": "1.5e-7",
    "bool": "true",
    "string": r'"a\t\"é\\ // b"',
    "bytes": r'"\000\377\'"',
}


class RandomFile:
    """Writes a file whose statements come in any order."""

    def __init__(self, seed, syntax):
        self.random = random.Random(seed)
        self.syntax = syntax
        self.numbers = count(1)
        self.label = "optional" if syntax == "proto2" else ""

    def text(self):
        keyword = "syntax" if self.syntax.startswith("proto") else "edition"
        statements = [self.message(0) for _ in range(3)] + [self.enum(), self.extend()]
        statements += [
            self.option("File"),
            "option java_multiple_files = true;" * (self.syntax != "2024"),
            'import public "o.proto"; package p.q;',
            "message Base { extensions 1 to max; }"
            if self.syntax != "proto3"
            else "message Base {}",
            f"service S {{ {self.option('Service')} rpc R (stream Base) returns (q.Base)",
        ]
        statements[-1] += f"{{ {self.option('Method')} }} }}"
        self.random.shuffle(statements)
        return f'{keyword} = "{self.syntax}";\n' + "\n".join(statements)

    def rules(self, target):
        rules = self.random.sample(RULES, self.random.choice([0, 0, 1, 2]))
        return [f"(o.{target}Rule) = {{ {rule} }}" for rule in rules]

    def option(self, target):
        return "".join(f"option {rule};" for rule in self.rules(target))

    def brackets(self, target, *more):
        options = [*self.rules(target), *more]
        return f"[{', '.join(options)}]" if options else ""

    def field(self, label, depth=9):
        number = next(self.numbers)
        type_name = self.random.choice([*DEFAULTS, "Base", ".p.q.Base", "o.Rule", "group"])
        options = []
        if type_name == "group":
            if self.syntax == "proto2":
                body = self.message(depth + 1).partition("{")[2]
                return f"{label} group G{number} = {number} {self.brackets('Field')} {{ {body}"
            type_name = "Base"
            options = ["features.message_encoding = DELIMITED"] * (self.syntax != "proto3")
        if type_name in DEFAULTS and self.syntax != "proto3" and label != "repeated":
            options.append(f"default = {DEFAULTS[type_name]}")
        if depth < 9 and self.random.random() < 0.3:
            options.append(f'json_name = "j{number}"')
        return f"{label} {type_name} my_f{number} = {number} {self.brackets('Field', *options)};"

    def extend(self):
        if self.syntax == "proto3":
            return ""
        return f"extend Base {{ {self.field(self.label)} {self.field('repeated')} }}"

    def enum(self):
        name = f"E{next(self.numbers)}"
        reserved = "X" if self.syntax.startswith("20") else '"X"'
        return f"""{"local" * (self.syntax == "2024")} enum {name} {{
            {self.option("Enum")} option allow_alias = true; {name}_Z = 0; {name}_B = 5;
            {name}_A = 5 {self.brackets("EnumValue")}; {name}_N = -1;
            reserved 9 to max, -3; reserved {reserved}; }}"""

    def message(self, depth):
        labels = {"proto2": ["optional", "required"], "proto3": ["optional", ""]}.get(self.syntax)
        number = next(self.numbers)
        makers = [
            lambda: self.field(self.random.choice(labels or [""]), depth),
            lambda: self.field("repeated", depth),
            lambda: f"map<int64, Base> my_m{(n := next(self.numbers))} = {n};",
            lambda: (
                f"oneof o{next(self.numbers)} {{ {self.option('Oneof')} "
                f"{self.field('', depth)} {self.field('', depth)} }}"
            ),
            lambda: self.message(depth + 1),
            lambda: f"reserved {10_000 - next(self.numbers)};",
            self.enum,
            self.extend,
        ]
        body = [make() for make in self.random.choices(makers, k=max(0, 7 - 3 * depth))]
        if self.syntax != "proto3":
            body.append(f"extensions 30000 to max, 20000 {self.brackets('ExtensionRange')};")
        return f"message M{number} {{ {self.option('Message')} " + "\n".join(body) + "}"


def compiled(text):
    """What protoc alone makes of a text."""
    files = {"a.proto": text, "o.proto": OPTIONS, DESCRIPTOR_FILE: builtin_files()[DESCRIPTOR_FILE]}
    return run_protoc({name: text.encode() for name, text in files.items()}, "a.proto")[-1]


def meaning(descriptor):
    """The descriptor without the orders that decide nothing. Messages keep theirs."""
    file = FileDescriptorProto()
    file.CopyFrom(descriptor)
    file.ClearField("name")
    file.ClearField("source_code_info")
    file.syntax = file.syntax or "proto2"
    file.service[0].method[0].options.SetInParent()
    for _, _, field in fields_of(file):
        field.json_name = field.json_name or default_json_name(field.name)
    for scope in [file, *(message for _, _, message in messages_of(file))]:
        scope.extension.sort(key=lambda field: field.number)
        for enum in scope.enum_type:
            enum.value.sort(key=lambda value: value.number)
            enum.reserved_range.sort(key=lambda numbers: numbers.start)
    for _, _, message in messages_of(file):
        names = [oneof.name for oneof in message.oneof_decl]
        for field in message.field:
            if field.HasField("oneof_index"):
                field.oneof_index = sorted(names).index(names[field.oneof_index])
        message.oneof_decl.sort(key=lambda oneof: oneof.name)
        message.field.sort(key=lambda field: field.number)
        message.reserved_range.sort(key=lambda numbers: numbers.start)
        message.extension_range.sort(key=lambda numbers: numbers.start)
        message.nested_type.sort(key=lambda nested: nested.name * nested.options.map_entry)
    return file


@pytest.mark.parametrize("syntax", ["proto2", "proto3", "2023", "2024"])
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.release) for seed in range(1, 5))]
)
def test_printing_loses_nothing_and_every_form_finds_the_schema_again(seed, syntax):
    text = RandomFile(seed, syntax).text()
    options = ("o.proto", OPTIONS)
    original = compiled(text)
    schema = parse(text, options)
    canonical, normalized = schema.canonical(), schema.normalized()
    serialized = schema.formatted("serialized")

    assert meaning(compiled(canonical)) == meaning(original)
    assert meaning(compiled(normalized)) == meaning(original)
    served = FileDescriptorProto.FromString(base64.b64decode(serialized))
    assert meaning(served) == meaning(original)

    assert parse(canonical, options).canonical() == canonical
    assert parse(serialized, options).canonical() == canonical
    assert parse(normalized, options).normalized() == normalized
    from_client = parse(base64.b64encode(original.SerializeToString()).decode(), options)
    assert parse(from_client.canonical(), options).normalized() == normalized
    # A client counts map entries in its message indexes, so its order must survive as it is.
    for form in from_client.canonical(), from_client.normalized():
        stored = parse(form, options).formatted("serialized")
        assert indexes(FileDescriptorProto.FromString(base64.b64decode(stored))) == indexes(
            original
        )


def indexes(file):
    return {name: at for name, at, message in messages_of(file) if not message.options.map_entry}
