"""JSON whose decimals stay as they were written. A float would round the long ones."""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any

_STRING_OR_NAN = re.compile(r'"(?:[^"\\]++|\\.)*+"|NaN')


@dataclass(slots=True)
class NumberText:
    text: str


class ExactEncoder(json.JSONEncoder):
    """`json` cannot write given text as a number. So it writes NaN, which no JSON holds, and the
    text then takes that place."""

    def default(self, o: object) -> object:
        if not isinstance(o, NumberText):
            return super().default(o)
        self._numbers.append(o.text)
        return math.nan

    def encode(self, o: object) -> str:
        self._numbers: list[str] = []
        text = super().encode(o)
        if not self._numbers:
            return text
        numbers = iter(self._numbers)
        return _STRING_OR_NAN.sub(lambda m: next(numbers) if m[0] == "NaN" else m[0], text)


def float_if_exact(text: str) -> float | NumberText:
    """A float where that keeps the value, so that `1.50` and `1.5` are the same key."""
    number = float(text)
    with suppress(InvalidOperation):  # The exponent is too large even for a decimal.
        if (written := repr(number)) == text or Decimal(written) == Decimal(text):
            return number
    return NumberText(text)


def loads(text: str | bytes, parse_float: Callable[[str], object] = NumberText) -> Any:
    return json.loads(text, parse_float=parse_float, parse_constant=NumberText)


def dumps(content: object, **options: Any) -> str:
    return ExactEncoder(**options).encode(content)
