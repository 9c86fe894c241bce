"""Real PostgreSQL on loopback, with logical decoding."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from compat.harness.broker_process import HOST
from compat.harness.ports import free_ports
from compat.harness.programs import give_up

USER = "postgres"  # Debian's package makes an account of this name too.


class Postgres:
    def __init__(self, programs, port):
        self.port = port
        self._psql = [programs / "psql", "-XqAt", "-h", HOST, "-p", str(port), "-U", USER]

    def run(self, statements):
        """Returns what the statements print, a row to a line."""
        return _run(*self._psql, "-v", "ON_ERROR_STOP=1", input=statements)


@contextmanager
def postgres():
    programs = _programs()
    [port] = free_ports(1)
    settings = {
        "listen_addresses": HOST,
        "port": port,
        "unix_socket_directories": "''",
        "wal_level": "logical",
        "fsync": "off",
        "timezone": "UTC",
    }
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        account = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            account["user"] = USER
            shutil.chown(folder, USER)
        data, log = Path(folder, "data"), Path(folder, "log")
        _run(programs / "initdb", "-N", "-A", "trust", "-E", "UTF8", "-U", USER, data, **account)
        flags = " ".join(f"-c {name}={value}" for name, value in settings.items())
        _run(programs / "pg_ctl", "start", "-D", data, "-l", log, "-o", flags, **account)
        try:
            yield Postgres(programs, port)
        finally:
            _run(programs / "pg_ctl", "stop", "-D", data, "-m", "immediate", **account)


def _programs():
    """Debian keeps the server's programs off the PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if not found:
        give_up("PostgreSQL is missing: install it (on Debian, apt install postgresql)")
    return Path(found).resolve().parent


def _run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, f"{command[0]} failed:\n{done.stderr}"
    return done.stdout
