import asyncio
import os
import pickle
import re
import signal
import subprocess
import sys

import psutil
import pytest

from kbroker.schemas import worker_pool, workers
from kbroker.schemas.workers import TooCostlyError, WorkerPoolRunner, WorkersBusyError
from kbroker.system.threads import Threads
from tests.support.waiting import wait_until

PRELUDE = """
import asyncio, os, sys
from kbroker.schemas.workers import WorkerPoolRunner
from kbroker.system.threads import Threads
def run(*call): return asyncio.run(WorkerPoolRunner(Threads())(*call))
"""


@pytest.fixture(autouse=True)
def pool(monkeypatch):
    monkeypatch.setattr(worker_pool, "POOL", pool := worker_pool.WorkerPool())
    monkeypatch.setattr(worker_pool, "MAX_IDLE_S", 5)
    yield pool
    pool.kill_children()


def run(*call):
    return asyncio.run(WorkerPoolRunner(Threads())(*call))


def submit(pool, queue, function, *args):
    return pool.submit(queue, pickle.dumps((60, function, args)))


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def script(code, **options):
    command = [sys.executable, "-X", "dev", "-W", "error", "-P", "-c", PRELUDE + code]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert not re.search("Warning|Traceback", done.stderr), done.stderr
    return done.stdout.split()


def test_one_child_serves_many_loops_and_is_replaced_when_it_dies():
    first = run(os.getpid)
    assert os.getpid() != first == run(os.getpid)
    assert os.getpgid(first) != os.getpgid(0)  # Ctrl-C goes to the terminal's group.
    os.kill(first, signal.SIGKILL)
    assert run(os.getpid) != first


def test_a_call_that_passes_a_bound_is_refused_and_its_retry_takes_no_child(monkeypatch):
    monkeypatch.setattr(workers, "MAX_CPU_S", 0.1)
    slow = re.match, "(a+)+$", "a" * 60 + "!"
    with pytest.raises(TooCostlyError, match="too long"):
        run(*slow)
    child = run(os.getpid)
    with pytest.raises(TooCostlyError, match="too long"):
        run(*slow)
    with pytest.raises(TooCostlyError, match="too deep"):
        run(re.compile, "(" * 2000 + ")" * 2000)
    with pytest.raises(RuntimeError, match="ValueError: invalid literal"):
        run(int, "x")
    assert run(os.getpid) == child


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux bounds a process's memory.")
def test_memory_is_bounded():
    with pytest.raises(TooCostlyError, match="too much memory"):
        run(bytearray, 2**31)


def test_a_full_queue_refuses_calls_and_holds_up_no_other(pool, monkeypatch, tmp_path):
    monkeypatch.setattr(worker_pool, "MAX_QUEUED_CALLS", 2)
    os.mkfifo(gate := tmp_path / "gate")
    stuck = [submit(pool, "full", os.open, gate, os.O_RDONLY) for _ in range(2)]
    wait_until(lambda: all(each.running() for each in stuck))
    cancelled = submit(pool, "full", os.mkdir, tmp_path / "never")
    waiting = submit(pool, "full", abs, -1)
    with pytest.raises(WorkersBusyError):
        submit(pool, "full", abs, -2)
    cancelled.cancel()
    last = submit(pool, "full", abs, -3)
    assert run(abs, -4) == 4
    assert not waiting.done()
    with open(gate, "w"):
        assert (waiting.result(60), last.result(60)) == (1, 3)
        assert all(each.result(60) for each in stuck)
    assert not (tmp_path / "never").exists()


def test_the_reply_to_a_cancelled_call_goes_to_no_other(tmp_path):
    os.mkfifo(gate := tmp_path / "gate")

    async def story():
        runner = WorkerPoolRunner(threads := Threads())
        call = asyncio.create_task(runner(type(gate).read_text, gate))
        with await asyncio.to_thread(open, gate, "w") as writer:
            call.cancel()
            await threads.close()
            writer.write("late")
        return [await runner(abs, -number) for number in range(3)]

    assert asyncio.run(story()) == [0, 1, 2]


def test_an_idle_child_ends(monkeypatch):
    monkeypatch.setattr(worker_pool, "MAX_IDLE_S", 0.01)
    child = run(os.getpid)
    wait_until(lambda: has_ended(child))
    assert run(abs, -1) == 1


def test_a_fork_gets_its_own_children_and_they_end_with_their_parents():
    pids = script("""
print(run(os.getpid), flush=True)
import warnings; warnings.simplefilter("ignore", DeprecationWarning)
if not os.fork():
    print(run(os.getpid), flush=True)
    sys.exit()
os.wait()
print(run(os.getpid), flush=True)
os.kill(os.getpid(), 9)
""")
    assert pids[0] == pids[2] != pids[1]
    wait_until(lambda: all(has_ended(int(pid)) for pid in pids))


def test_nothing_is_imported_from_the_working_directory(tmp_path):
    for name in "kbroker", "pickle", "avro":
        (tmp_path / f"{name}.py").write_text("raise SystemExit(9)")
    code = """
import kbroker.schemas.worker_pool
from kbroker.schemas.operations import stored_forms
from kbroker.schemas.schema import SchemaSource, SchemaType
sys.path[:0] = "", os.getcwd()
print(run(stored_forms, SchemaSource(SchemaType.AVRO, '"int"'), True).canonical)
"""
    assert script(code, cwd=tmp_path) == ['"int"']


def test_a_parent_that_exits_during_a_call_leaves_no_files(tmp_path):
    (tmp_path / "holder.py").write_text("""
import signal, tempfile
def hold(gate):
    with tempfile.TemporaryDirectory(), open(gate, "w"):
        signal.pause()
""")
    os.mkfifo(gate := tmp_path / "gate")
    (temporary := tmp_path / "temporary").mkdir()
    code = f"""
sys.path.append({str(tmp_path)!r})
import holder, pickle
from kbroker.schemas.worker_pool import POOL
POOL.submit("other", pickle.dumps((60, holder.hold, [{str(gate)!r}])))
with open({str(gate)!r}):
    print(len(os.listdir({str(temporary)!r})))
"""
    assert script(code, env=os.environ | {"TMPDIR": str(temporary)}) == ["1"]
    assert not list(temporary.iterdir())
