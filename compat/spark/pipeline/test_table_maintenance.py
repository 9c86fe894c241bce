"""A table's folder stays small. tests/pipeline/test_maintenance_policy.py runs whole days."""

import json
import os
import time

import pytest
from deltalake import DeltaTable

from compat.spark.pipeline import programs
from compat.spark.pipeline.tables import as_json, keep_table, rejected, values_in


def files_in(path):
    return [os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names]


@pytest.mark.parametrize("batches", [11, pytest.param(36, marks=pytest.mark.release)])
def test_files_are_merged_and_removed_once_their_history_has_expired(
    spark, orders, tmp_path, batches
):
    path, values = tmp_path / "orders", [{"n": n} for n in range(batches)]
    orders.create().write(as_json(*values))
    keep_table(spark, orders, path, max_batch_records=1)
    killed = [path / "part-killed.parquet", path / "_delta_log" / ".1.json.killed.tmp"]
    for each in killed:
        each.touch()
    keep_table(spark, orders, path)
    table = DeltaTable(path)
    assert len(table.file_uris()) < 10
    assert DeltaTable(path, version=3).to_pyarrow_table().to_pylist()
    assert all(each.exists() for each in killed)

    for each in killed:
        os.utime(each, (time.time() - 5,) * 2)
    if batches < 20:
        keep_table(spark, orders, path, keep_history_s=0)
    else:  # Only a command shows what its JVM prints.
        arguments = "--topic", orders.name, "--to", path, "--once", "--keep-history", "0s", "--json"
        assert json.loads(programs.run("table", orders, *arguments).stdout)["records"] == 0
    assert values_in(path) == values
    assert len(list(path.glob("*.parquet"))) == len(table.file_uris())
    assert not any(each.exists() for each in killed)
    assert not (path / "_delta_log" / f"{0:020d}.json").exists()
    assert len(files_in(path)) < 36
    assert len(files_in(rejected(path))) < 10

    orders.write(as_json({"n": batches}))
    assert keep_table(spark, orders, path).records == 1
    assert (
        DeltaTable(path)
        .metadata()
        .configuration["delta.logRetentionDuration"]
        .startswith("interval 0 ")
    )
