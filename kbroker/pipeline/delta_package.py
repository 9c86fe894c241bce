"""Which Delta Lake fits a Spark: its Maven coordinate, its jars in a folder, and its settings."""

from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

from kbroker.pipeline import connector
from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.installation import Installation
from kbroker.pipeline.submit_options import JARS, PACKAGES, SubmitOptions

# The table job commits through Delta's transaction class, which only a release fixes.
VERSION = "4.4.1"
GROUP = "io.delta"
CLASS_FILE = "org/apache/spark/sql/delta/DeltaLog.class"
EXTENSIONS, CATALOG = "spark.sql.extensions", "spark.sql.catalog.spark_catalog"
SETTINGS = {
    EXTENSIONS: "io.delta.sql.DeltaSparkSessionExtension",
    CATALOG: "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}
_SPARKS = "4.0", "4.1", "4.2"
_INSTALL = 'run pip install "kbroker[tables]"'


def obstacle(spark: Installation) -> str | None:
    """Why these Python packages cannot keep a table, and what to install."""
    if _minor_version(spark) not in _SPARKS:
        return (
            f"Delta Lake {VERSION} runs on PySpark {_SPARKS[0]} to {_SPARKS[-1]}, and this is "
            f"{spark.version}: {_INSTALL}, which installs one that fits"
        )
    try:
        installed = version("delta-spark")
    except PackageNotFoundError:
        return f"Tables need delta-spark: {_INSTALL}"
    return None if installed == VERSION else f"Tables need delta-spark {VERSION}: {_INSTALL}"


def check_installed(spark: Installation) -> None:
    if text := obstacle(spark):
        raise PipelineError(text)
    for package in "pyarrow", "pandas":  # PySpark asks for pandas, even to pass Arrow data.
        if find_spec(package) is None:
            raise PipelineError(f"Tables need {package}: {_INSTALL}")


def coordinate(spark: Installation) -> str:
    return f"{GROUP}:{_artifact(spark)}:{VERSION}"


def additions(
    spark: Installation, options: SubmitOptions, jars_dir: Path | None
) -> dict[str, list[str]]:
    """The packages or jars to add, unless this Spark or its user supplies Delta already."""
    bundled = [jar.name for jar in spark.jars_dir.glob("*.jar")]
    if any("delta-spark_" in name for name in options.own(PACKAGES) + options.own(JARS) + bundled):
        return {}
    if jars_dir is None:
        return {PACKAGES: [coordinate(spark)]}
    kernel = [f"delta-kernel-{part}" for part in ("api", "defaults", "unitycatalog")]
    needed = dict.fromkeys([_artifact(spark), "delta-storage", *kernel], VERSION)
    needed |= dict.fromkeys(["unitycatalog-client", "unitycatalog-hadoop"], connector.ANY_VERSION)
    jars = connector.find_jars(jars_dir, spark, needed, coordinate(spark))
    return {JARS: [jar.as_uri() for jar in jars]}


def settings(options: SubmitOptions) -> dict[str, str]:
    """Delta's settings, beside the user's own extensions and catalog."""
    extensions = dict.fromkeys([*options.strongest(EXTENSIONS).split(","), SETTINGS[EXTENSIONS]])
    return {
        EXTENSIONS: ",".join(filter(None, extensions)),
        CATALOG: options.strongest(CATALOG) or SETTINGS[CATALOG],
    }


def _artifact(spark: Installation) -> str:
    return f"delta-spark_{_minor_version(spark)}_{spark.scala_version}"


def _minor_version(spark: Installation) -> str:
    return ".".join(spark.version.split(".")[:2])
