"""Short ways to write Avro schemas, and random schemas, changes and records."""

import copy
import json

from kbroker.schemas.avro.schema import AvroSchema
from kbroker.schemas.schema import SchemaSource, SchemaType

PRIMITIVES = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"]


def source(schema, *references):
    named = tuple((f"reference{n}", json.dumps(each)) for n, each in enumerate(references))
    return SchemaSource(SchemaType.AVRO, json.dumps(schema), named)


def parsed(schema, *references, is_new=True):
    return AvroSchema(source(schema, *references), is_new=is_new)


def field(name, type, **more):
    return {"name": name, "type": type, **more}


def record(*fields, name="Order", **more):
    return {"type": "record", "name": name, "fields": list(fields), **more}


def enum(*symbols, name="Suit", **more):
    return {"type": "enum", "name": name, "symbols": list(symbols), **more}


def fixed(size, name="Hash", **more):
    return {"type": "fixed", "name": name, "size": size, **more}


def array(items):
    return {"type": "array", "items": items}


def map_of(values):
    return {"type": "map", "values": values}


def logical(type, name, **more):
    return {"type": type, "logicalType": name, **more}


def decimal(precision, scale):
    return logical("bytes", "decimal", precision=precision, scale=scale)


def kind_of(schema):
    if isinstance(schema, list):
        return "union"
    return schema if isinstance(schema, str) else schema["type"]


def label_of(schema):
    return schema["name"] if "name" in schema and isinstance(schema, dict) else kind_of(schema)


class Generator:
    def __init__(self, random):
        self.random = random
        self.names = 0

    def name(self):
        self.names += 1
        return f"N{self.names}"

    def schema(self, depth=3, kinds=("record", "record", "array", "map", "union", "union")):
        kind = self.random.choice([*(kinds if depth else ()), "enum", "fixed", "plain", "plain"])
        if kind == "record":
            return self.record(depth)
        if kind == "union":
            inner = ("record", "array", "map")
            branches = [self.schema(depth - 1, inner) for _ in range(self.random.randint(1, 4))]
            return list({label_of(branch): branch for branch in branches}.values())
        if kind in ("array", "map"):
            return (array if kind == "array" else map_of)(self.schema(depth - 1))
        if kind == "enum":
            return enum(*self.random.sample("ABCD", self.random.randint(1, 3)), name=self.name())
        if kind == "fixed":
            return fixed(self.random.randint(1, 3), self.name())
        return self.random.choice(PRIMITIVES)

    def record(self, depth=3):
        names = self.random.sample("abcd", self.random.randint(0, 3))
        return record(*(field(name, self.schema(depth - 1)) for name in names), name=self.name())

    def changed(self, schema):
        """A copy with one change, which may or may not be compatible."""
        schema, kind, random = copy.deepcopy(schema), kind_of(schema), self.random
        move = random.randrange(10)
        if move == 0 or kind in PRIMITIVES:
            if kind == "union":
                return random.choice(schema)
            other = random.choice([each for each in PRIMITIVES if each != kind])
            return random.choice([other, [other, schema]])
        if kind == "union":
            rest = self.changed(schema.pop(random.randrange(len(schema))))
            branches = schema if move < 3 and schema else [*schema, *_branches(rest)]
            return list({label_of(branch): branch for branch in branches}.values())
        if kind in ("array", "map"):
            key = "items" if kind == "array" else "values"
            return schema | {key: self.changed(schema[key])}
        if move == 1:
            aliases = random.choice([[], [schema["name"]]])
            return schema | {"name": self.name(), "aliases": aliases}
        if kind == "fixed":
            return schema | {"size": random.randint(1, 3)}
        if kind == "enum":
            symbols = random.sample("ABCD", random.randint(1, 4))
            default = random.choice([{}, {"default": symbols[0]}])
            return enum(*symbols, name=schema["name"], **default)
        fields = schema["fields"]
        if move == 2 or not fields:
            fields.append(field(self.name(), "int", **random.choice([{}, {"default": 1}])))
            return schema
        chosen = random.choice(fields)
        if move == 3:
            fields.remove(chosen)
        elif move == 4:
            chosen |= {"name": self.name(), "aliases": random.choice([[], [chosen["name"]]])}
        else:
            chosen["type"] = self.changed(chosen["type"])
            chosen.pop("default", None)
        return schema

    def datum(self, schema, *, text_bytes=False):
        """A value as fastavro takes it."""
        kind, random = kind_of(schema), self.random

        def inner(schema):
            return self.datum(schema, text_bytes=text_bytes)

        if kind == "union":
            branch = random.choice(schema)
            return label_of(branch), inner(branch)
        if kind == "record":
            return {each["name"]: inner(each["type"]) for each in schema["fields"]}
        if kind == "array":
            return [inner(schema["items"]) for _ in range(random.randint(0, 3))]
        if kind == "map":
            keys = random.sample(["a", "b", "map", "string", "null"], random.randint(0, 2))
            return {key: inner(schema["values"]) for key in keys}
        if kind == "enum":
            return random.choice(schema["symbols"])
        if kind == "fixed":
            return random.randbytes(schema["size"])
        choices = {
            "null": [None],
            "boolean": [False, True],
            "int": [0, -1, 2**31 - 1, -(2**31)],
            "long": [0, 7, 2**63 - 1, -(2**63)],
            "float": [0.0, -0.0, 0.1, 3.4028234e38, 1e-45, float("inf"), float("nan")],
            "double": [1.0, 0.1, 1e300, float("-inf")],
            "bytes": [b"", b"abc", b"x" if text_bytes else b"\xff"],
            "string": ["", "A", "YWJj", "NaN", "é\U0001f600"],
        }
        return random.choice(choices[kind])


def _branches(schema):
    return schema if isinstance(schema, list) else [schema]
