"""Real Debezium sends PostgreSQL's changes. After kills, the table equals the source table."""

import json
from datetime import date, datetime
from decimal import Decimal

import pytest

from compat.ecosystem.debezium import PREFIX, Debezium
from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.postgres import postgres
from compat.spark.pipeline import programs
from compat.spark.pipeline.tables import keep_table, rejected, rows_in, values_in
from compat.spark.pipeline.topics import Topic
from kbroker import pipeline
from tests.support.waiting import wait_until

# PostgreSQL leaves a value that it stores outside the row out of an update that does not change it.
CREATE = """
CREATE TABLE orders (
    id int PRIMARY KEY, n int, price numeric(10, 2), day date, local timestamp, zoned timestamptz,
    text text, bytes bytea, numbers int[]
);
ALTER TABLE orders ALTER text SET STORAGE EXTERNAL, ALTER bytes SET STORAGE EXTERNAL,
    ALTER numbers SET STORAGE EXTERNAL;
"""
INSERT = """
INSERT INTO orders SELECT id, 0, id * 1.25, date '2024-02-28' + id,
    timestamp '1969-12-31 23:59:59.000001' + id * interval '1 hour', now(),
    repeat(id::text, 2500), repeat(id::text, 2500)::bytea, array_fill(id, ARRAY[600])
FROM generate_series({}, {}) id;
"""
PARSERS = {
    "day": date.fromisoformat,
    "local": datetime.fromisoformat,
    "zoned": datetime.fromisoformat,
    "bytes": lambda text: bytes.fromhex(text[2:]),
}


def changes(number):
    """The last statement's value tells when all have arrived."""
    first = 100 * number
    return f"""
    {INSERT.format(first, first + 9)}
    UPDATE orders SET n = n + 1, price = price + 0.01 WHERE id % 2 = 0;
    UPDATE orders SET text = repeat('{number}x', 2000) WHERE id % 7 = {number % 7};
    DELETE FROM orders WHERE id % 10 = {number % 4 + 1};
    UPDATE orders SET id = id + 50 WHERE id BETWEEN {first + 7} AND {first + 9};
    ALTER TABLE orders ADD COLUMN added_{number} text;
    UPDATE orders SET added_{number} = 'round {number} ends' WHERE id = {first};
    """


def source_rows(database):
    lines = database.run("SELECT row_to_json(orders) FROM orders ORDER BY id").splitlines()
    rows = [json.loads(line, parse_float=Decimal) for line in lines]
    return [row | {name: parse(row[name]) for name, parse in PARSERS.items()} for row in rows]


@pytest.mark.parametrize(
    ("partitions", "rounds"),
    [(1, 1), pytest.param(3, 2, marks=[pytest.mark.release, pytest.mark.timeout(900)])],
)
def test_the_table_equals_its_source_after_kills(spark, tmp_path, partitions, rounds):
    path = tmp_path / "orders"
    settings = {"group.initial.rebalance.delay.ms": 0, "num.partitions": partitions}
    with postgres() as database, KbrokerProcess(settings) as broker:
        topic, connect = Topic(broker, f"{PREFIX}.public.orders"), Debezium(broker, tmp_path / "c")
        job = programs.command("table", topic, "--topic", topic.name, "--to", path, "--mode", "cdc")

        def change(number):
            database.run(changes(number))
            end = b"round %d ends" % number
            connect.wait_until(lambda: any(end in (each.value or b"") for each in topic.read()))

        def kill_the_job_in_a_batch():
            """Once it has written a file, which is before its commit."""
            before = set(path.glob("*.parquet"))
            with programs.running(job) as process:
                wait_until(
                    lambda: process.poll() is not None or set(path.glob("*.parquet")) - before,
                    programs.JVM_TIMEOUT_S,
                    0.005,
                )
                assert process.poll() is None

        def assert_equal():
            keep_table(spark, topic, path, mode="cdc")
            assert sorted(values_in(path), key=lambda row: row["id"]) == source_rows(database)

        database.run(CREATE + INSERT.format(1, 20))
        with connect:
            connect.capture(database)
            connect.wait_until(lambda: topic.exists() and len(topic.read()) == 20)
            change(1)
            # Debezium would otherwise take a new snapshot, which cannot tell of deleted rows.
            connect.wait_until(connect.is_past_snapshot)
            assert_equal()
            change(2)
        for number in range(3, 3 + 2 * rounds, 2):
            database.run(changes(number))
            with connect:
                if number == 5:
                    database.run(f"TRUNCATE orders; {INSERT.format(1, 3)}")
                change(number + 1)
            kill_the_job_in_a_batch()
            assert_equal()
        reasons = [row["reason"] for row in rows_in(rejected(path))]
        assert all(each.startswith("superseded: ") for each in reasons), reasons
        assert pipeline.verify(spark, path, **topic.at).findings == []
