"""Says what to install if an import needs the `oauth` extra."""

from collections.abc import Iterator
from contextlib import contextmanager

from kbroker.errors import ConfigError


@contextmanager
def oauth_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ConfigError(f"OAUTHBEARER needs {error.name}: pip install 'kbroker[oauth]'") from None
