"""The job's own copy of a SparkSession, and the errors that Spark and its executors can cause."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from pyspark.sql import SparkSession

from kbroker.pipeline import delta_package
from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.installation import find_installation

ARROW_BYTE_LIMIT = "spark.sql.execution.arrow.maxBytesPerBatch"
_SETTINGS = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "20000",
    ARROW_BYTE_LIMIT: "32m",
    "spark.sql.execution.arrow.useLargeVarTypes": "false",
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "1",  # A table is one folder.
    "spark.databricks.delta.vacuum.logging.enabled": "false",
    "spark.databricks.delta.schema.autoMerge.enabled": "false",
    "spark.databricks.delta.merge.materializeSource": "none",  # It is on disk already.
}
# Delta reads its log with 50 tasks by default, which suits a table of millions of files.
_LOG_TASKS, _MAX_LOG_TASKS = "spark.databricks.delta.snapshotPartitions", 4
_MISSING_MODULE = re.compile(r"No module named '(\w+)")


def table_session(spark: SparkSession) -> SparkSession:
    """A copy, so that the settings do not reach the caller's other work."""
    loader = cast(Any, spark._jvm).java.lang.Thread.currentThread().getContextClassLoader()
    if not (loader.getResource(delta_package.CLASS_FILE) and _has_settings(spark)):
        package = delta_package.coordinate(find_installation())
        settings = " ".join(f"--conf {name}={v}" for name, v in delta_package.SETTINGS.items())
        raise PipelineError(
            "This SparkSession lacks Delta Lake: restart Python and get it from "
            "spark_session(delta=True), which names any jar that it cannot find, or give "
            f"spark-submit --packages {package} {settings}"
        )
    session = SparkSession(spark.sparkContext, spark._jsparkSession.cloneSession())
    for name, value in _SETTINGS.items():
        session.conf.set(name, value)
    if not session._jsparkSession.sessionState().conf().contains(_LOG_TASKS):
        session.conf.set(_LOG_TASKS, min(spark.sparkContext.defaultParallelism, _MAX_LOG_TASKS))
    return session


@contextmanager
def active(session: SparkSession) -> Iterator[SparkSession]:
    """Delta's own classes take their settings from the thread's active session."""
    sessions = cast(Any, session._jvm).org.apache.spark.sql.classic.SparkSession
    before = sessions.getActiveSession()
    sessions.setActiveSession(session._jsparkSession)
    try:
        yield session
    finally:
        sessions.setActiveSession(before.get() if before.isDefined() else None)


def _has_settings(spark: SparkSession) -> bool:
    return all(spark.conf.get(name, None) for name in delta_package.SETTINGS)


@contextmanager
def naming_missing_packages() -> Iterator[None]:
    try:
        yield
    except PipelineError as error:
        if not (match := _MISSING_MODULE.search(str(error.__cause__))):
            raise
        raise PipelineError(
            f"The Python of Spark's executors lacks {match[1]}: on each worker, run pip install "
            '"kbroker[tables]", and set PYSPARK_PYTHON here to that Python'
        ) from error.__cause__
