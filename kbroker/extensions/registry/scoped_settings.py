"""Configs and modes. A scope is a subject, a context, or None for the default context."""

from enum import StrEnum
from typing import TypeVar

from kbroker.extensions.registry import records, subjects
from kbroker.extensions.registry.fields import Json, checked
from kbroker.schemas.compatibility import CompatibilityLevel

T = TypeVar("T")

LEVEL = "compatibilityLevel"
_DEFAULT_CONFIG = {LEVEL: "BACKWARD"}
_GLOBAL_SCOPE = subjects.join(subjects.GLOBAL_CONTEXT)
# A subject with a config of its own takes only these from the registry's.
_INHERITED = (
    "normalize",
    "validateFields",
    "validateNewSchemas",
    "validateRules",
    "compatibilityPolicy",
    "compatibilityGroup",
)


class Mode(StrEnum):
    READWRITE = "READWRITE"
    READONLY = "READONLY"
    READONLY_OVERRIDE = "READONLY_OVERRIDE"
    IMPORT = "IMPORT"
    FORWARD = "FORWARD"  # Only found in an imported log.


class ScopedSettings:
    def __init__(self) -> None:
        self.configs: dict[str | None, Json] = {}
        self.modes: dict[str | None, Mode] = {}

    def set_config(self, scope: str | None, value: Json | None) -> None:
        if value is None:
            self.configs.pop(scope, None)
            return
        config = records.read_config(value)
        if LEVEL in config:
            config[LEVEL] = CompatibilityLevel(config[LEVEL].upper()).value
        self.configs[scope] = config

    def set_mode(self, scope: str | None, value: Json | None) -> None:
        if value is None:
            self.modes.pop(scope, None)
        else:
            self.modes[scope] = Mode(checked(value.get("mode"), str, "mode"))

    def own_config(self, scope: str | None) -> Json | None:
        if scope in self.configs or scope in (None, _GLOBAL_SCOPE):
            return _DEFAULT_CONFIG | self.configs.get(scope, {})
        return None

    def config_in_scope(self, scope: str | None) -> Json:
        if scope not in self.configs:
            return _DEFAULT_CONFIG | (_fallback(self.configs, scope) or {})
        general = self.configs.get(None, {})
        inherited = {name: general[name] for name in _INHERITED if name in general}
        return _DEFAULT_CONFIG | inherited | self.configs[scope]

    def own_mode(self, scope: str | None) -> Mode | None:
        return self.modes.get(scope, Mode.READWRITE if scope in (None, _GLOBAL_SCOPE) else None)

    def mode_in_scope(self, scope: str | None) -> Mode:
        general = _fallback(self.modes, scope) or Mode.READWRITE
        if Mode.READONLY_OVERRIDE in (general, self.modes.get(None)):
            return Mode.READONLY_OVERRIDE
        return self.modes.get(scope, general)

    def aliased(self, subject: str) -> str:
        """The subject that this one is an alias of, or else itself. An alias is followed once."""
        if (config := self.configs.get(subject)) and (alias := config.get("alias")):
            return subjects.qualified(alias, subjects.context_of(subject))
        return subject


def _fallback(settings: dict[str | None, T], scope: str | None) -> T | None:
    context = subjects.join(subjects.context_of(scope or "")) or None
    return settings.get(context, settings.get(_GLOBAL_SCOPE))
