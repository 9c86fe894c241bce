"""Spark jobs for Kafka topics. This package reaches a broker only over the wire, so it serves real
Kafka as well, and it imports pyspark only when a session or a job is asked for."""

from importlib import import_module
from typing import TYPE_CHECKING

from kbroker.pipeline import delta_package
from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.installation import find_installation
from kbroker.pipeline.session import spark_session

if TYPE_CHECKING:
    from kbroker.pipeline.archiving import archive
    from kbroker.pipeline.lag import report_lag
    from kbroker.pipeline.loading import load
    from kbroker.pipeline.replaying import replay
    from kbroker.pipeline.tables.job import table
    from kbroker.pipeline.verifying import verify
    from kbroker.pipeline.window_stats import stats

__all__ = [
    "PipelineError",
    "archive",
    "load",
    "replay",
    "report_lag",
    "spark_session",
    "stats",
    "table",
    "verify",
]

_MODULES = {
    "archive": "archiving",
    "load": "loading",
    "replay": "replaying",
    "report_lag": "lag",
    "stats": "window_stats",
    "table": "tables.job",
    "verify": "verifying",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'kbroker.pipeline' has no attribute {name!r}")
    spark = find_installation()
    if name == "table":
        delta_package.check_installed(spark)
    return getattr(import_module(f"kbroker.pipeline.{_MODULES[name]}"), name)
