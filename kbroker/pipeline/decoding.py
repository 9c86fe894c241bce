"""Decodes values into the typed column `data`, or into `decode_error` if that fails."""

import json
from typing import Any, NamedTuple

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.avro.functions import from_avro
from pyspark.sql.types import StringType, StructField, StructType

from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.failures import explained

FORMATS = ("json", "avro")
_CORRUPT, _PARSED = "_corrupt_record", "_parsed"
_PREFIX_BYTES = 5  # A zero, and the schema's id in a registry.
_MAX_SAMPLED_RECORDS = 100_000


class Decoding(NamedTuple):
    format: str
    schema: str  # In Spark's JSON form, or in Avro's.
    has_registry_prefix: bool

    def apply(self, records: DataFrame) -> DataFrame:
        parse, judge = _STEPS[self.format]
        payload = _payload(self.has_registry_prefix)
        # A column of its own, or Spark would parse again for each field.
        records = records.withColumn(_PARSED, parse(payload, self.schema))
        data, error = judge(F.col(_PARSED), payload)
        error = (
            F.when(F.col("value").isNull(), None)  # A tombstone is not a fault.
            .when(payload.isNull(), "the value lacks the schema registry's prefix")
            .otherwise(error)
        )
        with_error = records.withColumn("decode_error", error)
        is_decoded = F.col("decode_error").isNull() & F.col("value").isNotNull()
        return with_error.withColumn("data", F.when(is_decoded, data)).drop(_PARSED)


def given_schema(spark: SparkSession, format: str, schema: str) -> str:
    """Checks the user's schema, and returns it in a canonical form."""
    if format == "avro":
        try:
            return json.dumps(json.loads(schema), sort_keys=True)
        except ValueError as error:
            raise PipelineError(f"The Avro schema is not JSON: {error}") from None
    with explained("Reading the schema, which should be like 'id BIGINT, name STRING',"):
        return spark.createDataFrame([], schema).schema.json()


def inferred_schema(records: DataFrame, has_registry_prefix: bool) -> str:
    spark = records.sparkSession
    java: Any = spark._jvm
    texts = records.select(_payload(has_registry_prefix).cast("string")).dropna()
    # PySpark's own way would send each row through Python.
    sample = getattr(texts.limit(_MAX_SAMPLED_RECORDS)._jdf, "as")(
        java.org.apache.spark.sql.Encoders.STRING()
    )
    found = StructType.fromJson(
        json.loads(spark._jsparkSession.read().json(sample).schema().json())
    )
    fields = [field for field in found.fields if field.name != _CORRUPT]
    if not fields:
        raise PipelineError("There is no JSON object to infer a schema from: give the schema")
    return StructType(fields).json()


def _payload(has_registry_prefix: bool) -> Column:
    if not has_registry_prefix:
        return F.col("value")
    is_prefixed = F.expr(f"length(value) >= {_PREFIX_BYTES} AND substring(value, 1, 1) = X'00'")
    return F.when(is_prefixed, F.expr(f"substring(value, {_PREFIX_BYTES + 1})"))


def _parse_json(payload: Column, schema: str) -> Column:
    fields = StructType.fromJson(json.loads(schema)).fields
    with_corrupt = StructType([*fields, StructField(_CORRUPT, StringType())])
    options = {"columnNameOfCorruptRecord": _CORRUPT}
    return F.from_json(payload.cast("string"), with_corrupt, options)


def _check_json(parsed: Column, payload: Column) -> tuple[Column, Column]:
    is_json = F.get_json_object(payload.cast("string"), "$").isNotNull()
    reason = F.when(is_json, "the JSON does not fit the schema").otherwise("the value is not JSON")
    error = F.when(parsed.isNull() | parsed[_CORRUPT].isNotNull(), reason)
    return parsed.dropFields(_CORRUPT), error


def _parse_avro(payload: Column, schema: str) -> Column:
    # Spark gives a failure as a record of nulls. A wrapper, which adds no bytes, tells that apart
    # from a record whose fields are all null.
    field = {"name": "data", "type": json.loads(schema)}
    wrapper = {"type": "record", "name": "kbroker.Wrapper", "fields": [field]}
    try:
        return from_avro(payload, json.dumps(wrapper), {"mode": "PERMISSIVE"})
    except TypeError:
        raise PipelineError(
            "Spark lacks spark-avro: give --decode avro, or use spark_session(avro=True)"
        ) from None


def _check_avro(parsed: Column, _: Column) -> tuple[Column, Column]:
    return parsed["data"], F.when(parsed["data"].isNull(), "the value is not Avro of this schema")


_STEPS = {"json": (_parse_json, _check_json), "avro": (_parse_avro, _check_avro)}
