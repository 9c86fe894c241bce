"""What records do to a table with one row for each key, on a model of such a table."""

import io
import json
from datetime import date

import fastavro
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kbroker.client.schema_registry import SchemaRegistryClient
from kbroker.columns.change_events import NO_PRIMARY_KEY
from kbroker.columns.change_outcomes import Position, outcomes
from kbroker.columns.changes import NO_KEY, ChangeReader, changes_schema, without_replaced
from kbroker.columns.raw import RAW_SCHEMA
from kbroker.columns.unavailable_values import PLACEHOLDER, unavailable_columns
from kbroker.schemas.framing import frame
from kbroker.schemas.schema import SchemaSource, SchemaType
from kbroker.testing import EmbeddedBroker
from tests.support.change_events import compact, enveloped, event, struct
from tests.support.schema_records import avro_record


class Table:
    def __init__(self, *, is_cdc=False, registry=None):
        self.reader = ChangeReader(registry, "orders", is_cdc=is_cdc)
        self.columns = pa.schema([])
        self.rows, self.rejected, self.log = {}, {}, []

    def send(self, key, value, partition=0, headers=(), time_us=None):
        number = len(self.log)
        fields = "orders", partition, number, time_us or number, key, value, list(headers)
        self.log.append(dict(zip(RAW_SCHEMA.names, fields, strict=True)))
        return self.log[-1]

    def apply(self, records):
        raw = pa.RecordBatch.from_pylist(records, RAW_SCHEMA)
        changes, self.columns = self.reader.read(raw, self.columns, evolve=True)
        if not self.reader.is_cdc:
            changes = without_replaced(changes)
        truncates = [
            Position(round(at["timestamp"].timestamp() * 1e6), each["event_us"] or -1, *place)
            for each in changes.to_pylist()
            if each["kind"] == "truncate"
            for at in [each["row"]["_kafka"]]
            for place in [(at["partition"], at["offset"])]
        ]
        stored = [{**each, "kind": "stored"} for each in self.rows.values()]
        stored += (
            {**each, "kind": "stored reject"}
            for each in self.rejected.values()
            if each["identity"] and not each["is_superseded"]
        )
        known = pa.RecordBatch.from_pylist(stored, changes_schema(self.columns))
        found = outcomes(pa.concat_batches([changes, known]), truncates).to_pylist()
        for each in found:
            kafka = each["row"]["_kafka"]
            if each["stored_key"] is not None:
                del self.rows[each["stored_key"]]
            if each["action"] == "write":
                self.rows[kafka["key"]] = each
            elif each["action"] == "reject":
                self.rejected[kafka["offset"]] = each
            elif each["action"] == "supersede":
                self.rejected[kafka["offset"]]["is_superseded"] = True
        return found

    def write(self, *pairs):
        return self.apply([self.send(*each) for each in pairs])

    def values(self):
        rows = sorted((each["row"] for each in self.rows.values()), key=lambda row: row["id"])
        return [{k: v for k, v in row.items() if k != "_kafka" and v is not None} for row in rows]

    def reasons(self):
        return [each["reason"] for _, each in sorted(self.rejected.items())]


@pytest.fixture(scope="module")
def registry():
    with EmbeddedBroker() as broker:
        yield SchemaRegistryClient(broker.schema_registry_url)


def avro(registry, subject, text, record):
    schema_id, _ = registry.register(subject, SchemaSource(SchemaType.AVRO, text))
    fastavro.schemaless_writer(payload := io.BytesIO(), json.loads(text), record)
    return frame(schema_id, payload.getvalue())


def row(number, **others):
    return compact({"id": number, **others})


def test_the_last_value_stays_and_a_replay_changes_nothing():
    table = Table()
    table.write((b"a", row(1)), (b"b", row(2)), (b"", row(3)), (b"a", row(4)))
    table.write((b"b", None), (b"c", None), (b"", row(5)))
    assert table.values() == [{"id": 4}, {"id": 5}]
    assert table.apply(table.log) == []


