"""A table's Spark schema, and the decoder's Arrow columns, which are the same without `_kafka`."""

import pyarrow as pa
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import StructType

from kbroker.columns.raw import KAFKA_FIELD


def table_schema(columns: pa.Schema) -> StructType:
    return from_arrow_schema(columns.append(KAFKA_FIELD), prefer_timestamp_ntz=True)


def columns_in(schema: StructType) -> pa.Schema:
    own = StructType([each for each in schema if each.name != KAFKA_FIELD.name])
    return to_arrow_schema(own, timezone="UTC")
