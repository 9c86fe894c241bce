"""What a cell looks like. That tells a header or a footer from a record, and changes no value."""

import re
from collections.abc import Iterable
from typing import Literal

_MISSING = re.compile(
    r"\W*|n/?a|n\.a\.|\\n|nan|null|nil|none|unknown|tb[acd]|-?inf(inity)?|#.*[!?]|#n/a"
)
_NUMBER = re.compile(r"[-+(\u2212]?[$€£¥]?-?\.?\d[\d.,'\s]*(e[+-]\d+)?\s?[%$€£)-]?")
_DATE = re.compile(r"(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d{4}-\d\d|\d\d?:\d\d)([t :].*)?")
_ADDRESS = re.compile(r"[^@\s]+@[^@\s]+\.\w+|https?://\S+")
_MAX_CHARS = 100

Kind = Literal["missing", "words", "number", "date", "address", "boolean"]


def kind_of(cell: str, null: str | None = None) -> Kind:
    text = cell.strip().lower()[:_MAX_CHARS]
    if cell == null or _MISSING.fullmatch(text):
        return "missing"
    if text in ("true", "false"):
        return "boolean"
    if _DATE.fullmatch(text):
        return "date"
    if _NUMBER.fullmatch(text):
        return "number"
    return "address" if _ADDRESS.fullmatch(text) else "words"


def is_typed(kinds: Iterable[Kind]) -> bool:
    """Whether there are values, and none of them could be a name or a label."""
    found = set(kinds) - {"missing"}
    return bool(found) and "words" not in found