def test_a_record_without_a_key_is_rejected_and_adds_no_column():
    table = Table()
    table.write((None, row(1, other=1)), (None, None), (b"a", row(2)))
    assert (table.columns.names, table.reasons()) == (["id"], [NO_KEY, NO_KEY])
    assert table.rejected[0]["value"] == row(1, other=1)


def test_a_key_that_moved_follows_the_clock_between_partitions_and_offsets_within():
    table = Table()
    old = [table.send(b"a", row(1), 1, time_us=900), table.send(b"a", row(2), 1, time_us=100)]
    table.apply([*old, table.send(b"a", row(3), 0, time_us=200)])
    assert table.values() == [{"id": 3}]
    assert table.apply(old) == []


def test_a_rejected_record_takes_its_keys_row_until_it_is_superseded():
    table = Table()
    table.write((b"a", row(1)), (b"b", row(2)))
    table.write((b"a", b"{"), (b"b", b"{"), (b"b", row(3)))
    assert table.values() == [{"id": 3}]
    assert [each["is_superseded"] for each in table.rejected.values()] == [False, True]
    table.write((b"a", None))
    assert table.rejected[2]["is_superseded"]


def test_a_retried_record_does_not_overwrite_a_newer_one():
    table = Table()
    retried = table.send(b"a", row(1))
    table.write((b"a", row(2)))
    assert table.apply([retried]) == []


def test_a_key_is_the_same_under_a_new_version_of_its_schema(registry):
    first = avro_record("Key", id="int")
    fields = [
        {"name": "id", "type": "long"},
        {"name": "z", "type": ["null", "int"], "default": None},
    ]
    second = json.dumps(json.loads(first) | {"fields": fields})
    table = Table(registry=registry)
    table.write(*((avro(registry, "orders-key", first, {"id": n}), row(n)) for n in (1, 2, 3)))
    table.write(
        (avro(registry, "orders-key", second, {"id": 1}), row(4)),
        (avro(registry, "orders-key", second, {"id": 2}), None),
        (avro(registry, "orders-key", second, {"id": 3, "z": 1}), row(5)),
        (avro(registry, "others-key", avro_record("Other", id="int"), {"id": 3}), row(6)),
    )
    assert table.values() == [{"id": n} for n in (3, 4, 5, 6)]


def test_numbers_are_not_taken_for_keys_with_a_schema_id(registry):
    table = Table(registry=registry)
    table.reader = ChangeReader(registry, "numbers", is_cdc=False)
    table.write(*(((n << 24).to_bytes(8), row(n)) for n in range(4)))
    assert len(table.values()) == 4


def test_a_key_is_the_same_under_another_connect_schema():
    table = Table()
    table.write((enveloped(struct(id="int32"), {"id": 1}), row(1)))
    table.write((enveloped(struct(id="int64"), {"id": 1}), row(2)))
    assert table.values() == [{"id": 2}]


def test_change_events_in_avro(registry):
    day = {"type": "int", "connect.name": "io.debezium.time.Date"}
    value = json.loads(avro_record("Value", id="int", day=day, text="string"))
    schema = avro_record("Envelope", before=["null", value], after=["null", "Value"], op="string")

    def change(op, number=None, text="long"):
        after = number and {"id": number, "day": 1, "text": text}
        return avro(registry, "orders-value", schema, {"before": None, "after": after, "op": op})

    table = Table(is_cdc=True, registry=registry)
    table.write((b"0", change("r", 9)), (None, change("t")), (b"1", change("c", 1)))
    table.write((b"2", change("c", 2)), (b"2", change("d")), (b"1", change("u", 1, PLACEHOLDER)))
    table.write((b"3", change("c")), (b"4", change("c", 4)[:-3]))
    assert table.values() == [{"id": 1, "day": date(1970, 1, 2), "text": "long"}]
    assert [each["value"] for each in table.rejected.values()] == [
        r["value"] for r in table.log[-2:]
    ]


