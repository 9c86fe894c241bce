"""Translates RE2's syntax, which Kafka's clients write, to Python's."""

import re

_POSIX_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "digit": "0-9",
    "lower": "a-z",
    "upper": "A-Z",
    "word": r"\w",
    "xdigit": "0-9A-Fa-f",
}
_TOKEN = re.compile(
    r"\\Q(?P<quoted>.*?)(?:\\E|\Z)|\\.|\[:(?P<posix>[a-z]+):\]|\(\?(?:<?[=!]|P=|[>(#]|<)", re.DOTALL
)
_RENAMED = {r"\z": r"\Z", "(?<": "(?P<"}


def translate(pattern: str) -> str:
    """Raises ValueError for what RE2 lacks, so that a pattern that works here works on Kafka."""
    return _TOKEN.sub(_translate_token, pattern)


def _translate_token(token: re.Match[str]) -> str:
    text = token[0]
    if token["quoted"] is not None:
        return re.escape(token["quoted"])
    if token["posix"] in _POSIX_CLASSES:
        return _POSIX_CLASSES[token["posix"]]
    if text in _RENAMED:
        return _RENAMED[text]
    if not text.startswith("\\") or text[1] in "123456789":
        raise ValueError(f"{text} is not supported")
    return text
