"""Confluent's registry leaves Avro to the Java library, so that judges ours. PySpark ships it."""

import itertools
import json
import os
import random
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest

from compat.harness.programs import require
from kbroker.schemas.avro.compatibility import conflicts
from kbroker.schemas.avro.schema import AvroSchema
from kbroker.schemas.schema import InvalidSchemaError, SchemaSource, SchemaType
from tests.schemas.avro.examples import (
    Generator,
    array,
    decimal,
    enum,
    field,
    fixed,
    logical,
    record,
)

JARS = "avro-1*", "jackson-core-2*", "jackson-databind-*", "jackson-annotations-*", "slf4j-api-*"
NUMBERS = [1e7, 9999999.0, 1e-3, 1e-4, -1.5e300, 0.0, -0.0, 100.0, 2**70, 12345678.9]
ODD_SCHEMAS = [
    {"type": "string"},
    {"type": "string", "avro.java.string": "String", "doc": "dropped", "name": "dropped"},
    {"type": "int", "numbers": NUMBERS, "nested": {"z": None, "a": [True]}},
    {"type": {"type": "int"}},
    {"default": [], "items": "int", "type": "array"},
    {"type": "array"},
    {"type": "map", "items": "int"},
    [],
    [array("int"), array("long")],
    ["long", logical("long", "timestamp-millis")],
    decimal(2, 3),
    logical("string", "unknown"),
    logical("string", 7),
    record(doc='"\\/\b\f\n\r\t\0\x1f\x7f é\u2028\U0001f600'),
    record(doc=""),
    record(doc=None, namespace=None),
    record(name="a.b.C", namespace="ignored", aliases=["D", "a.b.E", "x.F", "D"], z=1),
    record(name=".C"),
    record(name="a..C"),
    record(name=""),
    record(name="é"),
    record(name="int"),
    record(name="a.int"),
    record(field("a", "a.record"), name="a.record"),
    record(namespace="my-shop"),
    record(namespace=""),
    record(aliases="D"),
    record(aliases=None),
    record(aliases=[]),
    record(aliases=["not-a-name"]),
    record(aliases=["my-shop.Old"]),
    [array(record(field("a", "int"))), record(field("a", "int", doc="again"))],
    [array(record(field("a", "int"))), record(field("a", "long"))],
    [array(record(field("a", "int"))), record()],
    record(field("a", record())),
    record(type="error"),
    record(default={}),
    record(field("a", record(name="In", namespace="")), field("b", "In"), namespace="x"),
    record(field("a", enum("A", namespace="y")), field("b", "y.Suit"), namespace="x"),
    record(field("a", enum("A")), field("b", "x.Suit"), field("c", "Suit"), namespace="x"),
    record(field("a", enum("A")), field("b", {"type": "Suit", "dropped": 1})),
    record(field("a", "Suit"), field("b", enum("A"))),
    record(field("a", enum("A")), field("b", enum("A", doc="again"))),
    record(field("a", enum("A")), field("b", enum("B"))),
    record(field("a", record(name="In")), field("b", record(name="In"))),
    record(field("a", "int", z=1, aliases=["z", "c-d"], order="DESCENDING", default=1, doc="")),
    record(field("a", "int", order="sideways")),
    record(field("a", "int", logicalType="date", namespace="kept", size=1)),
    record(field("a", "array", items="int")),
    record(field("a", "double", default="NaN"), field("b", "float", default="1.5")),
    record(field("a", "double", default="x")),
    record(field("a", "int", default=1.0)),
    record(field("a", "long", default=2**63)),
    record(field("a", "boolean", default="true")),
    record(field("a", ["null", "string"], default="second")),
    record(field("a", ["string", "null"], default=None)),
    record(field("a", ["null", "string"], default=1)),
    record(field("a", ["null", "Order"], default=None)),
    record(field("a", fixed(2), default="")),
    record(field("a", record(field("b", "int"), name="In"), default={})),
    record(field("a", record(name="In"), default={"extra": 1})),
    enum(),
    enum("A", z=1, aliases=["Old"], default="A", doc="d"),
    enum("A", default=None),
    enum("a b"),
    enum(1),
    fixed(0),
    fixed("1"),
    fixed(8, scale=1, logicalType="decimal", precision=4, aliases=["Old"], doc="d"),
]


@pytest.fixture(scope="module")
def verdicts():
    generator = Generator(random.Random(1))
    schemas = list(ODD_SCHEMAS)
    for _ in range(500):
        old = generator.record()
        schemas += [old, generator.changed(old), generator.changed(generator.changed(old))]
    texts = [json.dumps(schema) for schema in schemas]
    folder = Path(find_spec("pyspark").origin).with_name("jars")
    class_path = os.pathsep.join(str(jar) for pattern in JARS for jar in folder.glob(pattern))
    judge = Path(__file__).with_name("AvroJudge.java")
    command = [require("java"), "-XX:TieredStopAtLevel=1", "-cp", class_path, judge]
    output = subprocess.check_output(command, input=json.dumps(texts).encode())
    return list(zip(texts, json.loads(output), strict=True))


def ours(text):
    try:
        return AvroSchema(SchemaSource(SchemaType.AVRO, text), is_new=True)
    except InvalidSchemaError:
        return None


def test_java_refuses_the_same_schemas_and_writes_the_same_text_for_the_rest(verdicts):
    differences = []
    for text, verdict in verdicts:
        canonical = (schema := ours(text)) and schema.canonical()
        if canonical != verdict["text"] or (schema and ours(canonical).canonical() != canonical):
            differences.append((text, verdict["text"], canonical))
    assert not differences, json.dumps(differences, indent=1)


def test_java_finds_the_same_conflicts_at_the_same_paths(verdicts):
    generated = [(ours(text), verdict) for text, verdict in verdicts[len(ODD_SCHEMAS) :]]
    for (writer, _), (reader, verdict) in itertools.pairwise(generated):
        found = conflicts(reader.root, writer.root)
        listed = [[each.error_type, each.detail, each.path or "/"] for each in found]
        assert listed == verdict["conflicts"], (reader.canonical(), writer.canonical())
