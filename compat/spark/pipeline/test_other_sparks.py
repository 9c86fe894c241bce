"""The jobs on Spark 3.5, and on a standalone master with two workers."""

import json
import os
import re
import subprocess
import sys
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
pytestmark = [pytest.mark.release, pytest.mark.timeout(600)]


def jobs(python, broker, folder, master):
    command = [python, "-P", all_jobs.__file__, broker.bootstrap_servers, folder, master]
    environment = ENVIRONMENT | {"PYSPARK_PYTHON": str(python)}
    return programs.running(command, stdout=subprocess.PIPE, env=environment, cwd=folder)


def check(process, broker):
    """Returns Spark's version."""
    output = process.stdout.read()
    assert process.wait() == 0
    outcome = json.loads(output.splitlines()[-1])
    version = outcome.pop("spark")
    assert outcome == {"sum": sum(range(ROWS)), "measured": ROWS, "same": ROWS, "findings": []}
    assert Topic(broker, "copy").read() == Topic(broker, "orders").read()
    return version


def test_spark_3_5(broker, tmp_path):
    python = python_with("pyspark==3.5.*", "confluent-kafka", "crc32c", "chardet", "clevercsv")
    pip = sys.executable, "-m", "pip", "--python", python, "--quiet"
    report = json.loads(output_of(*pip, "install", "--dry-run", "--report", "-", f"{ROOT}[spark]"))
    assert [each["metadata"]["name"] for each in report["install"]] == ["kbroker"]
    with jobs(python, broker, tmp_path, "local[2]") as process:
        assert check(process, broker).startswith("3.5.")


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
        check(process, broker)
        assert master_says("Removing worker")
