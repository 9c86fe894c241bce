import pickle
import subprocess
import sys

import pytest

from kbroker.schemas import formats, operations
from kbroker.schemas.avro.parser import MAX_TYPE_DEPTH
from kbroker.schemas.compatibility import CompatibilityLevel
from kbroker.schemas.schema import InvalidRecordError, InvalidSchemaError, SchemaSource, SchemaType
from tests.schemas.avro.examples import array, enum, field, record, source

BACKWARD = {"BACKWARD", "BACKWARD_TRANSITIVE"}
FORWARD = {"FORWARD", "FORWARD_TRANSITIVE"}
LATEST_ONLY = {"BACKWARD", "FORWARD", "FULL"}


def history(*symbols):
    return [(version, source(enum(*each))) for version, each in enumerate(symbols, 1)]


@pytest.mark.parametrize(
    ("first", "second", "new", "allowed_by"),
    [
        ("AB", "AB", "BA", set(CompatibilityLevel)),
        ("AB", "AB", "ABC", BACKWARD),
        ("AB", "AB", "A", FORWARD),
        ("AB", "AB", "C", set()),
        ("ABC", "AB", "AB", LATEST_ONLY | FORWARD),
        ("A", "AB", "AB", LATEST_ONLY | BACKWARD),
        ("C", "AB", "AB", LATEST_ONLY),
    ],
)
def test_each_level_allows_its_own_changes(first, second, new, allowed_by):
    assert {
        level
        for level in CompatibilityLevel
        if not operations.incompatibilities(level, source(enum(*new)), history(first, second))
    } == allowed_by | {"NONE"}


def test_the_messages_are_about_the_latest_version_that_conflicts():
    level = CompatibilityLevel.FULL_TRANSITIVE
    messages = operations.incompatibilities(level, source(enum("A")), history("B", "C", "A"))
    assert "The old schema is missing enum symbols '[A]'" in messages[0]
    assert "The new schema is missing enum symbols '[C]'" in messages[1]
    assert messages[2:] == [
        "{oldSchemaVersion: 2}",
        """{oldSchema: '{"type":"enum","name":"Suit","symbols":["C"]}'}""",
    ]


def test_a_long_old_schema_is_quoted_in_part():
    old = [(1, source(enum("A", doc="x" * 20_000)))]
    quoted = operations.incompatibilities(CompatibilityLevel.BACKWARD, source("int"), old)[-1]
    assert quoted.startswith("{oldSchema: <truncated> '{")
    assert len(quoted) < 10_300


def test_only_none_allows_another_format():
    new = SchemaSource(SchemaType.JSON, "{}")
    assert operations.incompatibilities(CompatibilityLevel.NONE, new, history("A")) == []
    messages = operations.incompatibilities(CompatibilityLevel.FORWARD, new, history("A"))
    assert messages[0] == "Incompatible because of different schema type"


def test_one_bad_record_leaves_the_others_their_results():
    schema, payloads = source("boolean"), [b"\1", b"\7", b"\0"]
    assert operations.first_invalid(schema, payloads[:1]) is None
    cause = "The Avro record: the byte 7 is not a boolean"
    assert operations.first_invalid(schema, payloads) == (1, cause)
    first, error, last = pickle.loads(pickle.dumps(operations.decode_all(schema, payloads)))
    assert (first, type(error), str(error), last) == (True, InvalidRecordError, cause, False)


def test_a_value_that_is_too_deep_for_python_is_an_invalid_record():
    value = {"parts": []}
    for _ in range(2000):
        value = {"parts": [value]}
    tree = source(record(field("parts", array("Order"))))
    error, payload = operations.encode_all(tree, [value, {"parts": []}])
    assert (str(error), payload) == ("The record is nested too deeply", b"\0")


def test_the_cache_drops_the_schema_that_was_used_longest_ago():
    kept, dropped = (formats.parse(source(enum(symbol))) for symbol in ("Kept", "Dropped"))
    for number in range(300):
        formats.parse(source(enum(f"S{number}")))
        assert formats.parse(source(enum("Kept"))) is kept
    assert formats.parse(source(enum("Dropped"))) is not dropped


def test_a_missing_library_is_named_with_its_extra():
    program = """
import sys
class WithoutAvro:
    def find_spec(name, *_):
        if name == "avro":
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, WithoutAvro)
from kbroker.schemas import operations, schema
operations.stored_forms(schema.SchemaSource(schema.SchemaType.AVRO, '"int"'), True)
"""
    stderr = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert stderr.endswith("AVRO schemas need avro: pip install 'kbroker[registry]'\n")


def test_avro_records_nest_as_deeply_as_the_limit_says():
    def nested(depth, leaf):
        for number in range(depth):
            leaf = {"type": "record", "name": f"R{number}", "fields": [{"name": "f", "type": leaf}]}
        return source(leaf)

    deepest = nested(MAX_TYPE_DEPTH, "int")
    assert operations.stored_forms(deepest, True).canonical.count("record") == MAX_TYPE_DEPTH
    old = [(1, nested(MAX_TYPE_DEPTH, "long"))]
    assert "TYPE_MISMATCH" in operations.incompatibilities(CompatibilityLevel.FULL, deepest, old)[0]
    assert operations.encode_all(deepest, operations.decode_all(deepest, [b"\2"])) == [b"\2"]
    with pytest.raises(InvalidSchemaError, match=f"the limit is {MAX_TYPE_DEPTH} levels"):
        operations.stored_forms(nested(MAX_TYPE_DEPTH + 1, "int"), True)
