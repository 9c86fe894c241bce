"""What a broker takes from the machine: CPU, memory and disk."""

import contextlib
import os
import sys
import time
from collections import deque
from pathlib import Path
from typing import ClassVar

import psutil

QUIET_WINDOW_S = 0.05
QUIET_SHARE_OF_A_CORE = 0.05
QUIET_TIMEOUT_S = 5
# A JVM counts as warm once its compilers take less of its CPU than this.
WARM_COMPILER_SHARE = 0.1


def cpu_s(broker):
    """User and system time of every thread, the JVM's compilers and collectors among them."""
    return sum(map(_process_cpu_s, _processes(broker)))


def compiler_cpu_s(broker):
    """The part of `cpu_s` that went to a JVM's compilers. Zero where there is no /proc."""
    total_ns = 0
    for thread in (t for p in broker.processes for t in Path(f"/proc/{p.pid}/task").glob("*")):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if "Compiler" in (thread / "comm").read_text():
                total_ns += int((thread / "schedstat").read_text().split()[0])
    return total_ns / 1e9


def rss_mb(broker):
    return sum(process.memory_info().rss for process in _processes(broker)) / 1e6


def disk_bytes(broker):
    """Without kbroker's journal, whose files are reused and do not go with a topic."""
    total = 0
    for folder, _, names in os.walk(broker.data_dir):
        for path in (os.path.join(folder, name) for name in names):
            if "journal" not in path.removeprefix(str(broker.data_dir)):
                with contextlib.suppress(FileNotFoundError):
                    total += os.stat(path).st_blocks * 512
    return total


def await_quiet(broker):
    """Wait out work that the broker put off. One that never rests is measured as it is."""
    deadline = time.monotonic() + QUIET_TIMEOUT_S
    while time.monotonic() < deadline:
        before = cpu_s(broker)
        time.sleep(QUIET_WINDOW_S)
        if cpu_s(broker) - before < QUIET_WINDOW_S * QUIET_SHARE_OF_A_CORE:
            return


class Meter:
    """Times a block, and counts the broker's CPU from a quiet moment before it to one after."""

    # For the runner, which asks how warm a JVM was under the load.
    finished: ClassVar = deque(maxlen=100)

    def __init__(self, broker):
        self.broker = broker

    def __enter__(self):
        await_quiet(self.broker)
        self._compiler_before_s = compiler_cpu_s(self.broker)
        self._cpu_before_s = cpu_s(self.broker)
        self._began = time.perf_counter()
        return self

    def __exit__(self, kind, error, traceback):
        if error is None:
            self.elapsed_s = time.perf_counter() - self._began
            await_quiet(self.broker)
            self.cpu_s = cpu_s(self.broker) - self._cpu_before_s
            compiler_s = compiler_cpu_s(self.broker) - self._compiler_before_s
            self.compiler_share = compiler_s / (self.cpu_s or 1)
            self.finished.append(self)


def _processes(broker):
    parents = [psutil.Process(each.pid) for each in broker.processes]
    return [each for parent in parents for each in (parent, *parent.children(recursive=True))]


def _process_cpu_s(process):
    if sys.platform == "linux":
        # The clock that clock_getcpuclockid(3) names. psutil's figure moves in steps of 10 ms.
        return time.clock_gettime(~process.pid << 3 | 2)
    times = process.cpu_times()
    return times.user + times.system
