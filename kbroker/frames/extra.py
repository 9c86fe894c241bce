"""Says what to install if an import needs the `arrow` extra."""

from collections.abc import Iterator
from contextlib import contextmanager

from kbroker.errors import ConfigError


@contextmanager
def arrow_extra(user: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ConfigError(f"{user} needs {error.name}: pip install 'kbroker[arrow]'") from None
