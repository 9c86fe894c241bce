"""Spark's Kafka connector, spark-avro and Delta Lake, kept in the checkout's cache."""

import sys
from importlib.metadata import version

from compat.harness.cache import cached
from compat.harness.packages import run

_DOWNLOAD = """
import shutil, sys
from urllib.parse import unquote, urlsplit
from kbroker.pipeline import spark_session
with spark_session({"spark.ui.enabled": False}, master="local[1]", avro=True, delta=True) as spark:
    for uri in spark.conf.get("spark.jars").split(","):
        shutil.copy(unquote(urlsplit(uri).path), sys.argv[1])
"""


def spark_jars():
    """Spark fills its own cache without a lock, so only one JVM is left to download them."""

    def download(folder):
        folder.mkdir()
        run(sys.executable, "-c", _DOWNLOAD, folder)

    return cached("spark", f"{version('pyspark')} {version('delta-spark')}", download)
