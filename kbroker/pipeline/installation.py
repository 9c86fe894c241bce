"""The Spark that PySpark would start."""

import os
import re
import warnings
from dataclasses import dataclass
from pathlib import Path

from kbroker.pipeline.errors import PipelineError

_CORE_JAR = re.compile(r"spark-core_(?P<scala>\d+\.\d+)-(?P<version>.+)\.jar")


@dataclass(frozen=True)
class Installation:
    home: Path
    version: str
    scala_version: str

    @property
    def jars_dir(self) -> Path:
        return self.home / "jars"


def find_installation() -> Installation:
    try:
        import pyspark
    except ModuleNotFoundError as error:
        raise PipelineError(
            f"PySpark cannot be imported ({error}): run pip install pyspark"
        ) from None
    from pyspark.find_spark_home import _find_spark_home

    # PySpark 4.2 says this at every start, and no job passes it pandas data.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)

    spark = _inspect(Path(_find_spark_home()))
    # Such a pair starts, and then fails in the middle of a job on a method that one side lacks.
    if spark.version.split(".")[:2] != pyspark.__version__.split(".")[:2]:
        raise PipelineError(
            f"SPARK_HOME ({spark.home}) holds Spark {spark.version} but pyspark is "
            f"{pyspark.__version__}: unset SPARK_HOME, or run pip install pyspark=={spark.version}"
        )
    return spark


def _inspect(home: Path) -> Installation:
    # One pyspark version exists for two Scala versions, and only the jars tell which this is.
    for jar in (home / "jars").glob("spark-core_*.jar"):
        if match := _CORE_JAR.fullmatch(jar.name):
            return Installation(home, match["version"], match["scala"])
    advice = "correct or unset SPARK_HOME" if "SPARK_HOME" in os.environ else "reinstall pyspark"
    raise PipelineError(f"There is no Spark in {home} (no jars/spark-core_*.jar): {advice}")
