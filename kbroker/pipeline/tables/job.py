"""The table job. It is a loop of batch reads, not a streaming query: a query's checkpoint would be
a second record of the offsets, which could disagree with the table's."""

import logging
import time
from collections.abc import Callable, Mapping

from pyspark.sql import SparkSession

from kbroker.client.schema_registry import SchemaRegistryClient
from kbroker.pipeline import streams
from kbroker.pipeline.broker_link import BrokerLink
from kbroker.pipeline.compaction_guard import holding_compaction
from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.failures import explained
from kbroker.pipeline.hadoop_paths import PathLike
from kbroker.pipeline.tables.job_lock import locked
from kbroker.pipeline.tables.outages import outage_in
from kbroker.pipeline.tables.run import Run, TableResult
from kbroker.pipeline.tables.session import active, naming_missing_packages, table_session
from kbroker.pipeline.tables.source import Source
from kbroker.pipeline.tables.tracked_table import TrackedTable
from kbroker.pipeline.tables.writers import MODES, writer_for

log = logging.getLogger("kbroker.pipeline")

# A batch is the most work that a kill can undo, and that a stop waits for.
MAX_BATCH_RECORDS = 5_000_000
_POLL_S = 0.2
_RETRY_S = 5.0


def table(
    spark: SparkSession,
    path: PathLike,
    *,
    topic: str,
    mode: str = "append",
    once: bool = False,
    schema_registry: str | None = None,
    retry_rejected: bool = False,
    interval_s: float = 60,
    max_batch_records: int = MAX_BATCH_RECORDS,
    keep_history_s: float | None = None,
    group: str | None = None,
    should_stop: Callable[[], bool] | None = None,
    bootstrap_servers: str = "localhost:9092",
    kafka_options: Mapping[str, str] | None = None,
) -> TableResult:
    """Keeps a Delta Lake table of the topic's committed records, from where the table has come.

    It runs until `should_stop()` is true or, with `once`, until it has what was there at its
    start. docs/tables.md explains the arguments.
    """
    if mode not in MODES:
        raise PipelineError(f"The mode is one of {', '.join(MODES)}, not {mode!r}")
    if interval_s < 0 or max_batch_records < 1:
        raise PipelineError("The interval and the batch size must be positive")
    if keep_history_s is not None and not 0 <= keep_history_s < 2**31:
        raise PipelineError("The history to keep must be from 0 seconds to 68 years")
    given = {name.removeprefix("kafka."): str(v) for name, v in (kafka_options or {}).items()}
    registry = None if schema_registry is None else SchemaRegistryClient(schema_registry, given)
    writer, should_stop = writer_for(mode, registry, topic), should_stop or (lambda: False)
    with (
        naming_missing_packages(),
        explained("Writing the table"),
        active(table_session(spark)) as session,
        BrokerLink(session, bootstrap_servers, kafka_options) as link,
    ):
        source, target = Source(link, topic), TrackedTable(link.spark, path)
        run = Run(source, target, writer, group or streams.default_group("table", target.place.uri))
        target.load()  # A folder that is refused gets no lock file.
        with locked(target.place):
            run.open(mode, keep_history_s)
            if retry_rejected:
                run.retry_rejected()
            if once:
                with holding_compaction(link, [topic]):
                    targets = run.latest()
                    while not (run.write_next_batch(targets, max_batch_records) or should_stop()):
                        pass
            else:
                _follow(run, interval_s, max_batch_records, should_stop)
        return run.result


def _follow(run: Run, interval_s: float, max_records: int, should_stop: Callable[[], bool]) -> None:
    """An outage in the first batch is raised, since a wrong address looks the same."""
    due_s, is_first = time.monotonic(), True
    while True:
        if (now_s := time.monotonic()) >= due_s:
            try:
                if run.write_next_batch(run.latest(), max_records):
                    due_s = now_s + max(interval_s, _POLL_S)
            except Exception as error:
                if is_first or not (cause := outage_in(error)):
                    raise
                log.warning("the batch will be tried again: %s", cause)
                due_s = time.monotonic() + min(max(interval_s, _POLL_S), _RETRY_S)
            is_first = False
        if should_stop():
            return
        time.sleep(min(max(due_s - time.monotonic(), 0), _POLL_S))
