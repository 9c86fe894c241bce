"""A declared setting, and the base of the classes that declare them."""

from collections.abc import Callable, Iterable, Mapping
from itertools import dropwhile
from typing import Any, ClassVar, Generic, Self, TypeVar

from kbroker.config.value_types import ValueType, trim
from kbroker.errors import ConfigError

T = TypeVar("T")

_MAX_QUOTED_CHARS = 200


class Setting(Generic[T]):
    """The core declares a setting as an attribute of a `Settings` class, and reads it as
    `config.name`. An extension passes one to `Settings.declare`, and reads `config[SETTING]`."""

    def __init__(
        self,
        name: str,
        kind: ValueType[T],
        default: T,
        help: str,
        *,
        broker_names: Mapping[str, int] | None = None,
    ) -> None:
        """An empty `help` marks a setting that is accepted but has no effect.

        `broker_names` give a topic setting its broker-wide default. They are listed strongest
        first, each with the factor that converts its unit.
        """
        self.name = self.attribute = name
        self.kind = kind
        self.default = default
        self.help = help
        self.broker_names = broker_names or {}

    def __set_name__(self, owner: type, attribute: str) -> None:
        self.attribute = attribute

    def __get__(self, instance: object, owner: type) -> T:
        # Never reached for an instance: its own attributes come first, at a plain lookup's cost.
        return self.default

    def parse(self, text: str, known_as: str | None = None) -> T:
        try:
            return self.kind.parse(trim(text))
        except ValueError:
            raise ConfigError(
                f"{known_as or self.name} must be {self.kind.expects}, not {quote(text)}"
            ) from None


class Settings:
    declared: ClassVar[dict[str, Setting[Any]]]
    _on_load: ClassVar[list[Callable[[Any], object]]]

    def __init_subclass__(cls) -> None:
        members = (member for each in cls.__mro__ for member in vars(each).values())
        cls.declared = {s.name: s for s in members if isinstance(s, Setting)}
        cls._on_load = []

    @classmethod
    def declare(
        cls,
        *settings: Setting[Any],
        before: str = "",
        on_load: Callable[[Self], object] | None = None,
    ) -> None:
        """Adds an extension's settings, which the docs list ahead of `before`, or else last.
        `on_load` gets each instance once its values are parsed, and may raise `ConfigError`."""
        following = list(dropwhile(lambda name: name != before, cls.declared))
        cls.declared.update((each.name, each) for each in settings)
        for name in following:
            cls.declared[name] = cls.declared.pop(name)
        if on_load:
            cls._on_load.append(on_load)

    def __init__(self, values: Mapping[str, str]) -> None:
        for name, setting in self.declared.items():
            value = setting.parse(values[name]) if name in values else setting.default
            setattr(self, setting.attribute, value)
        for on_load in self._on_load:
            on_load(self)

    def __getitem__(self, setting: Setting[T]) -> T:
        value: T = getattr(self, setting.attribute)
        return value

    def text_of(self, name: str) -> str:
        return as_text(getattr(self, self.declared[name].attribute))


def as_text(value: object) -> str:
    """A value as Kafka would print it."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return ",".join(map(as_text, value))
    if isinstance(value, float) and 0 < value < 0.001:
        digits, exponent = f"{value:.14e}".split("e")
        return f"{float(digits)}E{int(exponent)}"
    return str(value)


def quote(text: str) -> str:
    """Quotes untrusted text, so that it is safe in one line of a log or a terminal."""
    return repr(text[:_MAX_QUOTED_CHARS])


def suggestion(name: str, known: Iterable[str]) -> str:
    """A clause that names the setting of which `name` is probably a misspelling, or nothing."""
    close = closest(name, known)
    return f" (did you mean {close}?)" if close else ""


def closest(name: str, known: Iterable[str], least_likeness: float = 0.8) -> str:
    from difflib import get_close_matches

    close = get_close_matches(name[:_MAX_QUOTED_CHARS].lower(), list(known), 1, least_likeness)
    return close[0] if close else ""
