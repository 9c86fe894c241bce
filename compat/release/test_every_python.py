"""Each way to install, on each supported Python."""

import sys

import pytest

from compat.harness.packages import CHECKOUT, InstalledKbroker, run
from compat.harness.ports import free_ports
from compat.harness.programs import require
from tests.support import stock
from tests.support.channels import Channels

pytestmark = pytest.mark.release

USE_THE_KIT = """
from kbroker.testing import EmbeddedCluster
with EmbeddedCluster(3) as cluster:
    cluster.produce("t", "first")
    cluster.kill_node(cluster.leader("t"))
    assert cluster.read("t", 1)[0].value == b"first"
"""


@pytest.fixture(scope="module", params=["3.11", "3.12", "3.13"])
def python(request):
    return require(f"python{request.param}")


@pytest.fixture(scope="module")
def wheel(python, tmp_path_factory):
    """A compiled wheel fits only the version of Python that built it."""
    folder = tmp_path_factory.mktemp("dist")
    run(python, "-m", "venv", folder / "venv")
    run(folder / "venv/bin/pip", "wheel", "--no-deps", "--wheel-dir", folder, CHECKOUT)
    [wheel] = folder.glob("*.whl")
    return wheel


@pytest.mark.parametrize("extras", ["", "[all]"])
@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_it_installs_and_serves(python, source, extras, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(python, "-m", "venv", "--without-pip", tmp_path / "venv")
    programs, found = tmp_path / "venv" / "bin", request.getfixturevalue(source)
    wanted = f"kbroker{extras} @ {found if source == 'git_url' else found.as_uri()}"
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        programs / "python",
        "install",
        "--no-compile",
        wanted,
    )
    assert run(programs / "kbroker", "--version").endswith(" (compiled)\n")
    run(programs / "python", "-W", "error", "-c", USE_THE_KIT)
    http = f"127.0.0.1:{free_ports(1)[0]}"
    with InstalledKbroker(
        programs / "kbroker", {"http.listener": http} if extras else {}
    ) as broker:
        stock.open_transaction(broker.bootstrap_servers, "x", "t", b"a").commit_transaction(30)
        assert stock.values(broker.bootstrap_servers, "t") == [b"a"]
        if extras:
            run(programs / "python", "-c", "import kbroker.pipeline, pyspark, cramjam")
            api = Channels(f"http://{http}")
            assert b"<title>kbroker" in api.get("/")
            with api.stream("room") as stream:
                api.publish("room", 1)
                assert stream.data(1) == [1]
        assert broker.stop() == 0 and "Traceback" not in broker.log()
