"""Spreads a burst of small callbacks over several turns of the loop."""

from collections import deque
from collections.abc import Callable

from kbroker.system.scheduler import Scheduler


class Backlog:
    """Callbacks run in the order given. Whatever owns them bounds their number."""

    def __init__(self, scheduler: Scheduler, most_per_turn: int) -> None:
        self._scheduler = scheduler
        self._most_per_turn = most_per_turn
        self._used = 0
        self._waiting: deque[Callable[[], None]] = deque()

    def run(self, callback: Callable[[], None]) -> None:
        """Runs it now if this turn has room, and otherwise in a later turn."""
        if self._waiting or not self.take_room():
            self._waiting.append(callback)
        else:
            callback()

    def take_room(self) -> bool:
        """Counts one callback against this turn, unless the turn is full."""
        if self._used >= self._most_per_turn:
            return False
        if not self._used:
            self._scheduler.call_soon(self._start_turn)
        self._used += 1
        return True

    def _start_turn(self) -> None:
        self._used = 0
        while self._waiting and self.take_room():
            self._waiting.popleft()()
