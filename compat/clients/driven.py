"""The Go and Node.js clients, each in a process that a test drives.

A program takes its options as one JSON argument, and reports in JSON lines until its input ends.

- `produce` sends the records of each input line, as one transaction if it has a
  `transactional_id`, and reports how many it sent.
- `consume` joins `group`, and reports each record.
- `copy` also writes each record to `target`, in a transaction that commits the record's offset.

An error that the client hands to its application is a report too.
"""

import json
import queue
import subprocess
import tempfile
import threading
from functools import cache
from pathlib import Path

from compat.harness.go_programs import go_program
from compat.harness.node_programs import node_command

PROGRAMS = Path(__file__).with_name("programs")
CLIENTS = "sarama", "kafka-go", "franz-go", "kafkajs"
TIMEOUT_S = 60
LOG_TAIL_LINES = 40


class ClientExitedError(Exception):
    """The program ended while a report was expected. The message is its log."""


@cache
def _command(client):
    if client == "kafkajs":
        return node_command(PROGRAMS / "kafkajs" / "client.js")
    return [go_program(PROGRAMS / "go")]


class DrivenClient:
    """`with` starts it and kills it. An error in between carries the end of its log."""

    def __init__(self, client, role, **options):
        self._command = [*_command(client), json.dumps({"client": client, "role": role, **options})]
        self._lines = queue.SimpleQueue()

    def send(self, *records, abort=False):
        """Returns the client's error, or None if it sent them all."""
        command = {"records": records, "abort": abort}
        print(json.dumps(command), file=self._process.stdin, flush=True)
        report = self.next_report()
        assert "error" in report or report == {"sent": len(records)}
        return report.get("error")

    def take(self, count, *fields):
        """The next records: whole, or as a tuple of the named fields."""
        reports = []
        for _ in range(count):
            reports.append(self.next_report())
            assert "error" not in reports[-1], reports
        return [tuple(each[name] for name in fields) for each in reports] if fields else reports

    def next_report(self):
        line = self._lines.get(timeout=TIMEOUT_S)
        if line is None:
            raise ClientExitedError(self.log())
        return json.loads(line)

    def stop(self):
        """Lets the client close as it normally does. It must have nothing more to report."""
        self._process.stdin.close()
        assert self._process.wait(TIMEOUT_S) == 0
        assert self._lines.get(timeout=TIMEOUT_S) is None

    def log(self):
        return Path(self._log.name).read_text(errors="replace")

    def __enter__(self):
        self._log = tempfile.NamedTemporaryFile()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
        self._process = subprocess.Popen(self._command, text=True, **pipes)
        threading.Thread(target=self._read_lines, daemon=True).start()
        return self

    def __exit__(self, kind, error, traceback):
        self._process.kill()
        self._process.wait()
        self._process.stdin.close()
        if isinstance(error, Exception):
            tail = self.log().splitlines()[-LOG_TAIL_LINES:]
            error.add_note("\n".join(["The end of the client's log:", *tail]))
        self._log.close()

    def _read_lines(self):
        with self._process.stdout as output:
            for line in output:
                self._lines.put(line)
        self._lines.put(None)
