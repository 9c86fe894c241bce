"""The docs' snippets that each start a Spark, and the service's unit."""

import json
import sys

import pytest

from compat.harness.commands import output_of
from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.programs import require
from tests.support import stock
from tests.support.snippets import ROOT, blocks, placed, shell

pytestmark = pytest.mark.release


def test_the_pipelines_page(tmp_path):
    require("java")
    (tmp_path / "orders.csv").write_text("customer,total\nann,3\nbob,4\n")
    query = "print(spark.read.parquet('archive').count())"
    with KbrokerProcess() as broker:
        script, address = blocks("docs/pipeline.md")[0] + "python job.py", broker.bootstrap_servers
        code = placed(blocks("docs/pipeline.md", "python")[0], {"localhost:9092": address})
        (tmp_path / "job.py").write_text(code + query)
        assert shell(script, tmp_path, KBROKER_BOOTSTRAP=address).endswith("\n2\n")
        again = sorted(
            json.loads(each)["customer"] for each in stock.values(address, "orders-again")
        )
    assert again == ["ann", "bob"]


def test_sparks_page(tmp_path):
    require("java")
    with KbrokerProcess() as broker:
        code = placed(
            blocks("docs/spark.md", "python")[0], {"localhost:9092": broker.bootstrap_servers}
        )
        assert "coffee" in output_of(sys.executable, "-c", code, cwd=tmp_path)
    assert any(tmp_path.glob("orders/*.parquet"))


def test_systemd_accepts_the_unit(tmp_path):
    text = (ROOT / "examples" / "kbroker.service").read_text()
    (unit := tmp_path / "kbroker.service").write_text(text.replace("/opt/kbroker", sys.prefix))
    assert not shell(f"{require('systemd-analyze')} verify {unit} 2>&1", tmp_path)
