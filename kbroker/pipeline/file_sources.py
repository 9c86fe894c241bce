"""Rows of JSON Lines and Parquet files, as a key, a value and their place in the input."""

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import BinaryType, StringType, StructField, StructType

from kbroker.files.csv_files import check_key
from kbroker.files.encoding import marked_encoding
from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.hadoop_paths import HadoopPath

ORDER = ["_file", "_split", "_row"]
_SHOWN_CHARS = 80


def place_in_input() -> list[Column]:
    """Spark reads the pieces of its files in any order, and each piece from its start."""
    parts = F.col("_metadata.file_path"), F.col("_metadata.file_block_start")
    columns = *parts, F.monotonically_increasing_id()
    return [column.alias(name) for column, name in zip(columns, ORDER, strict=True)]


def first_where(is_bad: Column, text: Column) -> Column:
    """For an aggregation: the first such row's place and the start of its text."""
    shown = F.substring(text, 1, _SHOWN_CHARS).alias("text")
    return F.min(F.when(is_bad, F.struct(*ORDER, shown)))


def read_json_lines(
    spark: SparkSession, files: list[HadoopPath], key: str | None
) -> tuple[DataFrame, int]:
    """Each line is sent as it is."""
    for file in files:
        encoding = marked_encoding(str(file), file.read(4))
        if encoding not in (None, "utf-8-sig"):
            raise PipelineError(
                f"{file} is in {str(encoding).upper()}, and JSON Lines must be UTF-8: save it so"
            )
    line = F.regexp_replace("value", r"^[\uFEFF\s]+|\s+$", "")
    lines = spark.read.text([file.literal for file in files])
    lines = lines.select(F.col("value").alias("raw"), line.alias("value"), *place_in_input())
    field = StructType([StructField(key or "key", StringType())])
    key_text = F.lit(None) if key is None else F.from_json("value", field)[key]
    messages = lines.where("value != ''").withColumn("key", key_text.cast("string"))
    # Wrapped, since Spark's parser stops at the end of the first value.
    wrapped = F.concat(F.lit('{"line":'), "value", F.lit(',"is_whole":true}'))
    strict = {"allowSingleQuotes": "false", "allowNonNumericNumbers": "false"}
    is_whole = F.from_json(wrapped, "is_whole BOOLEAN", strict)["is_whole"].isNotNull()
    is_object = is_whole & F.col("value").startswith("{") & F.col("value").endswith("}")
    is_mangled = F.col("value").contains("\ufffd") & ~F.expr("contains(binary(raw), X'EFBFBD')")
    count, keys, not_json, mangled = messages.agg(
        F.count(F.lit(1)),
        F.count("key"),
        first_where(~is_object, F.col("value")),
        first_where(is_mangled, F.col("value")),
    ).collect()[0]
    if mangled:
        raise PipelineError(f"{mangled['_file']} is not UTF-8, as JSON Lines must be: save it so")
    if not_json:
        raise PipelineError(
            f"{not_json['_file']} has a line that is no JSON object, {not_json.text!r}: put one "
            "whole object on each line"
        )
    if key is not None and count and not keys:
        raise PipelineError(f"No line has a field {key!r}: check the key's spelling")
    return messages, count


def read_parquet(spark: SparkSession, place: HadoopPath, key: str | None) -> tuple[DataFrame, int]:
    rows = spark.read.parquet(place.literal if place.exists() else place.uri, mergeSchema=True)
    check_key(key, rows.columns)
    key_column = F.lit(None).cast("string")
    if key is not None:
        key_column = F.col("`{}`".format(key.replace("`", "``")))
        if rows.schema[key].dataType != BinaryType():
            key_column = key_column.cast("string")
    options = {
        "ignoreNullFields": "false",
        "timeZone": "UTC",
        "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
        "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
    }
    value = F.to_json(F.struct("*"), options)
    return rows.select(
        key_column.alias("key"), value.alias("value"), *place_in_input()
    ), rows.count()
