"""`verify` finds what another tool did to a table."""

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from compat.spark.pipeline.tables import keep_table, rejected
from compat.spark.pipeline.topics import Message
from kbroker import pipeline
from tests.support.change_events import event


def tamper(path, change):
    """`change` takes and returns rows, by their offsets."""
    table = DeltaTable(path).to_pyarrow_table()
    rows = change({row["_kafka"]["offset"]: row for row in table.to_pylist()})
    write_deltalake(path, pa.Table.from_pylist(rows, table.schema), mode="overwrite")


@pytest.mark.parametrize(
    "mode",
    ["upsert", *(pytest.param(each, marks=pytest.mark.release) for each in ("append", "cdc"))],
)
def test_each_finding(spark, orders, tmp_path, mode):
    def record(n, key=None):
        value = event("c", {"n": n}) if mode == "cdc" else b'{"n": %d}' % n
        return Message(b"%d" % (n if key is None else key), value)

    path = tmp_path / "orders"
    orders.create().write([record(0)])
    keep_table(spark, orders, path, mode=mode)
    orders.write(map(record, range(1, 8))).write([Message(b"%d" % n, b"{") for n in (8, 9, 10)])
    orders.write([record(11, key=7)]).delete_below(2)
    keep_table(spark, orders, path, mode=mode)

    def change(rows):
        def at(offset, **kafka):
            return rows[2] | {"_kafka": rows[2]["_kafka"] | {"offset": offset, **kafka}}

        del rows[3]
        rows[5]["n"] = 50
        return [*rows.values(), rows[4], at(99, key=b"99"), *[at(7, key=b"7")] * (mode != "append")]

    tamper(path, change)
    tamper(rejected(path), lambda rows: [rows[8], rows[10] | {"value": b"}"}])
    result = pipeline.verify(spark, path, **orders.at)
    found = {each.kind: (each.offsets, each.first, each.last) for each in result.findings}
    assert found == {
        "missing": (2, 3, 9),
        "duplicate": (1, 4, 4),
        "different": (2, 5, 10),
        "extra": (1, 99, 99) if mode == "append" else (2, 7, 99),
        "lost": (1, 1, 1),
    }
    assert (result.same, result.rejected, result.gone_from_log) == (4 + (mode == "append"), 1, 1)
