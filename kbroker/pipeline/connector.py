"""Which Kafka connector fits a Spark, as a Maven coordinate or as jars in a folder."""

import re
from pathlib import Path

from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.installation import Installation

CONNECTOR = "spark-sql-kafka-0-10"
AVRO = "spark-avro"
ANY_VERSION = "*"


def coordinate(spark: Installation, artifact: str = CONNECTOR) -> str:
    return f"org.apache.spark:{artifact}_{spark.scala_version}:{spark.version}"


def packages_to_add(
    spark: Installation, own_packages: list[str], own_jars: list[str], artifact: str = CONNECTOR
) -> list[str]:
    """The connector's coordinate, unless this Spark or its user supplies a connector already."""
    bundled = [jar.name for jar in spark.jars_dir.glob(f"*{artifact}_*.jar")]
    supplied = [name for name in own_packages + own_jars + bundled if f"{artifact}_" in name]
    for name in supplied:
        if f"{artifact}_{spark.scala_version}" not in name:
            raise PipelineError(
                f"{name} is not built for Scala {spark.scala_version}, which this Spark uses: "
                f"remove it, and {coordinate(spark, artifact)} is added in its place"
            )
    return [] if supplied else [coordinate(spark, artifact)]


def jars_in(folder: Path, spark: Installation, artifact: str = CONNECTOR) -> list[Path]:
    """The connector and what it needs beyond Spark's own jars. Other files are left alone."""
    needed = {f"{artifact}_{spark.scala_version}": spark.version}
    if artifact == CONNECTOR:
        needed |= {
            f"spark-token-provider-kafka-0-10_{spark.scala_version}": spark.version,
            "kafka-clients": ANY_VERSION,
            "commons-pool2": ANY_VERSION,
        }
    return find_jars(folder, spark, needed, coordinate(spark, artifact))


def find_jars(
    folder: Path, spark: Installation, needed: dict[str, str], package: str
) -> list[Path]:
    """`needed` has a version for each artifact that `package` consists of."""
    if not folder.is_dir():
        raise PipelineError(
            f"The jar folder {folder} does not exist: correct jars_dir or KBROKER_SPARK_JARS_DIR"
        )
    # Spark splits its list at commas and expands patterns, even where they are escaped.
    if match := re.search(r"[,*?\[\]{}\\]", str(folder)):
        raise PipelineError(
            f"Spark cannot load jars from {folder}: move them to a path without {match[0]!r}"
        )
    jars, missing = [], []
    for name, version in needed.items():
        if _newest(spark.jars_dir, name, version):
            continue
        if jar := _newest(folder, name, version):
            jars.append(jar)
        else:
            missing.append(f"{name}-{version}.jar")
    if missing:
        raise PipelineError(
            f"The jar folder {folder} lacks {', '.join(missing)}: "
            f"download {package} and its dependencies into it"
        )
    return jars


def _newest(folder: Path, artifact: str, version: str) -> Path | None:
    # Spark's own download cache puts the group in front of the name, and keeps old versions.
    number = r"\d+(?:\.\d+)*" if version == ANY_VERSION else re.escape(version)
    name = re.compile(rf"(?:[\w.]+_)?{re.escape(artifact)}-({number})\.jar")
    found = [
        ([int(part) for part in re.findall(r"\d+", match[1])], jar)
        for jar in folder.glob("*.jar")
        if (match := name.fullmatch(jar.name))
    ]
    return max(found)[1] if found else None
