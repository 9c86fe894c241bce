"""An event loop in virtual time, on which many processes run as one seed decides."""

import asyncio
import gc
import random
from collections import deque
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import partial
from heapq import heappop, heappush
from itertools import count
from unittest.mock import patch

from kbroker.system import seams
from kbroker.system.clock import Clock

EPOCH_MS = 1_800_000_000_000
# Each turn takes time, so that code which spins on `sleep(0)` cannot stop the clock.
_TURN_S = 0.00001
# The seed chooses the share of steps that use up their slice, and so where long work pauses.
_LONG_STEP_SHARES = 0, 0.02, 0.1, 0.5
_STEP_S, _LONG_STEP_S = 0.000005, 0.003

_CALLBACK, _ARGUMENTS = 2, 3  # Places in a `_Handle`.

_PROCESS = ContextVar("process")


class DeadlockError(AssertionError):
    pass


class _RunIsOver(BaseException):
    pass


def current_process():
    return _PROCESS.get()


class Process:
    """One run of a program. It owns the callbacks, tasks and sockets that its code makes."""

    def __init__(self, loop, host):
        self.host = host
        self.is_paused = self.is_crashed = False
        self.held = []  # The callbacks that came due while it could not run.
        self._loop = loop

    @contextmanager
    def entered(self):
        token = _PROCESS.set(self)
        try:
            yield
        finally:
            with suppress(ValueError):  # A discarded task ends outside its own context.
                _PROCESS.reset(token)

    def run(self, function, *arguments):
        token = _PROCESS.set(self)
        try:
            return function(*arguments)
        finally:
            _PROCESS.reset(token)

    def spawn(self, coroutine):
        return self.run(self._loop.create_task, coroutine)

    def pause(self):
        self.is_paused = True

    def resume(self):
        if not self.is_crashed:
            self.is_paused = False
            self._loop.ready.extend(self.held)
            self.held.clear()

    def crash(self, is_power_cut=False):
        if not self.is_crashed:
            self.is_paused = self.is_crashed = True
            # A task that lost its last reference would run its `finally` blocks.
            self._tasks = asyncio.all_tasks(self._loop)
            for observer in self._loop.on_crash:
                observer(self, is_power_cut)


class _Handle(list):
    """Its due time, number, callback, arguments and context. A list is made and ordered in C."""

    __slots__ = ()

    def cancel(self):
        self[_CALLBACK] = self[_ARGUMENTS] = None

    def cancelled(self):
        return self[_CALLBACK] is None

    def when(self):
        return self[0]


