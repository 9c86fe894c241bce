"""A Java program that runs beside the broker until it is ended."""

import subprocess

from compat.harness.kafka_jars import TOOL_JVM_FLAGS, java_command
from tests.support.waiting import wait_until

TIMEOUT_S = 120
LOG_TAIL_LINES = 60


class Application:
    """`with` starts it and kills it. An error in between carries the end of its log."""

    def __init__(self, folder, main_class, *arguments, **options):
        # A killed JVM leaves behind the native libraries that it unpacked.
        flags = [*TOOL_JVM_FLAGS, f"-Djava.io.tmpdir={folder}"]
        self._command = java_command(main_class, *arguments, jvm_flags=flags, **options)
        self._log_path = folder / "application.log"
        self.process = None

    def log(self):
        """Standard output and standard error of this run."""
        return self._log_path.read_text(errors="replace")

    def wait_until(self, condition):
        """Return the condition's first true value, and fail at once if the program ends."""

        def holds():
            assert self.process.poll() is None, f"the program exited {self.process.returncode}"
            return condition()

        return wait_until(holds, TIMEOUT_S, pause_s=0.02)

    def stop(self):
        self.process.terminate()
        self.process.wait(TIMEOUT_S)

    def __enter__(self):
        with open(self._log_path, "wb") as log:
            self.process = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        return self

    def __exit__(self, kind, error, traceback):
        self.process.kill()
        self.process.wait()
        if isinstance(error, Exception):
            tail = self.log().splitlines()[-LOG_TAIL_LINES:]
            error.add_note("\n".join(["The end of the program's log:", *tail]))
