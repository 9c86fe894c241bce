"""The jobs on the newest Spark, on Spark 3.5, and on a standalone master with two workers."""

import json
import os
import re
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import psutil
import pyspark
import pytest

from compat.harness.commands import output_of
from compat.harness.python_packages import python_with
from compat.spark.pipeline import all_jobs, programs
from compat.spark.pipeline.all_jobs import ROWS
from compat.spark.pipeline.topics import Topic
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[3]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT), "SPARK_LOCAL_IP": "127.0.0.1"}
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
SPARK_EXTRA = *PROJECT["dependencies"], *PROJECT["optional-dependencies"]["spark"]
INSTALL_TABLES = 'run pip install "kbroker[tables]"'
pytestmark = pytest.mark.timeout(600)


def jobs(python, broker, folder, master):
    command = [python, "-P", all_jobs.__file__, broker.bootstrap_servers, folder, master]
    environment = ENVIRONMENT | {"PYSPARK_PYTHON": str(python)}
    return programs.running(command, stdout=subprocess.PIPE, env=environment, cwd=folder)


def check(process, broker):
    """Returns Spark's version, and the table's sum or the reason why there is no table."""
    output = process.stdout.read()
    assert process.wait() == 0
    outcome = json.loads(output.splitlines()[-1])
    version, table = outcome.pop("spark"), outcome.pop("table")
    assert outcome == {"sum": sum(range(ROWS)), "measured": ROWS, "same": ROWS, "findings": []}
    assert Topic(broker, "copy").read() == Topic(broker, "orders").read()
    return version, table


def test_the_newest_spark_without_the_tables_extra(broker, tmp_path):
    """That extra holds back the PySpark of all other tests."""
    with jobs(python_with(*SPARK_EXTRA), broker, tmp_path, "local[2]") as process:
        _, table = check(process, broker)
    assert INSTALL_TABLES in table


@pytest.mark.release
def test_spark_3_5(broker, tmp_path):
    python = python_with("pyspark==3.5.*", *SPARK_EXTRA)
    pip = sys.executable, "-m", "pip", "--python", python, "--quiet"
    report = json.loads(output_of(*pip, "install", "--dry-run", "--report", "-", f"{ROOT}[spark]"))
    assert [each["metadata"]["name"] for each in report["install"]] == ["kbroker"]
    with jobs(python, broker, tmp_path, "local[2]") as process:
        version, table = check(process, broker)
    assert version.startswith("3.5.") and INSTALL_TABLES in table


@pytest.mark.release
def test_a_cluster_that_loses_a_worker(broker, tmp_path):
    home = Path(pyspark.__file__).parent
    environment = ENVIRONMENT | {
        "SPARK_HOME": str(home),
        "SPARK_SCALA_VERSION": "2.13",
        "SPARK_DAEMON_MEMORY": "256m",
        "SPARK_DAEMON_JAVA_OPTS": "-Dspark.master.rest.enabled=false -XX:TieredStopAtLevel=1",
        "SPARK_LOCAL_DIRS": str(tmp_path),
    }

    def start(name, main_class, *arguments):
        command = [home / "bin/spark-class", f"org.apache.spark.deploy.{main_class}"]
        command += ["--host", "127.0.0.1", "--port", "0", "--webui-port", "0", *arguments]
        with open(tmp_path / f"{name}.log", "w") as log:
            options = {"env": environment, "stdout": log, "stderr": log}
            return stack.enter_context(programs.running(command, **options))

    def master_says(pattern):
        return re.findall(pattern, (tmp_path / "master.log").read_text())

    with ExitStack() as stack:
        start("master", "master.Master")
        wait_until(lambda: master_says("Starting Spark master at"), programs.JVM_TIMEOUT_S)
        [url] = master_says(r"Starting Spark master at (spark://\S+)")
        victim, _ = (
            start(name, "worker.Worker", "-c", "1", "-m", "1g", "-d", tmp_path / name, url)
            for name in ("victim", "survivor")
        )
        wait_until(lambda: len(master_says("Registering worker")) == 2, programs.JVM_TIMEOUT_S)
        process = stack.enter_context(jobs(sys.executable, broker, tmp_path, url))
        second_batch = tmp_path / "archive/_checkpoint/offsets/1"
        wait_until(lambda: second_batch.exists() or process.poll(), programs.JVM_TIMEOUT_S)
        assert psutil.Process(victim.pid).children(), "the worker runs no executor"
        programs.kill(victim)
        assert check(process, broker)[1] == sum(range(ROWS))
        assert master_says("Removing worker")

        bare = python_with("crc32c")
        arguments = "--topic", "orders", "--to", tmp_path / "other", "--once", "--master", url
        environment = ENVIRONMENT | {"PYSPARK_PYTHON": str(bare)}
        ended = programs.run("table", Topic(broker), *arguments, env=environment)
        assert "The Python of Spark's executors lacks pyarrow" in ended.stderr
