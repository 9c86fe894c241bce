"""Decodes values into the typed column `data`, or into `decode_error` if that fails."""

import json
from typing import Any, NamedTuple

from pyspark import cloudpickle
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from kbroker.pipeline import avro_decoding, json_losses
from kbroker.pipeline.avro_decoding import Writers
from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.failures import explained

FORMATS = ("json", "avro")
OTHER_FIELD = "_other_field"
_CORRUPT, _PARSED, _LOSS, _ID = "_corrupt_record", "_parsed", "_loss", "_schema_id"
_PREFIX_BYTES = 5  # A zero, and the schema's id in a registry.
_MAX_SAMPLED_RECORDS = 100_000

# Executors then need no kbroker.
cloudpickle.register_pickle_by_value(json_losses)  # type: ignore[no-untyped-call]


class Decoding(NamedTuple):
    format: str
    schema: str  # In Spark's JSON form, or in Avro's.
    has_registry_prefix: bool

    @property
    def payload(self) -> Column:
        return _payload(self.has_registry_prefix)

    def apply(self, records: DataFrame, writers: Writers | None = None) -> DataFrame:
        """Also adds `OTHER_FIELD`, which names a decoded value's JSON field that `data` lacks."""
        # What is parsed has a column of its own, or Spark would parse again for each field.
        payload, parsed = self.payload, F.col(_PARSED)
        if self.format == "json":
            records = records.withColumn(_LOSS, _json_loss(payload, self.schema))
            records = records.withColumn(_PARSED, _parse_json(payload, self.schema))
            data, error = parsed.dropFields(_CORRUPT), _json_error(parsed, F.col(_LOSS)["reason"])
            other_field = F.col(_LOSS)["other_field"]
        else:
            writers, schema_id = writers or Writers({}, {}, None), F.col(_ID)
            records = records.withColumn(_ID, avro_decoding.id_column(self.has_registry_prefix))
            records = records.withColumn(
                _PARSED, avro_decoding.parse(payload, schema_id, self.schema, writers)
            )
            data, error = parsed["data"], avro_decoding.error_of(parsed, schema_id, writers)
            other_field = F.lit(None).cast("string")
        error = (
            F.when(F.col("value").isNull(), None)  # A tombstone is not a fault.
            .when(payload.isNull(), "the value lacks the schema registry's prefix")
            .otherwise(error)
        )
        is_decoded = F.col("decode_error").isNull() & F.col("value").isNotNull()
        decoded = {"data": F.when(is_decoded, data), OTHER_FIELD: F.when(is_decoded, other_field)}
        with_error = records.withColumn("decode_error", error)
        return with_error.withColumns(decoded).drop(_PARSED, _LOSS, _ID)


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


def _json_loss(payload: Column, schema: str) -> Column:
    result = "reason STRING, other_field STRING"
    return F.udf(json_losses.loss_finder(schema), result, useArrow=False)(payload)


def _json_error(parsed: Column, loss: Column) -> Column:
    is_refused = parsed.isNull() | parsed[_CORRUPT].isNotNull()
    return F.coalesce(loss, F.when(is_refused, "the JSON does not fit the schema"))
