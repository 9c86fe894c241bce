"""The load job: sends the rows of files to a topic."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from kbroker.pipeline import csv_source, file_sources
from kbroker.pipeline.broker_link import BrokerLink
from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.failures import explained
from kbroker.pipeline.file_sources import ORDER
from kbroker.pipeline.hadoop_paths import HadoopPath, PathLike

log = logging.getLogger("kbroker.pipeline")

FORMATS = ("csv", "jsonl", "parquet")
_ENDINGS = {
    **dict.fromkeys([".csv", ".tsv", ".txt"], "csv"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    ".parquet": "parquet",
}
# Larger and later batches than the client's defaults, which are meant for live traffic.
_BULK = {"kafka.batch.size": "262144", "kafka.linger.ms": "20"}


@dataclass
class LoadResult:
    records: int
    files: int


def load(
    spark: SparkSession,
    source: PathLike,
    topic: str,
    *,
    key: str | None = None,
    format: str | None = None,
    delimiter: str | None = None,
    null: str | None = None,
    as_text: bool = False,
    bootstrap_servers: str = "localhost:9092",
    kafka_options: Mapping[str, str] | None = None,
) -> LoadResult:
    """Sends each row of a file, folder or glob as JSON. Rows with the same `key` keep their order.

    All files are checked before anything is sent. Each row is then written at least once, and a
    rerun sends all of them again.
    """
    with explained("Loading"), BrokerLink(spark, bootstrap_servers, kafka_options) as link:
        place = HadoopPath(spark, source)
        files = list(place.data_files())
        if not files:
            raise PipelineError(f"There is no file at {place}: check the path")
        format = format or _format_of(files)
        log.info("checking %s", files[0] if len(files) == 1 else f"{len(files):,} files")
        if format == "csv":
            messages, count = csv_source.read(spark, files, key, delimiter, null, as_text)
        elif format == "jsonl":
            messages, count = file_sources.read_json_lines(spark, files, key)
        elif format == "parquet":
            messages, count = file_sources.read_parquet(spark, place, key)
        else:
            raise PipelineError(f"The format must be one of {', '.join(FORMATS)}, not {format!r}")
        if link.ensure_topic(topic, None, {}):
            log.info("created topic %s", topic)
        log.info("sending %s records to %s", f"{count:,}", topic)
        if key is not None:
            # One task sends all rows of a key. Those without one may go anywhere.
            lane = F.coalesce(F.xxhash64("key"), F.lit(0)) + F.when(
                F.col("key").isNull(), F.xxhash64(*ORDER) % 1024
            ).otherwise(0)
            tasks = spark.sparkContext.defaultParallelism
            messages = messages.repartition(tasks, lane).sortWithinPartitions(*ORDER)
        writer = messages.select("key", "value").write.options(**_BULK | link.write_options)
        writer.save(format="kafka", topic=topic)
        return LoadResult(count, len(files))


def _format_of(files: list[HadoopPath]) -> str:
    formats = set()
    for file in files:
        endings = PurePosixPath(file.uri.lower()).suffixes[-2:]
        known = [_ENDINGS[ending] for ending in endings if ending in _ENDINGS]
        if not known:
            raise PipelineError(
                f"The name of {file} shows no format: give one of {', '.join(FORMATS)}"
            )
        formats.add(known[-1])
    if len(formats) > 1:
        raise PipelineError(
            f"There are {' and '.join(sorted(formats))} files: load each kind apart"
        )
    return formats.pop()
