"""The child processes that parse schemas and decode records, for all brokers of this process.

A thread of the pool waits for each child, so a call belongs to no event loop.
"""

import atexit
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections import Counter, deque
from concurrent.futures import Future
from contextlib import suppress
from hashlib import sha256
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any, NamedTuple

from kbroker.schemas.schema import TooCostlyError, WorkersBusyError
from kbroker.schemas.worker_main import OUT_OF_MEMORY

MAX_WORKERS_PER_QUEUE = 2
MAX_QUEUED_CALLS = 256
MAX_QUEUED_BYTES = 128 * 1024 * 1024
MAX_IDLE_S = 60.0
_MAX_WALL_S, _MAX_CLEAN_UP_S = 60, 1
_MAX_REMEMBERED_FAILURES = 256
_EXCEEDED_BOUND_BY_STATUS = {
    -signal.SIGPROF: "takes too long",
    OUT_OF_MEMORY: "takes too much memory",
    -signal.SIGABRT: "takes too much memory",  # How C++ ends when it cannot allocate.
    -signal.SIGSEGV: "goes too deep",
}
# The package is loaded by its path, since the search path may hold another release of it.
_BOOTSTRAP = """
import importlib.util, sys
spec = importlib.util.spec_from_file_location("kbroker", sys.argv[1])
sys.path[:] = sys.argv[2:]
sys.modules["kbroker"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["kbroker"])
importlib.import_module("kbroker.schemas.worker_main").serve()
"""


class _Call(NamedTuple):
    queue: str
    request: bytes
    result: Future[Any]


class _ChildEndedError(Exception):
    def __init__(self, status: int) -> None:
        self.status = status


class _Child:
    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-W", "ignore", "-c", _BOOTSTRAP, *_import_paths()],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,  # Out of reach of the terminal's Ctrl-C.
            )

    def call(self, request: bytes) -> bytes:
        try:
            self._connection.send_bytes(request)
            if self._connection.poll(_MAX_WALL_S):
                return self._connection.recv_bytes()
            self.kill()
        except (EOFError, OSError):
            pass
        raise _ChildEndedError(self._process.wait())

    def kill(self) -> None:
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_MAX_CLEAN_UP_S)
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        self._connection.close()

    def disown(self) -> None:
        """After a fork. The child must see the end of its input when its own parent dies."""
        self._connection.close()
        self._process.returncode = 0


def _import_paths() -> list[str]:
    """The package's file, then the parent's search path without the working directory."""
    here = os.path.realpath(os.curdir) if os.path.exists(os.curdir) else None
    paths = [os.path.realpath(path) for path in sys.path if os.path.isabs(path)]
    package = Path(__file__).parents[1]
    return [str(package / "__init__.py"), *(p for p in paths if p != here), str(package.parent)]


class WorkerPool:
    """Each queue has its own share of the workers, so slow calls in one never delay another."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._queues: dict[str, deque[_Call]] = {}
        self.running = Counter[str]()
        self._children: dict[threading.Thread, _Child | None] = {}
        # A client that retries a costly call must not keep the others waiting.
        self._failures: dict[bytes, str] = {}

    def submit(self, queue: str, request: bytes) -> Future[Any]:
        call = _Call(queue, request, Future())
        with self._changed:
            waiting = deque(c for c in self._queues.get(queue, ()) if not c.result.cancelled())
            queued_bytes = sum(len(each.request) for each in waiting)
            if len(waiting) >= MAX_QUEUED_CALLS or queued_bytes >= MAX_QUEUED_BYTES:
                raise WorkersBusyError("Too many schemas or records are waiting to be checked.")
            waiting.append(call)
            self._queues[queue] = waiting
            wanted = sum(
                min(MAX_WORKERS_PER_QUEUE, self.running[name] + len(calls))
                for name, calls in self._queues.items()
            )
            if len(self._children) < wanted:
                thread = threading.Thread(target=self._work, name="kbroker-schema", daemon=True)
                thread.start()
                self._children[thread] = None
            self._changed.notify()
        return call.result

    def kill_children(self) -> None:
        """Later calls start new ones."""
        for child in filter(None, list(self._children.values())):
            child.kill()

    def forget_children(self) -> None:
        for child in filter(None, self._children.values()):
            child.disown()
        self._reset()

    def _work(self) -> None:
        while call := self._next_call():
            try:
                result, error = self._perform(call.request)
            except Exception as failure:  # noqa: BLE001
                result, error = None, failure
            # Before the caller resumes, so that its next call finds this worker free.
            with self._changed:
                self.running[call.queue] -= 1
            if error:
                call.result.set_exception(error)
            else:
                call.result.set_result(result)
            del call, result, error

    def _next_call(self) -> _Call | None:
        with self._changed:
            call = self._changed.wait_for(self._take_call, MAX_IDLE_S)
            child = None if call else self._children.pop(threading.current_thread())
        if child:
            child.kill()
            child.close()
        return call

    def _take_call(self) -> _Call | None:
        for name, calls in sorted(self._queues.items(), key=lambda item: self.running[item[0]]):
            while calls and self.running[name] < MAX_WORKERS_PER_QUEUE:
                call = calls.popleft()
                if call.result.set_running_or_notify_cancel():
                    self.running[name] += 1
                    return call
        return None

    def _perform(self, request: bytes) -> tuple[Any, Exception | None]:
        digest = sha256(request).digest()
        if not (excess := self._failures.get(digest)):
            try:
                result, error = pickle.loads(self._ask_child(request))
            except _ChildEndedError as ended:
                excess = self._remember_excess(digest, ended.status)
            except OSError as failure:
                raise WorkersBusyError(f"A schema worker did not start: {failure}") from None
            else:
                if not isinstance(error, RecursionError):
                    return result, error
                excess = "goes too deep"
        raise TooCostlyError(f"Working with this schema {excess}.")

    def _remember_excess(self, digest: bytes, status: int) -> str:
        if status not in _EXCEEDED_BOUND_BY_STATUS:
            raise WorkersBusyError(f"A schema worker ended with status {status}.") from None
        with self._changed:
            if len(self._failures) >= _MAX_REMEMBERED_FAILURES:
                del self._failures[next(iter(self._failures))]
            excess = self._failures[digest] = _EXCEEDED_BOUND_BY_STATUS[status]
        return excess

    def _ask_child(self, request: bytes) -> bytes:
        thread = threading.current_thread()
        while True:
            used = self._children[thread]
            child = self._children[thread] = used or _Child()
            try:
                return child.call(request)
            except _ChildEndedError as ended:
                self._children[thread] = None
                child.close()
                # A used child may have been killed while idle, or be full of cached schemas.
                if not used or ended.status == -signal.SIGPROF:
                    raise


POOL = WorkerPool()
atexit.register(POOL.kill_children)
os.register_at_fork(after_in_child=POOL.forget_children)
