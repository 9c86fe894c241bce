"""Finds the warnings, or the cause of a failure, in the output of a starting Spark."""

import os
import re
import shutil
from pathlib import Path

from kbroker.pipeline.connector import CONNECTOR
from kbroker.pipeline.installation import Installation

_CLASS_VERSION_OF_JAVA_0 = 44
_CLASS_VERSIONS = re.compile(r"class file version (\d+)\.\d+\).* up to (\d+)\.\d+")
_UNRESOLVED = re.compile(r"(?:unresolved dependency|download failed): ([^#\s]+)#([^;]+);([^:!\s]+)")
_EXCEPTION = re.compile(
    r"^(?:Exception in thread \S+ |: )?(?:\w+\.)+\w*(?:Exception|Error): (.+)", re.MULTILINE
)
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")
# Stack frames, blank lines, and Spark's launch script tripping over a Java that printed nothing.
_NOISE = re.compile(r"\s+(at |\.\.\. )|\s*$|.*bad array subscript")
_WARNING = re.compile(r"^Warning: | (WARN|ERROR) ")
_ROUTINE_WARNING = re.compile(r"NativeCodeLoader|resolves to a loopback|Set SPARK_LOCAL_IP")


def warnings_in(output: str) -> list[str]:
    """The warnings of a start that worked, less those that nearly every start prints."""
    lines = filter(_WARNING.search, output.splitlines())
    return [line for line in lines if not _ROUTINE_WARNING.search(line)]


def explain(output: str, spark: Installation, maven_mirror: str | None) -> str:
    """One line with the cause of a failed start, and its remedy."""
    # Java is examined only after a failure, because spark-env.sh may pick one that we cannot see.
    line = (
        _wrong_java(output, spark)
        or _unresolved(output, maven_mirror)
        or _spark_exception(output)
        or _no_java(output, spark)
        or _last_output(output)
    )
    return _URL_CREDENTIALS.sub("", line)


def _wrong_java(output: str, spark: Installation) -> str | None:
    if match := _CLASS_VERSIONS.search(output):
        needed, found = (int(number) - _CLASS_VERSION_OF_JAVA_0 for number in match.groups())
        return (
            f"Java {found} is too old for Spark {spark.version}: "
            f"install Java {needed} and point JAVA_HOME at it"
        )
    if "UnsupportedOperationException: getSubject is" in output:
        return (
            f"This Java is too new for Spark {spark.version}: "
            "install Java 17 and point JAVA_HOME at it"
        )
    return None


def _unresolved(output: str, maven_mirror: str | None) -> str | None:
    packages = [":".join(parts) for parts in _UNRESOLVED.findall(output)]
    if not packages:
        return None
    package = next((name for name in packages if CONNECTOR in name), packages[0])
    if maven_mirror:
        source, advice = maven_mirror, "check that this mirror is reachable and has it"
    else:
        source, advice = "Maven", "check its name and the network, set KBROKER_MAVEN_MIRROR"
    return (
        f"Spark cannot download {package} from {source}: {advice}, "
        "or set KBROKER_SPARK_JARS_DIR to a folder with the connector's jars"
    )


def _spark_exception(output: str) -> str | None:
    match = _EXCEPTION.search(output)
    return _did_not_start(match[1]) if match else None


def _no_java(output: str, spark: Installation) -> str | None:
    if java_home := os.environ.get("JAVA_HOME"):
        if not shutil.which(Path(java_home, "bin", "java")):
            return f"JAVA_HOME ({java_home}) has no bin/java: point it at Java 17, or unset it"
    # macOS has a `java` that only says that there is none.
    elif not shutil.which("java") or "Unable to locate a Java Runtime" in output:
        return (
            f"Spark {spark.version} needs Java and there is none: install Java 17 "
            "(on Debian, apt install default-jre-headless), or point JAVA_HOME at it"
        )
    return None


def _last_output(output: str) -> str:
    lines = [line for line in output.splitlines() if not _NOISE.match(line)]
    return _did_not_start(" ".join(lines[-3:]) or "it printed nothing")


def _did_not_start(reason: str) -> str:
    return (
        f"Spark did not start ({reason.strip().rstrip('.')}): check its settings; "
        "the logger kbroker.pipeline has its full output at level DEBUG"
    )
