"""Errors meant for people. Each message is one line with the cause and the cure."""


class KbrokerError(Exception):
    """The base of every error that kbroker raises on purpose to its caller."""


class StartupError(KbrokerError):
    """The broker cannot start."""


class ConfigError(StartupError):
    """A setting is unknown, malformed or out of range."""


class UnsupportedSystemError(StartupError, ModuleNotFoundError):
    """The broker cannot run on this operating system. It is raised by an import."""
