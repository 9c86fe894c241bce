"""Waiting on a condition that nothing signals."""

import time

TIMEOUT_S = 30
_POLL_S = 0.002


def wait_until(condition, timeout_s=TIMEOUT_S, pause_s=_POLL_S):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{condition} did not hold within {timeout_s} s"
        time.sleep(pause_s)
    return value
