"""kbroker built as a stranger gets it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.programs import require

CHECKOUT = Path(__file__).resolve().parents[2]
NO_COMPILER = {"CC": "no-such-compiler"}
_BUILD_FILES = ".gitignore", "README.md", "pyproject.toml", "hatch_build.py", "compile_modules.py"


def run(*command, cwd=None, environment=None):
    environment = os.environ | (environment or {})
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def copy_sources(folder):
    """Copies what a build needs from the working tree."""
    made = shutil.ignore_patterns("__pycache__", "_compiled")
    shutil.copytree(CHECKOUT / "kbroker", folder / "kbroker", ignore=made)
    for name in _BUILD_FILES:
        shutil.copy(CHECKOUT / name, folder)
    return folder


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """Built by way of the source distribution, so that it too is known to be whole."""
    require("gcc")
    dist = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", dist, CHECKOUT)
    [wheel] = dist.glob("*.whl")
    return wheel


@pytest.fixture(scope="session")
def pure_wheel(tmp_path_factory):
    """Built on a machine without a compiler."""
    dist = tmp_path_factory.mktemp("dist")
    pip = [sys.executable, "-m", "pip"]
    run(*pip, "wheel", "--no-deps", "--wheel-dir", dist, CHECKOUT, environment=NO_COMPILER)
    [wheel] = dist.glob("*.whl")
    return wheel


@pytest.fixture(scope="session")
def git_url(tmp_path_factory):
    """A repository of the working tree as it is, so that the test judges uncommitted work too."""
    git, repository = require("git"), tmp_path_factory.mktemp("repository")
    copy_sources(repository)
    run(git, "init", cwd=repository)
    run(git, "add", ".", cwd=repository)
    settings = ["-c", "user.name=test", "-c", "user.email=test@test", "-c", "commit.gpgsign=false"]
    run(git, *settings, "commit", "--message", "Snapshot", cwd=repository)
    return f"git+file://localhost{repository}"  # With extras, pip insists on a host.


class InstalledKbroker(KbrokerProcess):
    def __init__(self, program, settings=None):
        super().__init__({"group.initial.rebalance.delay.ms": 0, **(settings or {})})
        self.program = program

    def _prepare(self):
        command = super()._prepare()
        return [self.program, *command[command.index("serve") :]]
