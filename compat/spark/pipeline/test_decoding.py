import json
import random

import pytest

from compat.spark.pipeline.topics import Message
from kbroker import pipeline
from kbroker.pipeline import PipelineError

PREFIX = b"\0\0\0\0\7"
AVRO_FIELDS = [{"name": "id", "type": "long"}, {"name": "name", "type": ["null", "string"]}]
AVRO_SCHEMA = json.dumps({"type": "record", "name": "Order", "fields": AVRO_FIELDS})
# Avro's numbers are doubled: 1 and "tea"; 2 and null; 1 and a name that claims 2 GB.
AVRO_TEA, AVRO_NAMELESS, AVRO_HUGE = b"\2\2\6tea", b"\4\0", b"\2\2\x80\xff\xff\xff\x0fx"


@pytest.fixture
def archive(spark, orders, tmp_path):
    """Returns the decoded rows, and the reasons in the quarantine table by offset."""
    orders.create()

    def archive(values, **options):
        orders.write(Message(None, value) for value in values)
        pipeline.archive(spark, tmp_path, topics=orders.name, once=True, **orders.at, **options)
        rows = spark.read.parquet(str(tmp_path)).orderBy("offset").collect()
        assert [row.value for row in rows][-len(values) :] == values
        bad = spark.read.parquet(str(tmp_path / "_quarantine")).select("offset", "reason")
        return [row.data and tuple(row.data) for row in rows], sorted(map(tuple, bad.collect()))

    return archive


def test_json_with_a_given_schema(archive):
    values = [b'{"id": 1, "name": "tea"}', b"{}", None, b"\xff", b'{"id": "x"}', b"", b'{"id": 1']
    values += [b'{"id": 1}{"id": 2}', b'{"id": 1, "id": 2}', b'{"name": 1.50}']
    rows, quarantined = archive(values, decode="json", schema="id BIGINT, name STRING")
    assert rows == [(1, "tea"), (None, None), *[None] * 8]
    assert quarantined == [
        (3, "the value is not JSON"),
        (4, "the JSON does not fit the schema"),
        (5, "the value is not JSON"),
        (6, "the value is not JSON"),
        (7, "the value is not JSON"),
        (8, "the field 'id' occurs twice"),
        (9, "the field 'name' is not a string"),
    ]


def test_an_inferred_schema_is_kept_by_later_runs(archive, caplog):
    options = {"decode": "json", "registry_prefix": True}
    archive([PREFIX + b'{"id": 1, "price": 2.5}', b'{"id": 2}'], **options)
    rows, quarantined = archive([PREFIX + b'{"id": 3, "new": true}', PREFIX + b"?"])
    assert rows == [(1, 2.5), None, (3, None), None]
    assert "the schema lacks the field 'new'" in caplog.text
    assert quarantined == [
        (1, "the value lacks the schema registry's prefix"),
        (3, "the value is not JSON"),
    ]
    with pytest.raises(PipelineError, match="begun with another decoding"):
        archive([b"{}"], decode="json", schema="other INT")


@pytest.mark.parametrize("prefix", [b"", PREFIX])
def test_avro(archive, prefix):
    chance = random.Random(1)
    noise = [chance.randbytes(20) for _ in range(200)]
    values = [prefix + each for each in (AVRO_TEA, AVRO_NAMELESS, b"\2\2\6t", AVRO_HUGE, *noise)]
    rows, quarantined = archive(
        values, decode="avro", schema=AVRO_SCHEMA, registry_prefix=bool(prefix)
    )
    assert rows[:4] == [(1, "tea"), (2, None), None, None]
    assert quarantined == [
        (offset, "the value is not Avro of this schema")
        for offset, row in enumerate(rows)
        if row is None
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"decode": "json", "schema": "id WHAT"}, "id BIGINT, name STRING"),
        ({"decode": "json"}, "no JSON object to infer"),
        ({"decode": "avro"}, "Give a schema"),
        ({"decode": "avro", "schema": "{"}, "not JSON"),
        ({"decode": "avro", "schema": '{"type": "what"}'}, "what"),
        ({"schema": "id INT"}, "json or avro"),
    ],
)
def test_a_faulty_decoding_is_refused_before_anything_is_written(
    archive, tmp_path, options, message
):
    with pytest.raises(PipelineError, match=message) as refusal:
        archive([b"1"], **options)
    assert "\n" not in str(refusal.value)
    assert not list(tmp_path.iterdir())
