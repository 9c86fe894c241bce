"""Matches names in a child process, since `re` can take exponential time and holds the GIL."""

import asyncio
import json
import signal
import subprocess
import sys
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

from kbroker.patterns.syntax import translate
from kbroker.protocol.errors import ApiError, Error
from kbroker.system.threads import Threads

MAX_CPU_S = 1.0
MAX_PATTERN_CHARS = 32_767
_MAX_WALL_S = 20
_MAX_MEMORY_BYTES = 512 * 1024 * 1024
_MAX_REMEMBERED_FAILURES = 256
_BAD_PATTERN, _OUT_OF_MEMORY = 3, 4  # Exit statuses.
# The timer's signal ends the child, whatever it is doing and however busy the machine is.
# It writes a byte for each name as it goes, which shows the name that it did not get past.
_CHILD = f"""
import json, os, re, resource, signal, sys
limit_s, pattern, names = json.load(sys.stdin)
if sys.platform == "linux" and resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY:
    resource.setrlimit(resource.RLIMIT_AS, ({_MAX_MEMORY_BYTES}, {_MAX_MEMORY_BYTES}))
signal.signal(signal.SIGPROF, signal.SIG_DFL)
signal.setitimer(signal.ITIMER_PROF, limit_s)
try:
    match = re.compile(pattern, re.ASCII).fullmatch
    for name in names:
        os.write(1, bytes([match(name) is not None]))
except (re.error, OverflowError, RecursionError, ValueError) as error:
    print(ascii(str(error))[1:-1], file=sys.stderr)
    sys.exit({_BAD_PATTERN})
except MemoryError:
    sys.exit({_OUT_OF_MEMORY})
"""


class _Failure(NamedTuple):
    reason: str
    costly_name: str | None = None  # The pattern gets another try once this name is gone.


class RegexMatcher:
    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        # New patterns and patterns in use have one child each, so new ones never delay the rest.
        self._locks = {False: asyncio.Lock(), True: asyncio.Lock()}
        # A client that retries a bad pattern must not keep the others waiting.
        self._failures: dict[str, _Failure] = {}

    async def matching(
        self, pattern: str, names: Sequence[str], *, is_in_use: bool = False
    ) -> list[str]:
        """Returns the names that the pattern matches in full."""
        self._check(pattern, names)
        try:
            request = json.dumps([MAX_CPU_S, translate(pattern), names]).encode()
        except ValueError as error:
            raise _invalid(str(error)) from None
        async with self._locks[is_in_use]:
            self._check(pattern, names)
            try:
                child = await self._threads.run(lambda: _run_child(request))
            except (OSError, subprocess.TimeoutExpired) as error:
                raise _unavailable(type(error).__name__) from error
            return self._read(child, pattern, names)

    def _check(self, pattern: str, names: Sequence[str]) -> None:
        if len(pattern) > MAX_PATTERN_CHARS:
            raise _invalid(f"it has more than {MAX_PATTERN_CHARS} characters")
        failure = self._failures.get(pattern)
        if failure and (failure.costly_name is None or failure.costly_name in names):
            raise _invalid(failure.reason)

    def _read(
        self, child: subprocess.CompletedProcess[bytes], pattern: str, names: Sequence[str]
    ) -> list[str]:
        if child.returncode == 0:
            return list(compress(names, child.stdout))
        reached = next(iter(names[len(child.stdout) :]), None)
        if child.returncode == _BAD_PATTERN:
            failure = _Failure(child.stderr.decode(errors="replace").strip())
        elif child.returncode == -signal.SIGPROF:
            failure = _Failure(f"it takes more than {MAX_CPU_S:g} s to match", reached)
        elif child.returncode == _OUT_OF_MEMORY:
            failure = _Failure("it takes too much memory to match", reached)
        else:
            raise _unavailable(f"its process ended with status {child.returncode}")
        if len(self._failures) >= _MAX_REMEMBERED_FAILURES:
            del self._failures[next(iter(self._failures))]
        self._failures[pattern] = failure
        raise _invalid(failure.reason)


def _run_child(request: bytes) -> subprocess.CompletedProcess[bytes]:
    command = [sys.executable, "-I", "-S", "-W", "ignore", "-c", _CHILD]
    return subprocess.run(command, input=request, capture_output=True, timeout=_MAX_WALL_S)


def _invalid(reason: str) -> ApiError:
    message = f"The regular expression cannot be used: {reason}."
    return ApiError(Error.INVALID_REGULAR_EXPRESSION, message)


def _unavailable(reason: str) -> ApiError:
    message = f"The broker could not run a regular expression: {reason}"
    return ApiError(Error.COORDINATOR_LOAD_IN_PROGRESS, message)
