"""Slows a process's syncs from outside, as a network disk would. It needs Linux and `cc`."""

import subprocess
import sys
from pathlib import Path

from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.programs import require

SYNC_MS = 2
_SOURCE = Path(__file__).with_suffix(".c")


class SlowSyncs:
    """Each sync of a process that has this `environment` lasts at least SYNC_MS."""

    def __init__(self, folder):
        library, self._counter = folder / "slow_sync.so", folder / "slowed-syncs"
        command = [require("cc"), "-O2", "-shared", "-fPIC", "-o", library, _SOURCE, "-ldl"]
        subprocess.run(command, check=True)
        self._counter.write_bytes(bytes(8))
        self.environment = {
            "LD_PRELOAD": str(library),
            "SLOW_SYNC_NS": str(SYNC_MS * 1_000_000),
            "SLOW_SYNC_COUNTER": str(self._counter),
        }

    @property
    def count(self):
        return int.from_bytes(self._counter.read_bytes(), sys.byteorder)


class SlowSyncKbroker(KbrokerProcess):
    def __init__(self, settings):
        super().__init__(settings)
        self.slow_syncs = SlowSyncs(self.folder)
        self.environment |= self.slow_syncs.environment
