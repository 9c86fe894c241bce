"""The types that a setting's text can have, parsed as Kafka parses them."""

import re
from collections.abc import Callable
from enum import IntEnum
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")

INT_MAX = 2**31 - 1
LONG_MAX = 2**63 - 1
_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]{1,30}")
_DECIMAL = re.compile(r"([+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)[fFdD]?")
_REPLICA = re.compile(r"([0-9]+:[0-9]+)?")
_JAVA_SPACES = "".join(map(chr, range(ord(" ") + 1)))


class ConfigType(IntEnum):
    """Kafka's codes for the types."""

    UNKNOWN = 0
    BOOLEAN = 1
    STRING = 2
    INT = 3
    SHORT = 4
    LONG = 5
    DOUBLE = 6
    LIST = 7
    CLASS = 8
    PASSWORD = 9


class ValueType(NamedTuple, Generic[T]):
    type: ConfigType
    expects: str  # Completes "must be ...".
    parse: Callable[[str], T]  # Raises ValueError.


def _whole(config_type: ConfigType, bits: int, lowest: int | None, highest: int) -> ValueType[int]:
    floor = -(2 ** (bits - 1)) if lowest is None else lowest

    def parse(text: str) -> int:
        if not _WHOLE_NUMBER.fullmatch(text) or not floor <= int(text) <= highest:
            raise ValueError
        return int(text)

    expects = "a whole number" if lowest is None else f"a whole number from {lowest}"
    if highest < LONG_MAX:
        expects += f" up to {highest}"
    return ValueType(config_type, expects, parse)


def short(lowest: int) -> ValueType[int]:
    return _whole(ConfigType.SHORT, 16, lowest, 2**15 - 1)


def integer(lowest: int | None = None, highest: int = INT_MAX) -> ValueType[int]:
    return _whole(ConfigType.INT, 32, lowest, highest)


def long(lowest: int | None = None, highest: int = LONG_MAX) -> ValueType[int]:
    return _whole(ConfigType.LONG, 64, lowest, highest)


def one_of(*choices: str, any_case: bool = False) -> ValueType[str]:
    def parse(text: str) -> str:
        text = text.lower() if any_case else text
        if text not in choices:
            raise ValueError
        return text

    return ValueType(ConfigType.STRING, f"one of {', '.join(choices)}", parse)


def some_of(*choices: str) -> ValueType[tuple[str, ...]]:
    def parse(text: str) -> tuple[str, ...]:
        if not set(split_list(text)) <= set(choices):
            raise ValueError
        return tuple(dict.fromkeys(split_list(text)))

    return ValueType(ConfigType.LIST, f"a comma-separated list out of {', '.join(choices)}", parse)


def trim(text: str) -> str:
    return text.strip(_JAVA_SPACES)


def split_list(text: str) -> tuple[str, ...]:
    return tuple(map(trim, text.split(","))) if trim(text) else ()


def _parse_boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError
    return text.lower() == "true"


def _parse_ratio(text: str) -> float:
    match = _DECIMAL.fullmatch(text)
    if not match or not 0 <= float(match[1]) <= 1:
        raise ValueError
    return float(match[1])


def _parse_gzip_level(text: str) -> int:
    if not (level := integer(-1, 9).parse(text)):
        raise ValueError
    return level


def _parse_replicas(text: str) -> tuple[str, ...]:
    items = split_list(text)
    if items != ("*",) and not all(map(_REPLICA.fullmatch, items)):
        raise ValueError
    return items


BOOLEAN = ValueType(ConfigType.BOOLEAN, "true or false", _parse_boolean)
RATIO = ValueType(ConfigType.DOUBLE, "a number from 0 to 1", _parse_ratio)
GZIP_LEVEL = ValueType(ConfigType.INT, "-1, or a whole number from 1 up to 9", _parse_gzip_level)
REPLICAS = ValueType(ConfigType.LIST, "*, or a list of partition:broker pairs", _parse_replicas)
TEXT: ValueType[str] = ValueType(ConfigType.STRING, "text", str)
CLASS_NAME: ValueType[str] = ValueType(ConfigType.CLASS, "a class's name", str)
LIST = ValueType(ConfigType.LIST, "a comma-separated list", split_list)
SECRET: ValueType[str] = ValueType(ConfigType.PASSWORD, "text", str)
