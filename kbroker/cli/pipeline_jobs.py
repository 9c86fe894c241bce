"""Runs a pipeline job from its flags, and prints its counts."""

import argparse
import json
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kbroker import pipeline
from kbroker.cli.csv_options import given_csv_flags
from kbroker.cli.options import client_settings, resolve_bootstrap
from kbroker.cli.output import Size, counted, print_json, print_table, report
from kbroker.cli.schema_options import registry_url
from kbroker.errors import ConfigError
from kbroker.pipeline.reachability import check_reachable

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_SHUFFLE_TASKS_PER_CORE = 2


def run(options: argparse.Namespace) -> int:
    settings = client_settings(options)
    resolve_bootstrap(options, settings)
    connection = {"bootstrap_servers": options.bootstrap, "kafka_options": settings}
    check_reachable(options.bootstrap)
    _show_progress(options.verbose)
    with _session(options) as spark:
        return _JOBS[options.job](spark, options, connection)


def _show_progress(is_verbose: bool) -> None:
    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    logging.getLogger("py4j").setLevel(logging.CRITICAL)
    log = logging.getLogger("kbroker.pipeline")
    log.setLevel(logging.DEBUG if is_verbose else logging.INFO)
    log.info("starting Spark")


def _session(options: argparse.Namespace) -> "SparkSession":
    conf: dict[str, str | int | float | bool] = {
        "spark.app.name": f"kbroker {options.job}",
        "spark.log.level": "WARN" if options.verbose else "OFF",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": sys.stderr.isatty(),
    }
    if (options.master or "local").startswith("local"):
        # Spark's 200 shuffle partitions suit a cluster, and a stream keeps state files for each.
        conf["spark.sql.shuffle.partitions"] = _SHUFFLE_TASKS_PER_CORE * (os.cpu_count() or 1)
    needs_avro = options.job in ("archive", "verify") and _decodes_avro(options)
    delta = {"table": True, "verify": None}.get(options.job, False)
    conf |= dict(options.conf)
    return pipeline.spark_session(conf, master=options.master, avro=needs_avro, delta=delta)


def _decodes_avro(options: argparse.Namespace) -> bool:
    """Spark's packages are fixed at its start, and before that only a local folder can be read."""
    folder = options.to if options.job == "archive" else options.archive
    with suppress(OSError, ValueError, LookupError, TypeError):  # The job names any fault.
        manifest = max(Path(folder.removeprefix("file:"), "_ledger").glob("[0-9]*.json"))
        return bool(json.loads(manifest.read_bytes())["decoding"][0] == "avro")
    return bool(options.decode == "avro")


def _stop_signal(options: argparse.Namespace) -> Callable[[], bool] | None:
    """Lets SIGINT and SIGTERM stop a streaming job cleanly, so that it prints its counts."""
    if options.once:
        return None
    is_asked = threading.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: is_asked.set())
    return is_asked.is_set


def _archive(spark: "SparkSession", options: argparse.Namespace, connection: dict[str, Any]) -> int:
    if options.max_batch_records is not None:
        connection = connection | {"max_batch_records": options.max_batch_records}
    result = pipeline.archive(
        spark,
        options.to,
        topics=options.topics,
        pattern=options.pattern,
        once=options.once,
        interval_s=options.interval,
        writers=options.writers,
        decode=options.decode,
        schema=options.schema and _schema(options.schema),
        registry_prefix=options.registry_prefix,
        schema_registry=registry_url(options),
        schema_ids=options.schema_id,
        group=options.group,
        should_stop=_stop_signal(options),
        **connection,
    )
    lines = [f"Archived {counted(result.records, 'record')} in {counted(result.batches, 'batch')}."]
    if result.quarantined:
        lines.append(f"{counted(result.quarantined, 'record')} did not decode: see _quarantine.")
    if result.with_other_fields:
        lines.append(
            f"{counted(result.with_other_fields, 'record')} had fields outside the schema."
        )
    lines += (f"Lost: {each} were removed before they were archived." for each in result.lost)
    report(options, asdict(result) | {"lost": [each._asdict() for each in result.lost]}, *lines)
    return 0


def _schema(text: str) -> str:
    if not (os.path.isfile(text) or text.endswith((".avsc", ".json", ".ddl"))):
        return text
    try:
        return Path(text).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"cannot read the schema: {error}") from None


