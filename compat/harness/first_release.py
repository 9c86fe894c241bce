"""Release 0.1.0, taken from the repository's history."""

import sys

import pytest

from compat.harness.packages import CHECKOUT, run
from compat.harness.programs import require

COMMIT = "94882ce"


class Release:
    def __init__(self, folder):
        archive = folder / "source.tar"
        run(require("git"), "archive", f"--output={archive}", COMMIT, "kbroker", cwd=CHECKOUT)
        run(require("tar"), "xf", archive, cwd=folder)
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
