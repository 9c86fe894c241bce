from dataclasses import replace

import pytest

from kbroker.pipeline import PipelineError, delta_package
from kbroker.pipeline.submit_options import PACKAGES, SubmitOptions
from tests.pipeline.script import refusal

DELTA = "io.delta:delta-spark_4.1_2.13:4.4.1"


@pytest.fixture
def spark_4(spark):
    return replace(spark, version="4.1.2", scala_version="2.13")


def test_delta_matches_spark_and_is_not_added_twice(spark_4):
    def additions(conf):
        return delta_package.additions(spark_4, SubmitOptions(spark_4.home, conf), None)

    assert additions({}) == {PACKAGES: [DELTA]}
    assert additions({PACKAGES: DELTA}) == {}


def test_the_users_extensions_and_catalog_are_kept(spark_4):
    own = {delta_package.EXTENSIONS: "org.example.Own", delta_package.CATALOG: "org.example.Cat"}
    assert delta_package.settings(SubmitOptions(spark_4.home, own)) == own | {
        delta_package.EXTENSIONS: "org.example.Own,io.delta.sql.DeltaSparkSessionExtension"
    }


def test_a_folder_without_deltas_jars_is_named(spark_4, tmp_path):
    with pytest.raises(PipelineError, match=rf"lacks delta-spark_4.1_2.13-4.4.1.jar, .* {DELTA}"):
        delta_package.additions(spark_4, SubmitOptions(spark_4.home, {}), tmp_path)


@pytest.mark.parametrize("version", ["3.5.1", "4.3.0"])
def test_a_spark_that_delta_lacks_says_what_to_install(spark, version):
    with pytest.raises(PipelineError, match=rf'is {version}: run pip install "kbroker\[tables\]"'):
        delta_package.check_installed(replace(spark, version=version))


def test_a_missing_package_says_what_to_install():
    line = refusal("sys.modules['pyarrow'] = None; from kbroker.pipeline import table")
    assert 'need pyarrow: run pip install "kbroker[tables]"' in line
