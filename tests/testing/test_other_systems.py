"""macOS, Windows and old versions of pytest, each as far as Linux can stand in for it."""

import socket
import subprocess
import sys

import pytest

from kbroker.testing import EmbeddedBroker

AS_ON_WINDOWS = "import sys; sys.modules['fcntl'] = sys.modules['resource'] = None\n"
AS_PYTEST_6 = "import pytest; del pytest.Config, pytest.FixtureRequest\n"
RUN_PYTEST = "import pytest; pytest.main(['-q', '-p', 'no:asyncio', '-p', 'no:xdist'])"
SUITE = "def test_plain(): pass\ndef test_a(kafka_broker): pass\ndef test_b(kafka_cluster): pass"


def run(folder, script, *arguments):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)


def test_on_macos_a_stopped_brokers_port_is_not_left_bound(monkeypatch):
    """There, a port that is bound but not listening drops connections instead of refusing them."""
    with EmbeddedBroker() as broker, socket.socket() as probe:
        host, port = broker.bootstrap_servers.split(":")
        monkeypatch.setattr(sys, "platform", "darwin")
        with broker.stopped(), probe:
            probe.bind((host, int(port)))
            assert probe.getsockname()[1] == int(port)


@pytest.mark.parametrize("arguments", [["serve"], ["log", "verify", "."]])
def test_on_windows_the_program_says_to_use_wsl(tmp_path, arguments):
    ended = run(tmp_path, AS_ON_WINDOWS + "import kbroker.__main__", *arguments)
    (line,) = ended.stderr.splitlines()
    assert (ended.returncode, line.endswith("on Windows, use WSL")) == (1, True)


def test_on_windows_the_class_says_to_use_wsl(tmp_path):
    ended = run(tmp_path, AS_ON_WINDOWS + "from kbroker import Broker")
    assert ended.stderr.endswith("on Windows, use WSL\n")


def test_on_windows_the_fixtures_say_to_use_wsl_and_other_tests_run(tmp_path):
    (tmp_path / "test_theirs.py").write_text(SUITE)
    output = run(tmp_path, AS_ON_WINDOWS + RUN_PYTEST).stdout
    assert "1 passed, 2 errors" in output
    assert sum(line.startswith("E ") and "use WSL" in line for line in output.splitlines()) == 2


def test_the_plugin_loads_without_the_names_that_pytest_6_lacks(tmp_path):
    ended = run(tmp_path, AS_PYTEST_6 + "import kbroker.testing.plugin")
    assert ended.returncode == 0, ended.stderr
