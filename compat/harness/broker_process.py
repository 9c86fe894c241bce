"""The life of a broker in a child process, so that a suite can treat both brokers alike."""

import os
import queue
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from pathlib import Path

HOST = "127.0.0.1"
START_TIMEOUT_S = 120
STOP_TIMEOUT_S = 60
LOG_TAIL_LINES = 40


class BrokerProcessError(Exception):
    """A broker did not start or stop. The message ends with the end of its log."""


class BrokerProcess:
    """A broker on loopback. `with` starts it, then kills it and removes its temporary folder.

    In between, `stop` or `kill` and then `start` bring it back on the same port and data.
    A `data_dir` that the caller gives is left in place.
    """

    name = None
    ready_pattern = None  # matches the line of output which says that the broker can serve

    def __init__(self, settings=None, *, data_dir=None):
        self.settings = dict(settings or {})
        self.folder = Path(tempfile.mkdtemp(prefix=f"{self.name.lower()}-"))
        self.data_dir = Path(data_dir or self.folder / "data")
        self.log_path = self.folder / "broker.log"
        self.environment = {}  # variables that the process gets besides this one's
        self.port = 0
        self.launched_at = None  # time.perf_counter() when the process was last spawned
        self._process = None
        self._log_copier = None

    @property
    def address(self):
        return HOST, self.port

    @property
    def bootstrap_servers(self):
        return f"{HOST}:{self.port}"

    @property
    def pid(self):
        return self._process.pid

    @property
    def processes(self):
        return [self]

    @property
    def running(self):
        return self._process is not None and self._process.poll() is None

    def start(self):
        """Return once the broker can serve."""
        self.launch()
        self.await_ready()

    def launch(self):
        assert not self.running, f"{self.name} is running already"
        command = self._prepare()
        # A developer's KAFKA_* variables would become settings of one broker and not the other.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("KAFKA_")}
        self.launched_at = time.perf_counter()
        self._process = subprocess.Popen(
            command,
            env=environment | self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        ready_lines = self._ready_lines = queue.SimpleQueue()
        self._log_copier = threading.Thread(target=self._copy_log, args=[ready_lines], daemon=True)
        self._log_copier.start()

    def await_ready(self, timeout_s=START_TIMEOUT_S):
        try:
            ready = self._ready_lines.get(timeout=timeout_s)
        except queue.Empty:
            ready = None
        if not ready:
            self.kill()
            raise BrokerProcessError(f"{self.name} did not start.\n{self.log_tail()}")
        self._on_ready(ready)

    def ask_to_stop(self):
        self._process.terminate()

    def stop(self):
        """Send SIGTERM, wait, and return the exit status."""
        self.ask_to_stop()
        try:
            status = self._process.wait(STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self.kill()
            raise BrokerProcessError(f"{self.name} did not stop.\n{self.log_tail()}") from None
        self._log_copier.join()
        return status

    def kill(self):
        """Send SIGKILL and wait."""
        if self._process:
            self._process.kill()
            self._process.wait()
            self._log_copier.join()

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def wait(self):
        """For one that ends by itself. Returns the exit status."""
        status = self._process.wait(STOP_TIMEOUT_S)
        self._log_copier.join()
        return status

    def log(self):
        """Standard output and standard error of every run so far."""
        return self.log_path.read_text(errors="replace") if self.log_path.exists() else ""

    def log_tail(self):
        lines = self.log().splitlines()[-LOG_TAIL_LINES:]
        return "\n".join([f"The end of {self.name}'s log:", *lines])

    def close(self):
        self.kill()
        shutil.rmtree(self.folder)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, kind, error, traceback):
        if isinstance(error, Exception):
            self.kill()
            error.add_note(self.log_tail())
        self.close()

    def _prepare(self):
        """Make the files that the broker needs and return its command line."""
        raise NotImplementedError

    def _on_ready(self, match):
        """Learn what the ready line tells."""

    def _copy_log(self, ready_lines):
        with self._process.stdout as output, open(self.log_path, "ab", buffering=0) as log:
            for line in output:
                log.write(line)
                if match := self.ready_pattern.search(line):
                    ready_lines.put(match)
        ready_lines.put(None)


def setting_text(value):
    """A setting's value as a properties file spells it."""
    return str(value).lower() if isinstance(value, bool) else str(value)
