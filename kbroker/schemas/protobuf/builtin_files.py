"""The files that a schema may import without a reference. Serializers never register them."""

import re
from functools import cache
from importlib import resources

DESCRIPTOR_FILE = "google/protobuf/descriptor.proto"
META_FILE = "confluent/meta.proto"

_META_OPTIONS = {
    "file_meta": "File",
    "message_meta": "Message",
    "field_meta": "Field",
    "enum_meta": "Enum",
    "enum_value_meta": "EnumValue",
}

_CONFLUENT_FILES = {
    META_FILE: f"""syntax = "proto3"; package confluent; import "{DESCRIPTOR_FILE}";
message Meta {{
  string doc = 1; map<string, string> params = 2; repeated string tags = 3; repeated Rule rules = 4;
}}
message Rule {{ string name = 1; string doc = 2; string expr = 3; string sql = 4; }}
"""
    + "".join(
        f"extend google.protobuf.{target}Options {{ Meta {name} = 1088; }}\n"
        for name, target in _META_OPTIONS.items()
    ),
    "confluent/type/decimal.proto": """syntax = "proto3"; package confluent.type;
message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }
""",
    "confluent/type/variant.proto": """syntax = "proto3"; package confluent.type;
message Variant { bytes metadata = 1; bytes value = 2; }
""",
    # The path under which the Python and Go clients used to ship the type.
    "confluent/types/decimal.proto": """syntax = "proto3"; package confluent.type;
import public "confluent/type/decimal.proto";
""",
}


@cache
def builtin_files() -> dict[str, str]:
    """Each file's text by its import name."""
    well_known = resources.files("grpc_tools") / "_proto" / "google" / "protobuf"
    folders = {
        "google/protobuf": well_known,
        "google/protobuf/compiler": well_known / "compiler",
        "google/type": resources.files("google.type"),
    }
    return _CONFLUENT_FILES | {
        f"{prefix}/{file.name}": file.read_text("utf-8")
        for prefix, folder in folders.items()
        for file in folder.iterdir()
        if file.name.endswith(".proto")
    }


@cache
def builtin_symbols() -> dict[str, str]:
    """The file of each top-level type and option, by the symbol's full name."""
    symbols = {f"confluent.{name}": META_FILE for name in _META_OPTIONS}
    for file_name, text in builtin_files().items():
        package = re.findall(r"\bpackage ([\w.]+);", text)[0]
        for name in re.findall(r"^(?:message|enum) (\w+)", text, re.MULTILINE):
            symbols[f"{package}.{name}"] = file_name
    return symbols
