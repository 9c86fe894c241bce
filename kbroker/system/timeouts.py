"""Timeouts that are nearly always cancelled, such as a delayed fetch's, without a timer each."""

from collections import OrderedDict
from collections.abc import Callable
from functools import partial

from kbroker.system.clock import Clock, Timer

MAX_IDLE_TIMERS = 16
_EXPIRIES_PER_STEP = 1024
_ROUNDING_MS = 0.001

Callback = Callable[[], None]


class Timeouts:
    """Timeouts of one length end in the order in which they began, so one timer serves them all."""

    def __init__(self, clock: Clock, call_later: Callable[[float, Callback], Timer]) -> None:
        self._clock, self._call_later = clock, call_later
        self._deadlines: dict[int, OrderedDict[Callback, float]] = {}  # By the timeouts' length.
        self._timers: dict[int, Timer] = {}

    def add(self, length_ms: int, callback: Callback) -> None:
        """The callback must be quick, and must not be waiting here already."""
        deadlines = self._deadlines.get(length_ms)
        if deadlines is None:
            deadlines = self._deadlines[length_ms] = OrderedDict()
            self._set_timer(length_ms, length_ms)
        deadlines[callback] = self._clock.monotonic_ms() + length_ms

    def cancel(self, length_ms: int, callback: Callback) -> None:
        deadlines = self._deadlines.get(length_ms)
        if deadlines is None:
            return
        deadlines.pop(callback, None)
        # The timer stays for the next timeout, unless clients have asked for many lengths.
        if not deadlines and len(self._timers) > MAX_IDLE_TIMERS:
            del self._deadlines[length_ms]
            self._timers.pop(length_ms).cancel()

    def _set_timer(self, length_ms: int, delay_ms: float) -> None:
        self._timers[length_ms] = self._call_later(delay_ms, partial(self._expire, length_ms))

    def _expire(self, length_ms: int) -> None:
        deadlines, now_ms = self._deadlines[length_ms], self._clock.monotonic_ms()
        due: list[Callback] = []
        for callback, deadline_ms in deadlines.items():
            if deadline_ms > now_ms + _ROUNDING_MS or len(due) == _EXPIRIES_PER_STEP:
                self._set_timer(length_ms, max(0, deadline_ms - now_ms))
                break
            due.append(callback)
        else:
            del self._deadlines[length_ms], self._timers[length_ms]
        for callback in due:
            if deadlines.pop(callback, None) is not None:  # An earlier one may have cancelled it.
                callback()
