"""A table's Spark schema, and the decoder's Arrow columns, which are the same without `_kafka`.

A renamed column's metadata names its field. PySpark before 4.2 drops that in both directions.
"""

import json

import pyarrow as pa
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import ArrayType, DataType, MapType, StructType

from kbroker.columns.names import SPARK_METADATA
from kbroker.columns.raw import KAFKA_FIELD


def table_schema(columns: pa.Schema) -> StructType:
    schema = from_arrow_schema(columns.append(KAFKA_FIELD), prefer_timestamp_ntz=True)
    _copy_metadata(pa.struct(list(columns)), schema)
    return schema


def columns_in(schema: StructType) -> pa.Schema:
    own = StructType([each for each in schema if each.name != KAFKA_FIELD.name])
    columns = pa.struct(list(to_arrow_schema(own, timezone="UTC")))
    return pa.schema(list(_with_metadata(columns, own)))


def _copy_metadata(arrow: pa.DataType, spark: DataType) -> None:
    match spark:
        case StructType():
            for column in arrow:
                field = spark[column.name]
                field.metadata = json.loads((column.metadata or {}).get(SPARK_METADATA, "{}"))
                _copy_metadata(column.type, field.dataType)
        case ArrayType():
            _copy_metadata(arrow.value_type, spark.elementType)
        case MapType():
            _copy_metadata(arrow.item_type, spark.valueType)


def _with_metadata(arrow: pa.DataType, spark: DataType) -> pa.DataType:
    match spark:
        case StructType():
            return pa.struct(
                pa.field(
                    field.name,
                    _with_metadata(column.type, field.dataType),
                    metadata={SPARK_METADATA: json.dumps(field.metadata)}
                    if field.metadata
                    else None,
                )
                for column, field in zip(arrow, spark, strict=True)
            )
        case ArrayType():
            item = _with_metadata(arrow.value_type, spark.elementType)
            return pa.list_(arrow.value_field.with_type(item))
        case MapType():
            return pa.map_(arrow.key_type, _with_metadata(arrow.item_type, spark.valueType))
    return arrow
