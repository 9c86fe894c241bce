"""Release 0.1.0. Its source is kept here, because a checkout may lack the history.

The archive is the output of `git archive 94882ce kbroker | gzip -9n`, and never changes.
"""

import sys
from pathlib import Path

import pytest

from compat.harness.packages import run
from compat.harness.programs import require

SOURCE = Path(__file__).with_name("kbroker-0.1.0.tar.gz")


class Release:
    def __init__(self, folder):
        run(require("tar"), "xzf", SOURCE, cwd=folder)
        # Without the safe path, Python would prefer the package in the working directory.
        self._environment = {"PYTHONPATH": str(folder), "PYTHONSAFEPATH": "1"}
        assert self.python("-c", "import kbroker; print(kbroker.__file__)").startswith(str(folder))

    def python(self, *arguments):
        return run(sys.executable, *arguments, environment=self._environment)

    def install_on(self, broker):
        """The broker runs this release from its next start."""
        broker.environment |= self._environment

    def remove_from(self, broker):
        """The broker runs the working tree's code from its next start."""
        for name in self._environment:
            del broker.environment[name]


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    return Release(tmp_path_factory.mktemp("first-release"))
