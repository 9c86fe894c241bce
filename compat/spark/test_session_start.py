"""The ways of starting Spark. Each needs a JVM, and so a process, of its own."""

import os
import shutil
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from kbroker.pipeline import spark_session
from kbroker.pipeline.connector import coordinate
from kbroker.pipeline.installation import find_installation
from tests.clients.record import Record
from tests.clients.stock import CONFLUENT
from tests.pipeline.script import refusal, run_script, script_text


@pytest.fixture(scope="module")
def connector():
    return coordinate(find_installation())


@pytest.fixture
def no_caches(tmp_path, monkeypatch):
    """Give the JVM an empty home, where it finds neither Ivy's cache nor Maven's."""
    monkeypatch.setenv("SPARK_SUBMIT_OPTS", f"-Duser.home={tmp_path}", prepend=" ")
    monkeypatch.delenv("KBROKER_SPARK_JARS_DIR")


class Mirror:
    def __init__(self, folder, url):
        self.folder, self.url = folder, url

    def publish(self, package):
        """Add a package whose jar holds one empty file, named as the artifact is."""
        group, artifact, version = package.split(":")
        folder = self.folder.joinpath(*group.split("."), artifact, version)
        folder.mkdir(parents=True)
        (folder / f"{artifact}-{version}.pom").write_text(
            f"<project><modelVersion>4.0.0</modelVersion><groupId>{group}</groupId>"
            f"<artifactId>{artifact}</artifactId><version>{version}</version></project>"
        )
        with zipfile.ZipFile(folder / f"{artifact}-{version}.jar", "w") as jar:
            jar.writestr(artifact, "")
        return artifact


@pytest.fixture
def mirror(tmp_path, no_caches):
    """A Maven repository on loopback, empty at first."""
    folder = tmp_path / "mirror"
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield Mirror(folder, f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


def test_session_with_the_connector_is_reused_and_takes_new_settings(spark):
    assert spark_session({"spark.sql.debug.maxToStringFields": 77}) is spark
    assert spark.conf.get("spark.sql.debug.maxToStringFields") == "77"


def test_python_workers_run_this_python(spark):
    prefixes = spark.sparkContext.parallelize([0], 1).map(lambda _: sys.prefix).collect()
    assert prefixes == [sys.prefix]


def test_mirror_supplies_the_connector_and_the_users_packages(mirror, connector, tmp_path):
    own = [f"org.example:{place}:1" for place in ("argument", "variable", "defaults")]
    artifacts = [mirror.publish(package) for package in [connector, *own]]
    (tmp_path / "spark-defaults.conf").write_text(f"spark.jars.packages {own[2]}\n")
    script = run_script(
        f"""
        spark = spark_session({{"spark.jars.packages": "{own[0]}"}}, maven_mirror="{mirror.url}")
        loader = spark._jvm.Thread.currentThread().getContextClassLoader()
        print(spark.sparkContext.master, [name for name in {artifacts} if loader.getResource(name)])
        """,
        PYSPARK_SUBMIT_ARGS=f"--packages {own[1]} pyspark-shell",
        SPARK_CONF_DIR=tmp_path,
    )
    assert f"local[*] {artifacts}" in script.stdout, script.stderr


def test_connector_that_cannot_be_resolved(mirror, connector):
    with_password = mirror.url.replace("://", "://ann:secret@")
    line = refusal(KBROKER_MAVEN_MIRROR=with_password)
    assert f"cannot download {connector} from {mirror.url}:" in line


def test_jar_folder_needs_no_download(jars_dir, mirror, broker, topic, tmp_path):
    folder = shutil.copytree(jars_dir, tmp_path / "a name with spaces")
    zipfile.ZipFile(tmp_path / "own.jar", "w").close()
    CONFLUENT.produce(broker.bootstrap_servers, topic, [Record(b"one"), Record(b"two")])
    for jar in folder.glob("io.*.jar"):  # A folder of 0.1.0 has none of Delta's.
        jar.unlink()
    script = run_script(
        f"""
        spark = spark_session({{"spark.jars": "{tmp_path}/own.jar,{tmp_path}/typo.jar"}})
        print("jars for executors:", spark.sparkContext._jsc.sc().listJars().size())
        address = "{broker.bootstrap_servers}"
        options = {{"kafka.bootstrap.servers": address}}
        print("records:", spark.read.load(format="kafka", subscribe="{topic}", **options).count())
        from kbroker.pipeline import table
        table(spark, "{tmp_path}/table", topic="{topic}", bootstrap_servers=address)
        """,
        KBROKER_SPARK_JARS_DIR=folder,
        KBROKER_MAVEN_MIRROR=mirror.url,
    )
    assert script.stdout == "jars for executors: 5\nrecords: 2\n", script.stderr
    assert "typo.jar does not exist" in script.stderr
    assert "refused: This SparkSession lacks Delta Lake" in script.stderr


def test_setting_that_spark_rejects(mirror, connector):
    mirror.publish(connector)
    line = refusal("spark_session(master='local[many]')", KBROKER_MAVEN_MIRROR=mirror.url)
    assert "Could not parse Master URL: 'local[many]'" in line


def test_session_or_jvm_without_the_connector(connector):
    script = run_script(
        """
        from pyspark.sql import SparkSession
        plain = SparkSession.builder.getOrCreate()
        try:
            spark_session()
        except PipelineError as error:
            print(error)
        plain.stop()
        spark_session()
        """
    )
    assert "restart Python" in script.stdout
    assert f"spark.jars.packages={connector}" in script.stdout
    assert script.stderr.endswith(f"refused: {script.stdout}")


def test_spark_submit_without_the_connector(connector, tmp_path):
    (tmp_path / "job.py").write_text(script_text("spark_session()"))
    home = find_installation().home
    job = subprocess.run(
        [home / "bin" / "spark-submit", tmp_path / "job.py"],
        env={**os.environ, "SPARK_HOME": str(home), "PYSPARK_PYTHON": sys.executable},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert job.returncode == 1
    assert f"give it --packages {connector}\n" in job.stdout
