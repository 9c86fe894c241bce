import os
import re
import subprocess
import sys

import pytest


class Program:
    def __init__(self, command, folder, variables):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("KAFKA_")}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        environment = inherited | variables
        self.process = subprocess.Popen(command, cwd=folder, env=environment, text=True, **pipes)

    def ready(self):
        line = self.process.stdout.readline()
        match = re.fullmatch(r"kbroker ready on (\S+:[1-9]\d*)\n", line)
        assert match, line or self.finish()
        return match[1]

    def finish(self, signal_number=None):
        """The exit code, the rest of standard output, and standard error."""
        if signal_number:
            self.process.send_signal(signal_number)
        self.process.wait(30)
        return self.process.returncode, self.process.stdout.read(), self.process.stderr.read()


@pytest.fixture
def serve(tmp_path):
    """Runs `kbroker serve` on a free port, after the Python code in `prelude`."""
    programs = []

    def start(*arguments, prelude=None, listen=True, **variables):
        script = f"{prelude}\nimport kbroker.__main__"
        python = [sys.executable, *(["-c", script] if prelude else ["-m", "kbroker"])]
        command = [*python, "serve", *["--listen", "127.0.0.1:0"] * listen, *map(str, arguments)]
        programs.append(Program(command, tmp_path, variables))
        return programs[-1]

    yield start
    for program in programs:
        with program.process:
            program.process.kill()
