"""Runs a `BrokerHost` on a thread or in a child process. This module is the child's program."""

import asyncio
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from kbroker.errors import KbrokerError
from kbroker.system.descriptors import raise_descriptor_limit
from kbroker.testing.host import BrokerHost
from kbroker.testing.loop_thread import LoopThread

# The child does not wait for the end of its input, which a fork of the parent may hold open.
_LAST_REQUEST = ("stop",)


class ThreadRunner:
    def __init__(self, host: BrokerHost) -> None:
        self._host = host
        self._loop = LoopThread()
        self._call_lock = asyncio.Lock()  # A test's threads may call at once.

    def call(self, method: str, *arguments: object) -> Any:
        async def locked() -> Any:
            async with self._call_lock:
                return await getattr(self._host, method)(*arguments)

        return self._loop.run(locked())

    def close(self) -> None:
        try:
            self.call("stop")
        finally:
            self._loop.close()


class ChildProcessRunner:
    """The child ends when its input closes, so it never outlives this process."""

    def __init__(self, make_host: Callable[[], BrokerHost]) -> None:
        # The child must import the same kbroker as this process did.
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
        )
        self._call_lock = threading.Lock()
        self._send(make_host)

    def call(self, method: str, *arguments: object) -> Any:
        assert self._process.stdout
        with self._call_lock:
            try:
                self._send((method, *arguments))
                result, error = pickle.load(self._process.stdout)
            except BaseException as interruption:
                self._process.kill()  # Its answer would be taken for the next call's.
                if isinstance(interruption, OSError | EOFError):
                    raise KbrokerError("the broker's process has ended") from None
                raise
        if error:
            raise error
        return result

    def close(self) -> None:
        with suppress(BrokenPipeError), self._process:
            if self._process.poll() is None:
                self.call(*_LAST_REQUEST)

    def _send(self, content: object) -> None:
        assert self._process.stdin
        self._process.stdin.write(pickle.dumps(content))
        self._process.stdin.flush()


def _serve_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    logging.basicConfig(format="kbroker %(levelname)s %(message)s")
    raise_descriptor_limit()
    runner = ThreadRunner(pickle.load(sys.stdin.buffer)())
    request: tuple[Any, ...] = ()
    with suppress(EOFError, BrokenPipeError):
        while request != _LAST_REQUEST:
            request = pickle.load(sys.stdin.buffer)
            try:
                answer: tuple[object, object] = runner.call(*request), None
            except Exception as error:  # noqa: BLE001 - the parent raises it.
                answer = None, error
            sys.stdout.buffer.write(pickle.dumps(answer))
            sys.stdout.buffer.flush()
    runner.close()


if __name__ == "__main__":
    _serve_parent()
