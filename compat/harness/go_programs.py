"""Go programs, built into the checkout's cache."""

import re

from compat.harness.cache import cached, contents_of
from compat.harness.packages import run
from compat.harness.programs import give_up, require


def go_program(module):
    """The binary of the module in this folder, built on first use and after each change."""
    go = require("go")
    needed = re.search(r"^go 1\.(\d+)", (module / "go.mod").read_text(), re.MULTILINE)[1]
    found = re.search(r"go1\.(\d+)", run(go, "env", "GOVERSION"))[1]
    if int(found) < int(needed):
        give_up(f"go is 1.{found}: install Go 1.{needed} or newer")

    def build(folder):
        # Optimising would cost more time than the tests spend in the program.
        flags = "-buildvcs=false", "-gcflags=all=-N -l", "-o", folder / "program"
        run(go, "build", *flags, cwd=module, environment={"CGO_ENABLED": "0"})

    return cached("go", contents_of(module.iterdir()), build) / "program"
