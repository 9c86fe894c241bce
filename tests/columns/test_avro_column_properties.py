"""On random schemas and damaged records, the columns agree with the registry's strict reader."""

import math
from importlib.util import find_spec, module_from_spec
from random import Random

import pytest

from kbroker.schemas.avro.decoder import Decoder
from kbroker.schemas.schema import InvalidRecordError
from tests.columns.test_avro_columns import written
from tests.schemas.avro.examples import Generator, array, field, kind_of, map_of, parsed, record
from tests.support.compiled import both_forms

readers = both_forms("kbroker.columns.avro_reader")
ODD_BYTES = [b"", b"\0", b"\1", b"\2", b"\3\2", b"\x80", b"\x80" * 9, b"\xff" * 9, b"\xff" * 4]


@pytest.fixture
def decode(readers, monkeypatch):
    monkeypatch.setattr("kbroker.columns.avro_reader", readers, raising=False)
    spec = find_spec("kbroker.columns.avro_columns")
    spec.loader.exec_module(copy := module_from_spec(spec))
    return copy.decode_avro


class BranchDecoder(Decoder):
    """The strict reader, which here also tells the branch of each union."""

    def _read(self, node, depth):
        if node.type != "union":
            return super()._read(node, depth)
        start = self._position
        index = self._long()
        self._position = start
        return index, super()._read(node, depth)


def as_row(schema, value):
    kind = kind_of(schema)
    if kind == "union":
        wider = {"int": "long", "float": "double"}
        names = [each.get("name", each["type"]) if type(each) is dict else each for each in schema]
        names = [wider.get(name, name) for name in names]
        index, value = value[0], as_row(schema[value[0]], value[1])
        members = {name: None for name in names if name != "null"}
        is_struct = len(members) > 1 and names[index] != "null"
        return members | {names[index]: value} if is_struct else value
    if kind == "record":
        kept = [each for each in schema["fields"] if each["type"] not in ("null", ["null"])]
        fields = {each["name"]: as_row(each["type"], value[each["name"]]) for each in kept}
        return fields or {"_empty": True}
    if kind == "array":
        return [as_row(schema["items"], each) for each in value]
    if kind == "map":
        return [(key, as_row(schema["values"], each)) for key, each in value.items()]
    return math.nan if value != value else value


def check(decode, schema, payloads):
    ours = parsed(schema)
    table, reasons = decode(ours, payloads)
    table.validate(full=True)
    rows, refused = [], {}
    for index, payload in enumerate(payloads):
        try:
            ours.validate(payload)
        except InvalidRecordError as error:
            refused[index] = str(error)
            continue
        if "cells of columns" in reasons.get(index, ""):  # Thousands of values without a byte.
            refused[index] = reasons[index]
        else:
            rows.append(as_row(schema, BranchDecoder(payload, as_json=False).read_whole(ours.root)))
    assert reasons == refused
    assert repr(table.to_pylist()) == repr(rows)  # This tells -0.0 from 0.0, and NaN is equal.
    return len(rows), len(refused)


def test_verdicts_and_values_are_those_of_the_strict_reader(decode):
    accepted = refused = 0
    for seed in range(150):
        generator = Generator(random := Random(seed))
        schema = record(field("a", generator.schema(4)), field("b", generator.schema()))
        payloads = []
        for _ in range(10):
            payloads.append(payload := written(schema, generator.datum(schema)))
            for odd in random.randbytes(1), random.choice(ODD_BYTES):
                at = random.randint(0, len(payload))
                payloads.append(payload[:at] + odd + payload[at + random.randint(0, 1) :])
        counts = check(decode, schema, payloads)
        accepted, refused = accepted + counts[0], refused + counts[1]
    assert accepted > 1600 and refused > 1600


@pytest.mark.parametrize("kind", ["int", "long", "string", ["null", "int"], array("null")], ids=str)
def test_the_longest_numbers_are_read_alike(decode, kind):
    starts = [fill * count for fill in (b"\x80", b"\xff", b"\xfe") for count in (4, 8, 9, 10)]
    numbers = [start + bytes([last]) for start in starts for last in (0, 1, 2, 15, 16, 127)]
    assert all(check(decode, record(field("a", kind)), numbers))


def test_blocks_with_sizes_and_repeated_keys_are_read_alike(decode):
    one, other = b"\2a\2", b"\2b\4"
    blocks = [b"\1\6" + one, b"\1\4" + one, b"\1\1" + one, b"\2" + one, b"\2" + other, b""]
    payloads = [first + second + b"\0" for first in blocks for second in blocks]
    assert all(check(decode, record(field("a", map_of("int"))), payloads))
