"""Spreads a burst of small callbacks over several turns of the loop."""

from collections import deque
from collections.abc import Callable

from kbroker.system.scheduler import Scheduler


class Backlog:
    """Runs callbacks in the order given. The caller must bound their number."""

    def __init__(self, scheduler: Scheduler, max_per_turn: int) -> None:
        self._scheduler = scheduler
        self._max_per_turn = max_per_turn
        self._used = 0
        self._waiting: deque[Callable[[], None]] = deque()

    def run(self, callback: Callable[[], None]) -> None:
        """Runs the callback now if this turn is not full, and otherwise in a later turn."""
        if self._waiting or not self.try_acquire():
            self._waiting.append(callback)
        else:
            callback()

    def try_acquire(self) -> bool:
        """Counts one callback against this turn, unless the turn is full."""
        if self._used >= self._max_per_turn:
            return False
        if not self._used:
            self._scheduler.call_soon(self._start_turn)
        self._used += 1
        return True

    def _start_turn(self) -> None:
        self._used = 0
        while self._waiting and self.try_acquire():
            self._waiting.popleft()()
