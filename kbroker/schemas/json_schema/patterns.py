"""Rewrites the regular expressions of JavaScript and Java for Python's `re`."""

import functools
import itertools
import re
import sys
import unicodedata
import warnings

_TOKEN = re.compile(
    r"\\[pP]\{[^}]*\}|\\[ux]\{[0-9a-fA-F]+\}|\\k<\w+>|\\c[A-Za-z]|\\Q.*?\\E|\\."
    r"|\(\?<\w+>|\[\^\]|.",
    re.DOTALL,
)
_LEADING_FLAGS = re.compile(r"(\^?)\(\?([ims]+)\)")
_SET_ESCAPE = re.compile(r"\\[dDpPsSwW]")
_POSIX_CLASSES = {
    "ASCII": r"\x00-\x7f",
    "Alnum": "0-9A-Za-z",
    "Alpha": "A-Za-z",
    "Blank": r" \t",
    "Cntrl": r"\x00-\x1f\x7f",
    "Digit": "0-9",
    "Graph": "!-~",
    "Lower": "a-z",
    "Print": " -~",
    "Punct": r"!-/:-@\[-`{-~",
    "Space": r" \t-\r",
    "Upper": "A-Z",
    "XDigit": "0-9A-Fa-f",
}


def translate(pattern: str) -> str:
    """Raises `ValueError` for a pattern that is wrong, or that `re` cannot express."""
    flags = ""
    if leading := _LEADING_FLAGS.match(pattern):
        pattern, flags = leading[1] + pattern[leading.end() :], leading[2]
    parts = []
    in_class = False
    tokens = ["", *_TOKEN.findall(pattern), ""]
    for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if in_class:
            parts.append(_in_class(before, token, after))
            in_class = token not in ("]", "[^]")
        else:
            parts.append(_outside_class(token))
            in_class = token == "["
    # In both languages \d and \w match only ASCII. The flags are scoped to a group because the
    # validator joins patterns.
    translated = f"(?a{flags}:{''.join(parts)})"
    try:
        with warnings.catch_warnings():
            # `re` warns of Java's class intersections, which it would read as plain characters.
            warnings.simplefilter("error")
            re.compile("".join(parts), re.ASCII)
            re.compile(translated)
    except (re.error, FutureWarning, OverflowError) as error:
        raise ValueError(getattr(error, "msg", str(error))) from None
    return translated


def _outside_class(token: str) -> str:
    if token.startswith("(?<"):
        return "(?P" + token[2:]
    if token.startswith(r"\k<"):
        return f"(?P={token[3:-1]})"
    if token.startswith((r"\p{", r"\P{")):
        return f"[{_property(token)}]"
    return {"[^]": r"[\s\S]", r"\z": r"\Z"}.get(token) or _character(token)


def _in_class(before: str, token: str, after: str) -> str:
    if token == "-" and (before == "-" or _SET_ESCAPE.match(before) or _SET_ESCAPE.match(after)):
        return r"\-"  # As in [\w-.], where it makes no range.
    if token.startswith((r"\p{", r"\P{")):
        return _property(token)
    if token == "[^]":
        return r"\[^]"
    return "\\" + token if token in "[|~" else _character(token)


def _character(token: str) -> str:
    if token.startswith((r"\u{", r"\x{")):
        return f"\\U{int(token[3:-1], 16):08x}"
    if token.startswith(r"\c") and token[2:]:
        return f"\\x{ord(token[2]) % 32:02x}"
    if token.startswith(r"\Q") and token[2:]:
        return re.escape(token[2:-2])
    return token


def _property(token: str) -> str:
    """The inside of a character class for a Unicode general category or a POSIX class."""
    name, is_negated = token[3:-1], token[1] == "P"
    if name in _POSIX_CLASSES and not is_negated:
        return _POSIX_CLASSES[name]
    name = {"Letter": "L", "Number": "N"}.get(name, name.removeprefix("Is"))
    ranges = _category_ranges()
    if not name or not any(category.startswith(name) for category, _ in ranges):
        raise ValueError(f"the character property {token} is not supported")
    return "".join(span for category, span in ranges if category.startswith(name) != is_negated)


@functools.cache
def _category_ranges() -> list[tuple[str, str]]:
    ranges = []
    start = 0
    categories = map(unicodedata.category, map(chr, range(sys.maxunicode + 1)))
    for category, run in itertools.groupby(categories):
        end = start + len(list(run))
        ranges.append((category, f"\\U{start:08x}-\\U{end - 1:08x}"))
        start = end
    return ranges
