"""The test kit: embedded brokers and clusters for applications' tests."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kbroker.client.consumer import Message
    from kbroker.testing.cluster import EmbeddedCluster
    from kbroker.testing.embedded import EmbeddedBroker

__all__ = ["EmbeddedBroker", "EmbeddedCluster", "Message"]

_MODULES = {
    "EmbeddedBroker": "kbroker.testing.embedded",
    "EmbeddedCluster": "kbroker.testing.cluster",
    "Message": "kbroker.client.consumer",
}


def __getattr__(name: str) -> object:
    # Lazy, because pytest loads the plugin in this package whether or not a test uses it.
    if name in _MODULES:
        return getattr(import_module(_MODULES[name]), name)
    raise AttributeError(f"module 'kbroker.testing' has no attribute {name!r}")
