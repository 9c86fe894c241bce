"""A table's Spark schema keeps what the decoder needs to know of its columns."""

import pyarrow as pa
from pyspark.sql.pandas import types

from kbroker.columns.evolution import merge_columns
from kbroker.pipeline.tables.schemas import columns_in, table_schema


def test_renamed_columns_keep_their_fields_where_pyspark_drops_metadata(monkeypatch):
    for name in "to_arrow_metadata", "from_arrow_metadata":
        monkeypatch.setattr(types, name, lambda _: None, raising=False)
    inner = pa.struct({"a b": pa.int64()})
    fields = pa.schema({"x y": inner, "l": pa.list_(inner), "m": pa.map_(pa.string(), inner)})
    columns = merge_columns(pa.schema([]), fields)
    schema = table_schema(columns)
    assert schema["x_y"].metadata == {"kbroker.field": "x y"}
    assert merge_columns(columns_in(schema), fields) == columns
