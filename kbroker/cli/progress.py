"""A line on standard error that shows how far long work has come."""

import sys
from collections.abc import Callable
from time import monotonic

from kbroker.cli.output import silence

_TERMINAL_INTERVAL_S, _LOG_INTERVAL_S = 0.2, 5


class ProgressLine:
    """Shows nothing for short work. Without a terminal, it prints a new line now and then."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._interval_s = _TERMINAL_INTERVAL_S if self._is_terminal else _LOG_INTERVAL_S
        self._shown_at = monotonic()
        self._is_on_screen = False

    def __enter__(self) -> "ProgressLine":
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_on_screen:
            _write("\r\x1b[K")

    def show(self, text: str) -> None:
        if monotonic() - self._shown_at >= self._interval_s:
            self._shown_at, self._is_on_screen = monotonic(), self._is_terminal
            line = f"\r{text}\x1b[K" if self._is_terminal else f"{text}\n"
            _write(line)

    def step(self, name: str) -> Callable[[int, int], None]:
        return lambda done, total: self.show(f"{name}: {done / max(total, 1):.0%}")


def _write(text: str) -> None:
    try:
        print(text, end="", file=sys.stderr, flush=True)
    except OSError:  # The work goes on, though no one watches it.
        silence(sys.stderr)
