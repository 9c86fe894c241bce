"""What a sync costs with no broker: overwriting 4 KiB of a file, then fdatasync."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

SYNCS = 100
BLOCK_BYTES = 4096


def measure_us(environment):
    """The median, in a process of its own that also has these variables."""
    command = [sys.executable, "-P", __file__]
    return float(subprocess.check_output(command, env=os.environ | environment))


def _times_us():
    sync = getattr(os, "fdatasync", os.fsync)  # macOS has only the second.
    with tempfile.TemporaryFile(buffering=0) as file:
        for _ in range(SYNCS):
            file.write(bytes(BLOCK_BYTES))
        sync(file)
        for number in range(SYNCS):
            block, began = os.urandom(BLOCK_BYTES), time.perf_counter()
            os.pwrite(file.fileno(), block, number * BLOCK_BYTES)
            sync(file)
            yield (time.perf_counter() - began) * 1e6


if __name__ == "__main__":
    print(statistics.median(_times_us()))