class SimulatedLoop(asyncio.AbstractEventLoop):
    """Whatever it does not implement, such as executors, raises NotImplementedError."""

    def __init__(self, seed):
        self.seed = seed
        self.errors = []
        self.ready = deque()
        self.on_start, self.on_crash = [], []
        self.network = None
        # asyncio calls these for each future, so neither takes a Python frame.
        self.create_future, self.get_debug = partial(asyncio.Future, loop=self), bool
        self._rngs = {}
        self._timers, self._numbers = [], count()
        self._now_s = self._worked_s = 0.0
        self._is_running = self._is_closed = False
        self._processes = []
        self._pacing = self.rng("pacing")
        self._long_step_share = self._pacing.choice(_LONG_STEP_SHARES)
        # What stands in for each name of `kbroker.system.seams` during the run.
        self.seams = {
            "perf_counter": self._perf_counter,
            "monotonic": self.time,
            "random_bytes": self.rng("random bytes").randbytes,
        }

    def rng(self, name):
        if name not in self._rngs:
            self._rngs[name] = random.Random(f"{self.seed} {name}")
        return self._rngs[name]

    def new_process(self, host):
        self._processes.append(process := Process(self, host))
        for observer in self.on_start:
            observer(process)
        return process

    def run(self, main):
        """Runs the coroutine to its end, and then discards all other work."""
        with ExitStack() as on_end:
            on_end.enter_context(patch.multiple(seams, **self.seams))
            if gc.isenabled():  # A collection frees objects at a time that no seed decides.
                on_end.callback(gc.enable)
            gc.disable()
            asyncio._set_running_loop(self)  # noqa: SLF001
            on_end.callback(asyncio._set_running_loop, None)  # noqa: SLF001
            process = self.new_process("main")
            on_end.callback(process.run, self._discard_work)
            self._is_running = True
            task = process.spawn(main)
            self._take_turns(task.done)
            return task.result()

    def _take_turns(self, is_done):
        ready, timers = self.ready, self._timers
        while not is_done():
            now_s = self._now_s + _TURN_S
            if not ready:
                while timers and timers[0][_CALLBACK] is None:
                    heappop(timers)
                if not timers:
                    raise DeadlockError("every task waits, and no timer is set")
                if timers[0][0] > now_s:
                    now_s = timers[0][0]
            self._now_s = now_s
            while timers and timers[0][0] <= now_s:
                ready.append(heappop(timers))
            left = len(ready)
            while left:
                left -= 1
                _, _, callback, arguments, context = handle = ready.popleft()
                if callback is None:
                    continue
                process = context.get(_PROCESS)
                if process and process.is_paused:
                    process.held.append(handle)
                elif arguments:
                    context.run(callback, *arguments)
                else:
                    context.run(callback)

    def _discard_work(self):
        """Ends each coroutine while this is still the running loop, which its cleanup may need."""
        self._is_closed = True
        if self.network:
            self.network.close()
        ended = set()
        while tasks := asyncio.all_tasks(self) - ended:
            ended |= tasks
            for coroutine in (task.get_coro() for task in tasks):
                while coroutine.cr_frame:  # `close` would leave a cleanup that awaits half done.
                    with suppress(BaseException):
                        coroutine.throw(_RunIsOver())
        self.ready.clear()
        self._timers.clear()
        self._is_running = False

    def _perf_counter(self):
        is_long = self._pacing.random() < self._long_step_share
        self._worked_s += _LONG_STEP_S if is_long else _STEP_S
        return self._now_s + self._worked_s

    def time(self):
        return self._now_s

    def call_soon(self, callback, *arguments, context=None):
        context = copy_context() if context is None else context
        self.ready.append(handle := _Handle((0, 0, callback, arguments, context)))
        return handle

    def call_later(self, delay, callback, *arguments, context=None):
        context = copy_context() if context is None else context
        handle = _Handle((self._now_s + delay, next(self._numbers), callback, arguments, context))
        heappush(self._timers, handle)
        return handle

    def call_at(self, when, callback, *arguments, context=None):
        context = copy_context() if context is None else context
        handle = _Handle((when, next(self._numbers), callback, arguments, context))
        heappush(self._timers, handle)
        return handle

    def create_task(self, coro, **options):
        return asyncio.Task(coro, loop=self, **options)

    def is_running(self):
        return self._is_running

    def is_closed(self):
        return self._is_closed

    def call_exception_handler(self, context):
        process = _PROCESS.get(None)
        if not (self._is_closed or (process and process.is_crashed)):
            self.errors.append(f"{context['message']}: {context.get('exception')!r}")

    def add_reader(self, descriptor, callback, *arguments):
        self.network.sockets[descriptor].reader.set(callback, arguments)

    def remove_reader(self, descriptor):
        if socket := self.network.sockets.get(descriptor):
            socket.reader.clear()

    def add_writer(self, descriptor, callback, *arguments):
        self.network.sockets[descriptor].writer.set(callback, arguments)

    def remove_writer(self, descriptor):
        if socket := self.network.sockets.get(descriptor):
            socket.writer.clear()

    async def create_connection(self, protocol_factory, host=None, port=None, sock=None, ssl=None):
        if ssl:
            raise NotImplementedError("TLS is not simulated")
        socket = sock or await self.network.connect(host, port)
        protocol = protocol_factory()
        return self.network.new_transport(socket, protocol), protocol


class SimulatedClock(Clock):
    """One host's clock. A change of `offset_ms` makes its wall clock jump."""

    def __init__(self, loop):
        self.offset_ms = 0
        self._loop = loop

    def now_ms(self):
        return EPOCH_MS + int(self._loop.time() * 1000) + self.offset_ms

    def monotonic_ms(self):
        return self._loop.time() * 1000
