"""The load job: sends the rows of files to a topic."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from kbroker.files.csv_files import check_files
from kbroker.files.errors import FileError
from kbroker.files.options import CsvOptions
from kbroker.pipeline import file_sources
from kbroker.pipeline.broker_link import BrokerLink
from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.failures import explained
from kbroker.pipeline.file_sources import ORDER
from kbroker.pipeline.hadoop_paths import HadoopPath, PathLike
from kbroker.pipeline.record_sizes import sink_options
from kbroker.pipeline.spark_files import SparkFiles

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
    encoding: str | None = None,
    no_header: bool = False,
    skip_rows: int | None = None,
    skip_footer: int | None = None,
    decimal_comma: bool = False,
    decimal_point: bool = False,
    bootstrap_servers: str = "localhost:9092",
    kafka_options: Mapping[str, str] | None = None,
) -> LoadResult:
    """Sends each row of a file, folder or glob as JSON. Rows with the same `key` keep their order.

    All files are checked before anything is sent. Each row is then written at least once, and a
    rerun sends all of them again. A CSV file that is ambiguous is refused, and the error names the
    flag, such as --skip-rows for `skip_rows`, that settles it.
    """
    csv = CsvOptions(
        key, encoding, delimiter, no_header, skip_rows, skip_footer, decimal_comma, decimal_point
    )._replace(null=null, as_text=as_text)
    with explained("Loading"), _file_errors(), ExitStack() as stack:
        link = stack.enter_context(BrokerLink(spark, bootstrap_servers, kafka_options))
        place = HadoopPath(spark, source)
        files = list(place.data_files())
        if not files:
            raise PipelineError(f"There is no file at {place}: check the path")
        format = format or _format_of(files)
        log.info("checking %s", files[0] if len(files) == 1 else f"{len(files):,} files")
        if format == "csv":
            stored = SparkFiles(spark, files, stack)
            checked = check_files(stored, csv, lambda text: log.warning("%s", text))
            messages, count = stored.messages(checked), checked.rows
        elif format in FORMATS and csv != CsvOptions(
            key, None, delimiter, null=null, as_text=as_text
        ):
            raise PipelineError(f"The options of CSV do not apply to {format}: leave them out")
        elif format == "jsonl":
            messages, count = file_sources.read_json_lines(spark, files, key)
        elif format == "parquet":
            messages, count = file_sources.read_parquet(spark, place, key)
        else:
            raise PipelineError(f"The format must be one of {', '.join(FORMATS)}, not {format!r}")
        options = sink_options(link, topic, messages, "A row", _BULK)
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
        messages.select("key", "value").write.options(**options).save(format="kafka", topic=topic)
        return LoadResult(count, len(files))


@contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except FileError as error:
        raise PipelineError(str(error)) from None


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
