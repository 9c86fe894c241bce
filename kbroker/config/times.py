"""Parses durations and times as people write them."""

import re
from datetime import UTC, datetime, timedelta

TIME_FORMS = "2026-03-01T12:00, with a zone or local; a span ago, such as 2h; or epoch milliseconds"
_UNITS_S = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(rf"([0-9]{{1,12}}(?:\.[0-9]+)?) ?({'|'.join(_UNITS_S)})")
_EPOCH = datetime.fromtimestamp(0, UTC)


def duration(text: str) -> float:
    """Returns seconds."""
    if not (match := _DURATION.fullmatch(text)):
        raise ValueError(f"{text!r} is not a span such as 500ms, 30s, 5m, 2h or 7d")
    return float(match[1]) * _UNITS_S[match[2]]


def is_relative(text: str) -> bool:
    """Whether the moment that the text names depends on when it is read."""
    return text == "now" or bool(_DURATION.fullmatch(text))


def moment(text: str) -> datetime:
    try:
        if text.isascii() and text.isdigit() and (len(text) > len("yyyymmdd") or text == "0"):
            return _EPOCH + timedelta(milliseconds=int(text))
        if is_relative(text):
            ago = timedelta(seconds=0 if text == "now" else duration(text))
            return datetime.now(UTC) - ago
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a time: give {TIME_FORMS}") from None


def epoch_ms(time: datetime) -> int:
    return (time - _EPOCH) // timedelta(milliseconds=1)
