"""kbroker as a stranger gets it: no checkout, no extras, none of the development packages."""

import re
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.programs import require
from tests.clients.record import Record, values
from tests.clients.stock import CONFLUENT, KAFKA_PYTHON

CHECKOUT = Path(__file__).resolve().parents[1]


def run(*command, cwd=None):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built by way of the source distribution, so that it too is known to be whole."""
    dist = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", dist, CHECKOUT)
    [wheel] = dist.glob("*.whl")
    return wheel


@pytest.fixture(scope="module")
def git_url(tmp_path_factory):
    """A repository of the working tree as it is, so that the test judges uncommitted work too."""
    git, repository = require("git"), tmp_path_factory.mktemp("repository")
    for name in (".gitignore", "README.md", "pyproject.toml"):
        shutil.copy(CHECKOUT / name, repository)
    shutil.copytree(CHECKOUT / "kbroker", repository / "kbroker")
    run(git, "init", cwd=repository)
    run(git, "add", ".", cwd=repository)
    settings = ["-c", "user.name=test", "-c", "user.email=test@test", "-c", "commit.gpgsign=false"]
    run(git, *settings, "commit", "--message", "Snapshot", cwd=repository)
    return f"git+{repository.as_uri()}"


class InstalledKbroker(KbrokerProcess):
    def __init__(self, program):
        super().__init__({"group.initial.rebalance.delay.ms": 0})
        self.program = program

    def _prepare(self):
        command = super()._prepare()
        return [self.program, *command[command.index("serve") :]]


def test_wheel_holds_the_package_with_its_type_marker_and_nothing_else(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {"kbroker/py.typed", "kbroker/web/console/index.html"} <= set(names)
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"kbroker"}


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_installed_without_extras_it_serves(source, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create(tmp_path / "venv", symlinks=True)
    programs = tmp_path / "venv" / "bin"
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    run(*pip, "install", request.getfixturevalue(source))
    assert re.findall(r"(\S+)==", run(*pip, "list", "--format=freeze")) == ["crc32c", "kbroker"]

    with InstalledKbroker(programs / "kbroker") as broker:
        sent = [Record(b"compressible " * 1000), Record(b"second")]
        CONFLUENT.produce(broker.bootstrap_servers, "orders", sent, {"compression.type": "lz4"})
        received = KAFKA_PYTHON.read(broker.bootstrap_servers, "orders", "readers", len(sent))
        assert values(received) == values(sent)
        assert broker.stop() == 0
        [segment] = (broker.data_dir / "orders-0").glob("*.log")
        assert 0 < segment.stat().st_size < 1000, "the batch is not stored compressed"
        assert "codecs" in broker.log()
        assert "Traceback" not in broker.log()
