"""The failures that need no Java to see. compat/spark has those that do."""

import shutil

import pytest

from tests.pipeline.script import refusal, run_script

JAVA_11_OUTPUT = """\
Error: LinkageError occurred while loading main class org.apache.spark.launcher.Main
\tjava.lang.UnsupportedClassVersionError: org/apache/spark/launcher/Main has been compiled by \
a more recent version of the Java Runtime (class file version 61.0), this version of the Java \
Runtime only recognizes class file versions up to 55.0
"""
JAVA_25_OUTPUT = """\
Exception in thread "main" java.lang.UnsupportedOperationException: getSubject is not supported
\tat java.base/javax.security.auth.Subject.getSubject(Subject.java:277)
"""


@pytest.fixture
def java_that_prints(tmp_path):
    def java_home(output):
        java = tmp_path / "bin" / "java"
        java.parent.mkdir()
        java.write_text(f"#!/bin/sh\ncat >&2 <<'END'\n{output}\nEND\nexit 1\n")
        java.chmod(0o755)
        return tmp_path

    return java_home


def test_importing_the_package_loads_neither_spark_nor_the_broker():
    script = run_script("print(*sys.modules)")
    packages = {".".join(name.split(".")[:2]) for name in script.stdout.split()}
    assert {name for name in packages if name.startswith(("kbroker", "pyspark", "py4j"))} == {
        "kbroker",
        "kbroker.compiled",  # It only chooses the form of modules that are imported later.
        "kbroker.errors",
        "kbroker.pipeline",
    }


def test_no_pyspark():
    assert "pip install pyspark" in refusal("sys.modules['pyspark'] = None; spark_session()")


def test_no_java(tmp_path):
    for program in ("bash", "dirname"):
        (tmp_path / program).symlink_to(shutil.which(program))
    assert "needs Java and there is none: install Java 17" in refusal(PATH=tmp_path)


def test_java_home_without_java(tmp_path):
    assert f"JAVA_HOME ({tmp_path}) has no bin/java" in refusal(JAVA_HOME=tmp_path)


def test_old_java(java_that_prints):
    line = refusal(JAVA_HOME=java_that_prints(JAVA_11_OUTPUT))
    assert "Java 11 is too old" in line
    assert "install Java 17" in line


def test_new_java(java_that_prints):
    assert "Java is too new" in refusal(JAVA_HOME=java_that_prints(JAVA_25_OUTPUT))


def test_unknown_failure_is_quoted(java_that_prints):
    java_home = java_that_prints("Could not reserve enough space\n\tat some.Frame(File.java:1)")
    assert "did not start (Could not reserve enough space)" in refusal(JAVA_HOME=java_home)


def test_full_output_is_logged_and_the_environment_is_restored(java_that_prints):
    script = run_script(
        """
        import logging, os
        logging.basicConfig(stream=sys.stdout, level=logging.DEBUG)
        before = dict(os.environ)
        try:
            spark_session(maven_mirror="file:///mirror")
        finally:
            print("restored:", before == dict(os.environ))
        """,
        JAVA_HOME=java_that_prints(JAVA_25_OUTPUT),
        PYSPARK_SUBMIT_ARGS="--name mine pyspark-shell",
    )
    assert JAVA_25_OUTPUT in script.stdout
    assert "restored: True" in script.stdout


def test_jar_folder_argument_beats_the_variable(tmp_path):
    assert f"{tmp_path} lacks spark-sql-kafka" in refusal(KBROKER_SPARK_JARS_DIR=tmp_path)
    call = f"spark_session(jars_dir='{tmp_path}/typo')"
    assert "typo does not exist" in refusal(call, KBROKER_SPARK_JARS_DIR=tmp_path)


def test_mirror_that_is_not_a_url():
    assert "not a URL" in refusal(KBROKER_MAVEN_MIRROR="maven/releases")


def test_spark_connect():
    assert "Spark Connect" in refusal("spark_session({'spark.remote': 'local'})")
