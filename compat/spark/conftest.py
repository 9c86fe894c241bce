import os
import uuid

import pytest

from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.programs import require
from compat.harness.spark_jars import spark_jars
from kbroker.pipeline import spark_session

PARTITIONS = 3


@pytest.fixture(autouse=True, scope="session")
def java():
    return require("java")


@pytest.fixture(scope="session")
def jars_dir(java):
    return os.environ.get("KBROKER_SPARK_JARS_DIR") or spark_jars()


@pytest.fixture(autouse=True)
def no_downloads(jars_dir, monkeypatch):
    """A Spark that a test starts is spared resolving the connector again."""
    monkeypatch.setenv("KBROKER_SPARK_JARS_DIR", str(jars_dir))


@pytest.fixture(scope="session")
def spark(jars_dir):
    """One session for all tests, as its JVM is slow to start and slower to warm."""
    settings = {
        "spark.ui.enabled": False,
        "spark.sql.shuffle.partitions": 2,
        "spark.sql.codegen.cache.maxEntries": 2000,  # Tests repeat each other's queries.
        "spark.databricks.delta.snapshotPartitions": 1,
    }
    with spark_session(settings, master="local[2]", jars_dir=jars_dir, avro=True) as session:
        yield session


@pytest.fixture
def broker():
    with KbrokerProcess({"num.partitions": PARTITIONS}) as process:
        yield process


@pytest.fixture
def topic():
    """Unique, because Spark pools its Kafka consumers and their buffered records across queries."""
    return f"topic-{uuid.uuid4().hex}"
