"""Tells the failures that waiting can cure. They reach the driver as text, from the JVM or from an
executor's Python. All arise while a batch is read, before either table has any of its records."""

import re

from kbroker.pipeline.failures import root_cause

_OUTAGE = re.compile(
    r"org\.apache\.kafka\.common\.errors\.TimeoutException"
    r"|TimeoutException: Cannot fetch record for offset"
    r"|RegistryClientError: (cannot reach |.*(with status |\(error )(408|429|5\d\d))"
)


def outage_in(error: Exception) -> str | None:
    """The cause in one line, if it is that the broker or the registry is away."""
    is_outage = _OUTAGE.search(f"{type(error).__name__}: {error}\n{error.__cause__}")
    return root_cause(error) if is_outage else None
