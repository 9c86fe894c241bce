"""An Avro record is read with the schema that wrote it, or is quarantined."""

from decimal import Decimal

import pytest

from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.ports import free_ports
from compat.spark.pipeline.avro_orders import DISCOUNTED, FIRST, RENAMED, SWAPPED, schema_of, value
from compat.spark.pipeline.topics import Message
from kbroker import pipeline
from kbroker.client.schema_registry import SchemaRegistryClient
from kbroker.pipeline import PipelineError
from kbroker.schemas.schema import SchemaSource, SchemaType

ORDER = {"id": 1, "total": 2000}
NOT_AVRO = "the value is not Avro of this schema"
UNKNOWN = "the value's schema id is not known to be this schema's: "


@pytest.fixture
def broker():
    address = f"127.0.0.1:{free_ports(1)[0]}"
    with KbrokerProcess(arguments=["--schema-registry", address]) as process:
        process.registry = f"http://{address}"
        yield process


@pytest.fixture
def register(broker):
    client, subjects = SchemaRegistryClient(broker.registry), map(str, range(100))
    return lambda schema: client.register(next(subjects), SchemaSource(SchemaType.AVRO, schema))[0]


@pytest.fixture
def archive(spark, orders, tmp_path):
    """Returns, for each archived record, its `data` or else its `decode_error`."""
    orders.create()

    def archive(*values, **options):
        orders.write(each if type(each) is Message else Message(None, each) for each in values)
        given = {"decode": "avro", "schema": FIRST, "registry_prefix": True, "once": True}
        archive.result = pipeline.archive(
            spark, tmp_path, topics=orders.name, **given | options, **orders.at
        )
        rows = spark.read.parquet(str(tmp_path)).orderBy("offset").collect()
        return [row.decode_error or row.data.asDict() for row in rows]

    return archive


def test_without_a_registry_only_the_id_that_alone_fits_is_decoded(archive):
    discounted = value(DISCOUNTED, 2, id=1, discount=50, total=2000)
    # With a null, this schema's record is also a whole record of the given one.
    noted = schema_of("id", "note", note=["null", "string"])
    notes = [value(noted, 3, id=1, note=note) for note in (None, "gift")]
    rows = archive(discounted, *notes, value(FIRST, 1, **ORDER))
    assert rows == [NOT_AVRO, UNKNOWN + "3", NOT_AVRO, ORDER]
    assert archive(value(SWAPPED, 4, **ORDER), value(FIRST, 1, **ORDER))[4:] == [
        UNKNOWN + "4",
        ORDER,
    ]


def test_ids_that_fit_alike_are_quarantined_until_one_is_named(archive, caplog):
    values = value(SWAPPED, 2, **ORDER), value(FIRST, 1, **ORDER)
    assert archive(*values) == [UNKNOWN + "2", UNKNOWN + "1"]
    assert "the ids 1, 2 all fit the given schema: give --schema-registry" in caplog.text
    assert archive(*values, schema_ids=[1])[2:] == [UNKNOWN + "2", ORDER]


@pytest.mark.release
def test_a_running_job_takes_the_first_id_that_fits(archive, orders):
    later = [Message(None, value(FIRST, 1, **ORDER))]

    def has_all():
        if later and orders.committed("lag") == [2]:
            orders.write([later.pop()])
        return orders.committed("lag") == [3]

    others = value(DISCOUNTED, 2, id=1, discount=50, total=2000), value(FIRST, 1, **ORDER)[:-1]
    rows = archive(*others, once=False, interval_s=0.1, group="lag", should_stop=has_all)
    assert rows == [NOT_AVRO, NOT_AVRO, ORDER]


def test_a_registry_gives_each_record_its_own_schema_while_the_job_runs(
    spark, archive, broker, orders, register, tmp_path
):
    later = [
        value(DISCOUNTED, register(DISCOUNTED), id=1, discount=50, total=2000),
        value(RENAMED, register(RENAMED), id=1, refund=5),
        value(FIRST, 999, **ORDER),
        value(FIRST, register(FIRST), **ORDER),
    ]

    def has_all():
        if later and orders.committed("lag") == [1]:
            orders.write([Message(None, each) for each in later])
            later.clear()
        return orders.committed("lag") == [5]

    running = {"once": False, "interval_s": 0.1, "group": "lag", "should_stop": has_all}
    first = value(SWAPPED, register(SWAPPED), **ORDER)
    rows = archive(first, schema_registry=broker.registry, **running)
    assert "The field 'total'" in rows.pop(2)
    assert rows == [ORDER, ORDER, "the schema registry has no schema 999", ORDER]
    assert (archive.result.records, archive.result.quarantined) == (5, 2)
    assert pipeline.verify(spark, tmp_path, **orders.at).findings == []


@pytest.mark.release
def test_a_changed_scale_is_not_read_as_another_amount(archive, broker, register):
    cents, mills = (
        schema_of(
            "n", n={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": scale}
        )
        for scale in (2, 3)
    )
    values = [value(each, register(each), n=Decimal("1.5")) for each in (cents, mills)]
    same, other = archive(*values, schema=cents, schema_registry=broker.registry)
    assert same == {"n": Decimal("1.5")}
    assert "decimal(9, 3)" in other


@pytest.mark.release
def test_verify_with_a_registry_finds_an_id_that_was_wrongly_taken(
    spark, archive, broker, orders, register, tmp_path, caplog
):
    archive(value(SWAPPED, register(SWAPPED), **ORDER))
    assert "taking id 1 for the given schema's" in caplog.text
    result = pipeline.verify(spark, tmp_path, schema_registry=broker.registry, **orders.at)
    assert result.findings == [("misread", orders.name, 0, 1, 0, 0)]


def test_without_a_prefix_left_bytes_and_an_id_in_a_header_are_noticed(archive, broker, register):
    header = ("__value_schema_id", b"\0" + register(SWAPPED).to_bytes(4))
    values = [
        value(FIRST, **ORDER),
        value(DISCOUNTED, id=1, discount=50, total=2000),
        Message(None, value(SWAPPED, **ORDER), headers=(header,)),
    ]
    rows = archive(*values, registry_prefix=False, schema_registry=broker.registry)
    assert rows == [ORDER, NOT_AVRO, ORDER]


def test_a_registry_that_is_down_stops_the_job_and_quarantines_nothing(archive, tmp_path):
    url = f"http://127.0.0.1:{free_ports(1)[0]}"
    with pytest.raises(PipelineError, match="cannot reach the schema registry"):
        archive(value(FIRST, 1, **ORDER), schema_registry=url)
    assert not list(tmp_path.iterdir())