def _table(spark: "SparkSession", options: argparse.Namespace, connection: dict[str, Any]) -> int:
    if options.max_batch_records is not None:
        connection = connection | {"max_batch_records": options.max_batch_records}
    result = pipeline.table(
        spark,
        options.to,
        topic=options.topic,
        mode=options.mode,
        once=options.once,
        schema_registry=registry_url(options),
        retry_rejected=options.retry_rejected,
        keep_history_s=options.keep_history,
        interval_s=options.interval,
        group=options.group,
        should_stop=_stop_signal(options),
        **connection,
    )
    lines = [f"Wrote {counted(result.records, 'record')} in {counted(result.batches, 'batch')}."]
    if options.retry_rejected:
        lines.append(f"Recovered {counted(result.recovered, 'rejected record')}.")
    if result.rejected:
        place = f"{options.to.rstrip('/')}.rejected"
        lines.append(f"{counted(result.rejected, 'record')} did not fit: see {place}.")
    lines += (f"Lost: {each} were removed before they were read." for each in result.lost)
    report(options, asdict(result) | {"lost": [each._asdict() for each in result.lost]}, *lines)
    return 0


def _load(spark: "SparkSession", options: argparse.Namespace, connection: dict[str, Any]) -> int:
    result = pipeline.load(
        spark,
        options.source,
        options.topic,
        key=options.key,
        format=options.format,
        **given_csv_flags(options),
        **connection,
    )
    records, files = counted(result.records, "record"), counted(result.files, "file")
    report(options, asdict(result), f"Loaded {records} from {files} into {options.topic}.")
    return 0


def _replay(spark: "SparkSession", options: argparse.Namespace, connection: dict[str, Any]) -> int:
    result = pipeline.replay(
        spark,
        options.archive,
        topics=options.topics,
        to_topic=options.to_topic,
        partitions=options.partition,
        from_time=options.from_time,
        to_time=options.to_time,
        from_offset=options.from_offset,
        to_offset=options.to_offset,
        **connection,
    )
    topics = ", ".join(result.topics) or "no topic"
    lines = [f"Replayed {counted(result.records, 'record')} into {topics}."]
    if result.shifted:
        lines.append(f"{counted(result.shifted, 'record')} with timestamp 0 got 1 ms in its place.")
    report(options, asdict(result), *lines)
    return 0


def _stats(spark: "SparkSession", options: argparse.Namespace, connection: dict[str, Any]) -> int:
    result = pipeline.stats(
        spark,
        options.to,
        topics=options.topics,
        pattern=options.pattern,
        to_topic=options.to_topic,
        checkpoint=options.checkpoint,
        window_s=options.window,
        watermark_s=options.watermark,
        once=options.once,
        interval_s=options.interval,
        group=options.group,
        should_stop=_stop_signal(options),
        **connection,
    )
    if options.json:
        print_json(asdict(result))
        return 0
    headings = "topic", "windows", "records", "bytes", "largest record", "peak records", "peak keys"
    print_table(
        [*headings, "peak skew", "hottest key"],
        [
            [
                *(name, each.windows, each.records, Size(each.bytes)),
                *(Size(each.largest_record_bytes), each.busiest_window_records),
                *(each.most_distinct_keys, each.worst_skew),
                each.hottest_key and f"{each.hottest_key[:40]} ({each.hottest_key_records})",
            ]
            for name, each in sorted(result.topics.items())
        ],
    )
    if result.has_late_records:
        print("Some records came too late, and are left out: raise --watermark.")
    return 0


def _verify(spark: "SparkSession", options: argparse.Namespace, connection: dict[str, Any]) -> int:
    result = pipeline.verify(
        spark,
        options.archive,
        topics=options.topics,
        schema_registry=registry_url(options),
        schema_ids=options.schema_id,
        **connection,
    )
    if options.json:
        findings = [each._asdict() for each in result.findings]
        print_json(asdict(result) | {"findings": findings})
        return int(bool(findings))
    if result.findings:
        print_table(["finding", "topic", "partition", "offsets", "first", "last"], result.findings)
    for name in result.unreadable_files:
        print(f"Missing or damaged: {name!r}")
    if result.rejected:
        print(f"The rejected table holds {counted(result.rejected, 'record')} of the log.")
    print(
        f"{counted(result.same, 'record')} the same, {result.gone_from_log:,} no longer in the "
        f"log, {counted(len(result.findings), 'finding')}."
    )
    return int(bool(result.findings))


_JOBS = {
    "archive": _archive,
    "table": _table,
    "load": _load,
    "replay": _replay,
    "stats": _stats,
    "verify": _verify,
}
