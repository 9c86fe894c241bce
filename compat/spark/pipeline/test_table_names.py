"""Fields that Delta Lake cannot hold under their own names, and the deepest record."""

import json

import polars
import pytest

from compat.spark.pipeline.tables import as_json, keep_table, values_in
from kbroker.columns.json_columns import MAX_DEPTH


@pytest.mark.release
@pytest.mark.parametrize("mode", ["append", "upsert"])
def test_a_renamed_field_stays_in_its_column_from_run_to_run(spark, orders, tmp_path, mode):
    deepest = json.loads('{"d":' * MAX_DEPTH + "1" + "}" * MAX_DEPTH)
    record = {"a b": 1, "e": 2, "E": 3, "": 4, "_kafka": 5, "x.`y": [{"k=": 6}]} | deepest
    row = {"a_b": 1, "e": 2, "E_2": 3, "_": 4, "_kafka_2": 5, "x.`y": [{"k_": 6}]} | deepest
    orders.create(1)
    # The second record makes the job rewrite the table, and the third adds a column.
    for more in {}, {"a b": 1.5}, {"a b": 1.5, "a_b": 7}:
        orders.write(as_json(record | more))
        assert keep_table(spark, orders, tmp_path / "t", mode=mode).rejected == 0
    assert values_in(tmp_path / "t")[-1] == row | {"a_b": 1.5, "a_b_2": 7}
    assert polars.read_delta(tmp_path / "t")["E_2"].unique().to_list() == [3]
