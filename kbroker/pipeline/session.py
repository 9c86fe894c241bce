"""A SparkSession that can use format("kafka")."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from kbroker.pipeline import connector, delta_package
from kbroker.pipeline.diagnosis import explain, warnings_in
from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.held_output import HeldOutput
from kbroker.pipeline.installation import Installation, find_installation
from kbroker.pipeline.submit_options import JARS, PACKAGES, SubmitOptions

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

log = logging.getLogger("kbroker.pipeline")

_CONNECTOR_CLASS_FILE = "org/apache/spark/sql/kafka010/KafkaSourceProvider.class"
# Over TCP, a task that sends Python records faster than it takes them can stall for ever on Linux.
_UNIX_SOCKETS = "spark.python.unix.domain.socket.enabled"
# Avro allocates whatever length a value claims, so one bad record could end the JVM.
_AVRO_LIMITS = " ".join(
    f"-Dorg.apache.avro.limits.{kind}.maxLength={2**24}"
    for kind in ("string", "bytes", "collectionItems")
)


def spark_session(
    conf: Mapping[str, str | int | float | bool] | None = None,
    *,
    master: str | None = None,
    maven_mirror: str | None = None,
    jars_dir: str | os.PathLike[str] | None = None,
    avro: bool = False,
    delta: bool | None = None,
) -> SparkSession:
    """Get or create a SparkSession with the Kafka connector that matches the installed Spark.

    Call it in place of `SparkSession.builder.getOrCreate()`, before anything else starts Spark.

    Args:
        conf: Spark settings. Packages and jars named here are kept beside the connector.
        master: where Spark runs; `local[*]` unless Spark's own settings name another.
        maven_mirror: the URL of a Maven repository to download from in place of Maven Central.
            The default is $KBROKER_MAVEN_MIRROR.
        jars_dir: a folder that holds the connector's jars, so that they are not downloaded.
            The default is $KBROKER_SPARK_JARS_DIR.
        avro: also add spark-avro, in the same way, and bound the lengths that it trusts.
        delta: also add Delta Lake, in the same way. By default it is added if the `tables` extra
            is installed and its jars can be had.

    Raises:
        PipelineError: Spark cannot start, or runs already without the connector.
    """
    settings = {key: _setting_text(value) for key, value in (conf or {}).items()}
    if master:
        settings["spark.master"] = master
    maven_mirror = maven_mirror or os.environ.get("KBROKER_MAVEN_MIRROR")
    jars_dir = jars_dir or os.environ.get("KBROKER_SPARK_JARS_DIR")

    if "spark.remote" in settings or "SPARK_REMOTE" in os.environ:
        raise PipelineError(
            "A Spark Connect client cannot add the Kafka connector: start the server with it and "
            "use SparkSession.builder, or unset SPARK_REMOTE and spark.remote"
        )
    spark = find_installation()
    if delta:
        delta_package.check_installed(spark)

    from pyspark import SparkContext

    # The variable means that spark-submit started this script.
    if SparkContext._gateway or "PYSPARK_GATEWAY_PORT" in os.environ:
        return _join_jvm(spark, settings)
    if avro:
        for key in "spark.driver.defaultJavaOptions", "spark.executor.defaultJavaOptions":
            settings[key] = f"{_AVRO_LIMITS} {SubmitOptions(spark.home, settings).strongest(key)}"
    folder = Path(jars_dir).expanduser().absolute() if jars_dir else None
    options = SubmitOptions(spark.home, settings)
    added = _connector_additions(spark, options, folder, avro)
    if delta is False or delta_package.obstacle(spark):
        return _start(spark, settings, added, maven_mirror)
    try:
        for_delta = delta_package.additions(spark, options, folder)
        both = {key: added.get(key, []) + for_delta.get(key, []) for key in (PACKAGES, JARS)}
        sockets = {_UNIX_SOCKETS: options.strongest(_UNIX_SOCKETS) or "true"}
        return _start(
            spark, settings | sockets | delta_package.settings(options), both, maven_mirror
        )
    except PipelineError as error:
        # A folder, mirror or cache with only the connector still serves the other jobs.
        if delta or f"download {delta_package.GROUP}:" not in str(error):
            raise
        log.debug("Delta Lake is left out: %s", error)
    return _start(spark, settings, added, maven_mirror)


def _start(
    spark: Installation,
    settings: Mapping[str, str],
    added: Mapping[str, list[str]],
    maven_mirror: str | None,
) -> SparkSession:
    environment = {"PYSPARK_SUBMIT_ARGS": SubmitOptions(spark.home, settings).submit_args(added)}
    if maven_mirror:
        # Not spark.jars.repositories: that is tried only after Maven Central has timed out.
        environment["DEFAULT_ARTIFACT_REPOSITORY"] = _checked_url(maven_mirror)
    with _environment(environment):
        return _start_jvm(spark, settings, maven_mirror)


def _setting_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _checked_url(maven_mirror: str) -> str:
    if not maven_mirror.startswith(("https://", "http://", "file:/")):
        raise PipelineError(
            "The Maven mirror is not a URL: start maven_mirror or KBROKER_MAVEN_MIRROR with "
            "https://, http:// or file://"
        )
    return maven_mirror.rstrip("/") + "/"


def _connector_additions(
    spark: Installation, options: SubmitOptions, folder: Path | None, avro: bool
) -> dict[str, list[str]]:
    own = options.own(PACKAGES), options.own(JARS)
    artifacts = [connector.CONNECTOR, *[connector.AVRO] * avro]
    missing = [each for each in artifacts if connector.packages_to_add(spark, *own, each)]
    if missing and folder:
        jars = [jar for each in missing for jar in connector.jars_in(folder, spark, each)]
        return {JARS: [jar.as_uri() for jar in jars]}
    return {PACKAGES: [connector.coordinate(spark, each) for each in missing]}


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    # PySpark gives the JVM this process's environment and has no parameter for another.
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


def _start_jvm(
    spark: Installation, settings: Mapping[str, str], maven_mirror: str | None
) -> SparkSession:
    from py4j.protocol import Py4JError
    from pyspark import SparkConf, SparkContext
    from pyspark.errors import PySparkException
    from pyspark.java_gateway import launch_gateway

    stderr = HeldOutput()
    session, failure = None, ""
    try:
        conf = SparkConf().setAll(list(settings.items()))
        gateway = launch_gateway(conf, {"stderr": stderr.write_fd})  # type: ignore[no-untyped-call]
        SparkContext._ensure_initialized(gateway=gateway)
        session = _get_or_create(settings)
    except Py4JError as error:
        failure = str(error)
    except PySparkException:
        pass  # it says only that the JVM has exited; the output says why
    finally:
        output = stderr.release()
        log.debug("Spark's output while starting:\n%s", output)
    if session is None:
        raise PipelineError(explain(f"{failure}\n{output}", spark, maven_mirror))
    for warning in warnings_in(output):
        log.warning("%s", warning)
    return session


def _join_jvm(spark: Installation, settings: Mapping[str, str]) -> SparkSession:
    from py4j.protocol import Py4JError
    from pyspark import SparkContext

    try:
        SparkContext._ensure_initialized()
        jvm = SparkContext._jvm
        assert jvm is not None
        loader = jvm.java.lang.Thread.currentThread().getContextClassLoader()
        if loader.getResource(_CONNECTOR_CLASS_FILE):
            return _get_or_create(settings)
    except Py4JError as error:
        log.debug("Spark's error:\n%s", error)
        raise PipelineError(explain(str(error), spark, None)) from None
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        raise PipelineError(
            "spark-submit started Spark without the Kafka connector: "
            f"give it --packages {connector.coordinate(spark)}"
        )
    raise PipelineError(
        "Spark was started in this process without the Kafka connector, and its JVM outlives "
        "stop(): restart Python (in a notebook, the kernel) and call spark_session() first, "
        f"or start Spark with {PACKAGES}={connector.coordinate(spark)}"
    )


def _get_or_create(settings: Mapping[str, str]) -> SparkSession:
    from pyspark.sql import SparkSession

    builder = SparkSession.Builder()
    for key, value in settings.items():
        # The JVM holds the merged lists. The user's part alone would hide ours from executors.
        if key not in (PACKAGES, JARS):
            builder.config(key, value)
    session = builder.getOrCreate()
    context = session.sparkContext
    # PySpark's default is the python3 on the PATH, which need not be this virtual environment's.
    if str(context.master).startswith("local") and "PYSPARK_PYTHON" not in os.environ:
        context.pythonExec = sys.executable
    return session
