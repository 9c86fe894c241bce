"""A Kafka-compatible broker. The names in `__all__` are public, as are those of
`kbroker.testing` and `kbroker.pipeline`; every other module may change between releases."""

from importlib import import_module
from typing import TYPE_CHECKING

from kbroker.compiled import install_finder
from kbroker.errors import ConfigError, KbrokerError, StartupError

if TYPE_CHECKING:
    from kbroker import pipeline, testing
    from kbroker.broker import Broker
    from kbroker.frames.api import to_arrow

__all__ = [
    "Broker",
    "ConfigError",
    "KbrokerError",
    "StartupError",
    "pipeline",
    "testing",
    "to_arrow",
]

install_finder()


def __getattr__(name: str) -> object:
    # Lazy, because pytest imports this package in every project that has it installed.
    if name == "Broker":
        return import_module("kbroker.broker").Broker
    if name == "to_arrow":
        return import_module("kbroker.frames.api").to_arrow
    if name in ("pipeline", "testing"):
        return import_module(f"kbroker.{name}")
    raise AttributeError(f"module 'kbroker' has no attribute {name!r}")
