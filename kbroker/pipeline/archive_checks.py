"""What `verify` checks without the log: an archive's files, and its decoded values."""

import logging
from collections.abc import Collection
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructType

from kbroker.pipeline.archive_folder import RAW_COLUMNS, ArchiveFolder
from kbroker.pipeline.avro_decoding import UNKNOWN_ID, NoSparkAvroError
from kbroker.pipeline.decoding import Decoding
from kbroker.pipeline.parquet_sink import ParquetSink
from kbroker.pipeline.writer_schemas import WriterSchemas

log = logging.getLogger("kbroker.pipeline")


class CheckedFiles(NamedTuple):
    records: DataFrame  # Of the archive's files that can be read.
    unreadable: list[str]  # Committed files, by their paths within the archive.


def topic_of(file: str) -> str:
    return file.split("/")[-3].removeprefix("topic=")


def check_files(
    folder: ArchiveFolder, decoding: Decoding | None, topics: Collection[str]
) -> CheckedFiles:
    """Reads every committed file of these topics, or of all if none is named."""
    folder.check_exists()
    raw = folder.spark.createDataFrame([], RAW_COLUMNS)
    schema = raw.schema
    try:
        if decoding:
            schema = StructType([*schema, decoding.apply(raw).schema["data"]])
    except NoSparkAvroError as error:
        log.warning("the decoded values are not checked. %s", error)

    def sort_out(sink: ParquetSink, schema: StructType) -> tuple[set[str], list[str]]:
        whole, broken = (
            {name for name in names if not topics or topic_of(name) in topics}
            for names in sink.by_size()
        )
        good = sink.undamaged(whole, schema) if whole else set()
        return good, sorted(broken | whole - good)

    good, unreadable = sort_out(
        folder.sink, StructType([*schema]).add("decode_error", StringType())
    )
    if decoding:
        _, bad = sort_out(folder.quarantine, StructType([*raw.schema]).add("reason", StringType()))
        unreadable += [f"_quarantine/{name}" for name in bad]
    return CheckedFiles(folder.sink.read(good, schema), unreadable)


def misreads(records: DataFrame, decoding: Decoding, schemas: WriterSchemas | None) -> DataFrame:
    """Decodes each value that has `data` again. The columns are those of a finding."""
    decoded = records.where("data IS NOT NULL").withColumnRenamed("data", "stored")
    if schemas:
        schemas.learn(decoded)
    again = decoding.apply(decoded, schemas.writers._replace(seen=None) if schemas else None)
    error = F.col("decode_error")
    kind = F.when(error.startswith(UNKNOWN_ID), "ambiguous").when(error.isNotNull(), "misread")
    if schemas:  # JSON is parsed as it was before, apart from this session's time zone.
        stored, fresh = (F.to_json(F.struct(F.col(n).alias("data"))) for n in ("stored", "data"))
        kind = kind.when(stored != fresh, "misread")
    # No filter, since Spark would push it down and decode each value several times.
    return again.groupBy(kind.alias("kind"), "topic", "partition").agg(
        F.count(F.lit(1)), F.min("offset"), F.max("offset")
    )
