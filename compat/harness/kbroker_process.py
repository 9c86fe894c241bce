"""kbroker as users run it: `kbroker serve` in a process of its own."""

import re
import sys

from compat.harness.broker_process import HOST, BrokerProcess, setting_text
from compat.harness.ports import free_ports
from kbroker.compiled import PURE_PYTHON_VARIABLE


class KbrokerProcess(BrokerProcess):
    """kbroker with its defaults, apart from `settings` and further `arguments` to `serve`."""

    name = "kbroker"
    ready_pattern = re.compile(rb"^kbroker ready on \S+:(?P<port>\d+)$")

    def __init__(self, settings=None, *, data_dir=None, arguments=(), interpreted=False):
        super().__init__(settings, data_dir=data_dir)
        self.arguments = list(arguments)
        if interpreted:
            self.environment[PURE_PYTHON_VARIABLE] = "1"

    def _prepare(self):
        command = [sys.executable, "-m", "kbroker", "serve", "--data-dir", str(self.data_dir)]
        if "listeners" not in self.settings:
            # A port of the kernel's choice could go to another process during a restart.
            self.port = self.port or free_ports(1)[0]
            command += ["--listen", f"{HOST}:{self.port}"]
        for key, value in self.settings.items():
            command += ["--set", f"{key}={setting_text(value)}"]
        return command + self.arguments

    def _on_ready(self, match):
        self.port = int(match["port"])
