"""Node.js programs, with their packages installed in the checkout's cache."""

import shutil

from compat.harness.cache import cached, contents_of
from compat.harness.packages import run
from compat.harness.programs import require


def node_command(script):
    """The command that runs a script with the packages of the lock file beside it."""
    node, npm = require("node"), require("npm")
    sources = [script, script.with_name("package.json"), script.with_name("package-lock.json")]

    def install(folder):
        folder.mkdir()
        for source in sources:
            shutil.copy(source, folder)
        run(npm, "ci", "--ignore-scripts", "--no-audit", "--no-fund", cwd=folder)

    return [node, cached("node", contents_of(sources), install) / script.name]