@pytest.mark.parametrize(
    ("key", "value", "reason"),
    [
        (None, event("c", {"id": 1}), NO_PRIMARY_KEY),
        (None, event("d"), NO_PRIMARY_KEY),
        (None, None, NO_KEY),
        (b"k", row(1), "not a Debezium change event"),
        (b"k", b"[]", "not a Debezium change event"),
        (b"k", event(["c"]), "not a Debezium change event"),
        (b"k", b"\xff", "not valid JSON"),
        (b"k", event("u"), "has no row"),
        (b"k", event("u", {"id": 1, "text": PLACEHOLDER}), "unchanged value of 'text'"),
        (b"k", event("c", {"id": "one"}, struct(id="int32")), "'id'"),
        (b"k", enveloped(struct(op="string"), {"op": "c", "after": {}}), "cannot be used"),
    ],
)
def test_what_is_no_usable_change_event_is_rejected_with_its_bytes(key, value, reason):
    table = Table(is_cdc=True)
    table.write((key, value))
    [found] = table.rejected.values()
    assert reason in found["reason"]
    assert (found["value"], table.rows) == (value, {})


def test_the_placeholder_in_each_of_its_types():
    forms = {
        "text": PLACEHOLDER,
        "bytes": PLACEHOLDER.encode(),
        "base64": "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
        "texts": [PLACEHOLDER],
        "numbers": list(PLACEHOLDER.encode()),
        "uuids": ["b68a35a7-17ad-35b3-af2a-ae46edb4545a"],
        "hstore": {PLACEHOLDER: PLACEHOLDER},
    }
    rows = pa.array([{"text": "a", "texts": ["a"]}, forms, {}])
    assert unavailable_columns(rows) == {1: list(range(len(forms)))}


def test_events_of_one_millisecond_are_ordered_by_their_own_times():
    table = Table(is_cdc=True)
    table.write(
        (b"1", event("c", {"id": 1}, ts_us=1), 2, (), 1000),
        (None, event("t", ts_us=2), 1, (), 1000),
        (b"2", event("c", {"id": 2}, ts_us=3), 0, (), 1000),
    )
    assert table.values() == [{"id": 2}]


KEYS = st.integers(1, 4)
STATEMENTS = st.tuples(
    st.sampled_from(["write", "write", "touch", "touch", "delete", "move", "truncate"]),
    KEYS,
    KEYS,
    st.booleans(),
)


@settings(max_examples=60, deadline=None)
@given(st.lists(STATEMENTS, min_size=1, max_size=25), st.booleans())
def test_the_table_equals_its_source_however_the_events_are_batched(statements, has_schemas):
    table, source, applied = Table(is_cdc=True), {}, 0
    schema = struct(id="int32", n="int32", text="string") if has_schemas else None

    def send(op, number, after=None, headers=()):
        key = enveloped(struct(id="int32"), {"id": number}) if has_schemas else row(number)
        table.send(key, event(op, after, schema), number % 3, headers)
        if op == "d":
            table.send(key, None, number % 3)

    for n, (statement, key, other, ends_batch) in enumerate([*statements, ("write", 5, 0, True)]):
        if statement == "write":
            source[key] = {"id": key, "n": n, "text": f"text {n}"}
            send("c", key, source[key])
        elif statement == "truncate":
            source.clear()
            table.send(None, event("t", None, schema), other % 3)
        elif statement == "touch" and key in source:
            source[key]["n"] = n
            send("u", key, source[key] | {"text": PLACEHOLDER})
        elif statement == "delete" and source.pop(key, None):
            send("d", key)
        elif statement == "move" and key in source and other not in source:
            source[other] = source.pop(key) | {"id": other}
            send("d", key)
            old_key = "__debezium.oldkey", row(key)
            send("c", other, source[other] | {"text": PLACEHOLDER}, [old_key])
        if ends_batch and table.log[applied:]:
            table.apply(sorted(table.log[applied:], key=lambda each: each["partition"]))
            applied = len(table.log)
            assert table.values() == [source[key] for key in sorted(source)]
    assert not table.rejected
