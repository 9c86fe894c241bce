"""`kbroker pipeline`: its flags. Spark loads only when a job runs."""

import argparse
from typing import Any

from kbroker.cli.csv_options import add_csv_flags
from kbroker.cli.options import add_command, assignment, duration, lazy, moment, whole_number
from kbroker.cli.schema_options import add_registry
from kbroker.config.times import TIME_FORMS

_run = lazy("pipeline_jobs", "run")


def declare(commands: Any) -> None:
    parser = commands.add_parser(
        "pipeline", help="Spark jobs: archive, table, load, replay, stats, verify"
    )
    jobs = parser.add_subparsers(required=True, metavar="JOB", dest="job")
    for declare_job in _archive, _table, _load, _replay, _stats, _verify:
        add = declare_job(jobs).add_argument_group("Spark").add_argument
        add("--master", metavar="URL", help="default: local[*]")
        add("--conf", metavar="KEY=VALUE", type=assignment, action="append", default=[],
            help="a Spark setting; repeatable")  # fmt: skip
        add("--verbose", action="store_true", help="show Spark's own log")


# fmt: off
def _archive(jobs: Any) -> argparse.ArgumentParser:
    parser = add_command(
        jobs, "archive", _run, "copy topics to Parquet, each record once",
        "kbroker pipeline archive --topics orders,payments --to archive --once",
        "kbroker pipeline archive --pattern 'orders.*' --to s3a://lake/orders --decode json")
    _add_stream_flags(parser, "60s")
    add = parser.add_argument
    add("--to", metavar="DIR", required=True, help="a folder, or any Hadoop URI")
    add("--decode", choices=["json", "avro"], help="also store values as typed columns")
    add("--schema", metavar="TEXT|FILE", help="'id BIGINT, name STRING', or an Avro schema")
    add("--registry-prefix", action="store_true", help="values start with a schema registry's id")
    add("--max-batch-records", metavar="N", type=whole_number, help="default: 20 million")
    add("--writers", metavar="N", type=whole_number, help="tasks that write (default: by backlog)")
    _add_writer_schema_flags(parser)
    return parser


def _table(jobs: Any) -> argparse.ArgumentParser:
    parser = add_command(
        jobs, "table", _run, "keep a Delta Lake table of a topic, with its fields as columns",
        "kbroker pipeline table --topic orders --to orders --once",
        "kbroker pipeline table --topic orders --to orders --schema-registry http://localhost:8081")
    add = parser.add_argument
    add("--topic", required=True)
    add("--to", metavar="DIR", required=True, help="a folder, or any Hadoop URI")
    add("--mode", choices=["append", "upsert", "cdc"], default="append",
        help="a row for each record (default), for each key, or as in Debezium's source table")
    _add_run_flags(parser, "60s")
    add("--retry-rejected", action="store_true", help="first try the records in DIR.rejected again")
    add("--max-batch-records", metavar="N", type=whole_number, help="default: 5 million")
    add("--keep-history", metavar="SPAN", type=duration,
        help="how long old versions stay readable (default: as before, or 10m)")
    add_registry(parser, "decode each value by its own schema")
    return parser


def _load(jobs: Any) -> argparse.ArgumentParser:
    parser = add_command(
        jobs, "load", _run, "send the rows of CSV, JSON Lines or Parquet files to a topic",
        "kbroker pipeline load --from orders.csv --topic orders --key customer")
    add = parser.add_argument
    add("--from", metavar="PATH", dest="source", required=True, help="a file, folder or glob")
    add("--topic", required=True)
    add("--key", metavar="COLUMN", help="rows with the same key keep their order")
    add("--format", choices=["csv", "jsonl", "parquet"], help="default: by the files' names")
    add_csv_flags(parser)
    return parser


def _replay(jobs: Any) -> argparse.ArgumentParser:
    parser = add_command(
        jobs, "replay", _run, "write archived records to topics again",
        "kbroker pipeline replay --archive archive --topics orders --to-topic copy --from 2h")
    add = parser.add_argument
    add("--archive", metavar="DIR", required=True)
    add("--topics", metavar="A,B", help="default: all in the archive")
    add("--to-topic", metavar="TOPIC", help="default: the topic that each came from")
    add("--partition", metavar="N", type=whole_number, action="append", help="repeatable")
    add("--from", metavar="TIME", dest="from_time", type=moment, help=TIME_FORMS)
    add("--to", metavar="TIME", dest="to_time", type=moment, help="not included")
    add("--from-offset", metavar="N", type=whole_number)
    add("--to-offset", metavar="N", type=whole_number, help="not included")
    return parser


def _stats(jobs: Any) -> argparse.ArgumentParser:
    parser = add_command(
        jobs, "stats", _run, "measure topics per window of event time",
        "kbroker pipeline stats --topics orders --window 1m --to stats --once")
    _add_stream_flags(parser, "10s")
    destination = parser.add_mutually_exclusive_group(required=True).add_argument
    destination("--to", metavar="DIR", help="a folder for Parquet")
    destination("--to-topic", metavar="TOPIC", help="a topic for JSON")
    add = parser.add_argument
    add("--window", metavar="SPAN", type=duration, default="1m", help="default: 1m")
    add("--watermark", metavar="SPAN", type=duration, default="10m",
        help="how long a window waits for late records (default: 10m)")
    add("--checkpoint", metavar="DIR", help="default: _checkpoint in --to's folder")
    return parser


def _verify(jobs: Any) -> argparse.ArgumentParser:
    parser = add_command(
        jobs, "verify", _run, "compare an archive or a table with the log; exit 1 on a finding",
        "kbroker pipeline verify --archive archive",
        "kbroker pipeline verify --table orders")
    parser.add_argument("--archive", "--table", metavar="DIR", required=True)
    parser.add_argument("--topics", metavar="A,B", help="default: all in the archive")
    parser.add_argument("--decode", choices=["avro"],
                        help="load spark-avro, for an archive that is not in a local folder")
    _add_writer_schema_flags(parser)
    return parser


def _add_writer_schema_flags(parser: argparse.ArgumentParser) -> None:
    add = add_registry(parser, "read each Avro value with the schema that its id names")
    add("--schema-id", metavar="N", type=whole_number, action="append", default=[],
        help="an id of the archive's Avro schema, for use without a registry; repeatable")


def _add_stream_flags(parser: argparse.ArgumentParser, interval: str) -> None:
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source("--topics", metavar="A,B")
    source("--pattern", metavar="REGEX", help="it must match a topic's whole name")
    _add_run_flags(parser, interval)


def _add_run_flags(parser: argparse.ArgumentParser, interval: str) -> None:
    add = parser.add_argument
    add("--once", action="store_true", help="do what is there now, then exit")
    add("--interval", metavar="SPAN", type=duration, default=interval,
        help=f"between batches (default: {interval})")
    add("--group", help="the consumer group that shows the lag (default: from the destination)")
# fmt: on
