"""Reads Avro values in Spark, each with the schema that it was written with."""

import json
import os
from collections.abc import Collection, Mapping
from typing import NamedTuple
from uuid import UUID

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.avro.functions import from_avro

from kbroker.pipeline.errors import PipelineError
from kbroker.schemas.framing import GUID_PREFIX_BYTES, ID_PREFIX_BYTES, VALUE_ID_HEADER, SchemaId

UNKNOWN_ID = "the value's schema id is not known to be this schema's: "
UNSEEN_ID = "kbroker: a record has a schema id that was not looked up"
_NOT_AVRO = "the value is not Avro of this schema"
_MALFORMED_ID = "?"
# Among damaged values, a few decode by chance and leave bytes over.
_DAMAGED_PER_CHANCE = 10
# Spark ignores bytes that are left over. So these follow each value, and must be read after it.
_END = os.urandom(16)


class NoSparkAvroError(PipelineError):
    def __init__(self) -> None:
        super().__init__(
            "Spark lacks spark-avro: give --decode avro, or use spark_session(avro=True)"
        )


class Writers(NamedTuple):
    """What is known of schema ids, which are in the form that `id_column` gives."""

    schemas: Mapping[str, str]
    refusals: Mapping[str, str]  # Why the records of an id cannot be read.
    seen: Collection[str] | None  # Any other id fails the query with `UNSEEN_ID`.
    can_look_up: bool = False  # If not, only a value of the given schema tells about its id.


def id_column(has_prefix: bool) -> Column:
    """The id in a value's prefix or else in its header: a number, a GUID's digits, or null."""
    if has_prefix:
        frame = F.substring("value", 1, ID_PREFIX_BYTES)
    else:
        named = F.filter("headers", lambda header: header["key"] == VALUE_ID_HEADER)
        frame = F.try_element_at(named, F.lit(-1))["value"]
    digits, size = F.hex(frame), F.length(frame)
    return (
        F.when(digits.startswith("00") & (size == ID_PREFIX_BYTES), F.conv(digits, 16, 10))
        .when(digits.startswith("01") & (size == GUID_PREFIX_BYTES), F.substring(digits, 3, 32))
        .when(frame.isNotNull(), _MALFORMED_ID)
    )


def schema_id_of(text: str) -> SchemaId | None:
    if len(text) == 32:
        return UUID(text)
    return int(text) if text != _MALFORMED_ID and int(text) < 2**31 else None


def parse(payload: Column, schema_id: Column, reader: str, writers: Writers) -> Column:
    parsed = _parse(payload, reader, reader)
    for writer in sorted(set(writers.schemas.values()) - {reader}):
        ids = [each for each, schema in writers.schemas.items() if schema == writer]
        parsed = F.when(schema_id.isin(ids), _parse(payload, writer, reader)).otherwise(parsed)
    return parsed


def error_of(parsed: Column, schema_id: Column, writers: Writers) -> Column:
    is_unknown = ~schema_id.isin(list(writers.schemas)) & schema_id.isNotNull()
    is_unseen = F.lit(False) if writers.seen is None else ~schema_id.isin(list(writers.seen))
    if not writers.can_look_up:
        is_unseen &= _is_exact(parsed)
    error = F.when(is_unknown & is_unseen, F.raise_error(UNSEEN_ID).cast("string"))
    for each, reason in writers.refusals.items():
        error = error.when(schema_id == each, reason)
    return error.when(~_is_exact(parsed), _NOT_AVRO).when(
        is_unknown, F.concat(F.lit(UNKNOWN_ID), schema_id)
    )


def fitting_ids(records: DataFrame, payload: Column, schema_id: Column, reader: str) -> DataFrame:
    """Each `id` that has a value of the schema. It `fits` unless others have bytes left over,
    as those of a longer schema do."""
    named = records.where(payload.isNotNull() & schema_id.isNotNull())
    parsed = named.select(schema_id.alias("id"), _parse(payload, reader, reader).alias("parsed"))
    read = parsed.select("id", (F.col("parsed.end") == F.lit(_END)).alias("is_exact"))
    is_exact = F.col("is_exact")  # Null if the value does not decode.
    fits = F.count_if(~is_exact) * _DAMAGED_PER_CHANCE <= F.count_if(is_exact.isNull())
    ids = read.groupBy("id").agg(fits.alias("fits"), F.max(is_exact).alias("any"))
    return ids.where("any").drop("any")


def _is_exact(parsed: Column) -> Column:
    return parsed["data"].isNotNull() & parsed["end"].eqNullSafe(F.lit(_END))


def _parse(payload: Column, writer: str, reader: str) -> Column:
    options = {"mode": "PERMISSIVE"}
    if writer != reader:
        options["avroSchema"] = _wrapped(reader)
    try:
        return from_avro(F.concat(payload, F.lit(_END)), _wrapped(writer), options)
    except TypeError:
        raise NoSparkAvroError from None


def _wrapped(schema: str) -> str:
    """Spark gives a failure as a record of nulls. A wrapper also tells that apart from a record
    whose fields are all null."""
    end = {"type": "fixed", "name": "kbroker.End", "size": len(_END)}
    fields = [{"name": "data", "type": json.loads(schema)}, {"name": "end", "type": end}]
    return json.dumps({"type": "record", "name": "kbroker.Wrapper", "fields": fields})
