"""The one SparkSession of a benchmark run."""

import functools

from kbroker import pipeline


@functools.cache
def spark_session():
    quiet = {"spark.ui.enabled": False, "spark.ui.showConsoleProgress": False}
    return pipeline.spark_session(quiet | {"spark.log.level": "ERROR"}, avro=True)
