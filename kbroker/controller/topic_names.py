"""Kafka's rule for legal topic names."""

import re

from kbroker.config.setting import quote
from kbroker.protocol.errors import ApiError, Error

MAX_NAME_CHARS = 249
_LEGAL_NAME = re.compile(r"[A-Za-z0-9._-]+")


def check_name(name: str) -> None:
    if name in ("", ".", "..") or len(name) > MAX_NAME_CHARS or not _LEGAL_NAME.fullmatch(name):
        raise ApiError(
            Error.INVALID_TOPIC_EXCEPTION,
            f"Topic name {quote(name)} is invalid: use 1 to {MAX_NAME_CHARS} ASCII letters, "
            "digits, '.', '_' and '-'.",
        )
