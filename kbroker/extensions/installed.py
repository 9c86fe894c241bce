"""The extensions that every broker runs. Importing this module declares their settings.

To remove an extension, delete its folder and its line here.
"""

from importlib import import_module

from kbroker.hooks import Extension

# Hooks run in this order, and the docs list settings in it.
_PACKAGES = [
    "search",
    "delays",
    "acked_retention",
    "channels",
    "registry",
    "http",
]


def _load(package: str) -> type[Extension]:
    extension: type[Extension] = import_module(f"kbroker.extensions.{package}.extension").EXTENSION
    extension.declare()
    return extension


EXTENSIONS = [_load(package) for package in _PACKAGES]
