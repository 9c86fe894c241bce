"""Random 128-bit ids, and their text form, as in Kafka's `Uuid`."""

import base64

from kbroker.system import seams


def new_id() -> bytes:
    while True:
        candidate = seams.random_bytes(16)
        # Text that starts with a dash would read as a flag in Kafka's tools.
        if not id_text(candidate).startswith("-"):
            return candidate


def id_text(raw: bytes) -> str:
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")


def parse_id(text: str) -> bytes:
    """Raises ValueError unless the text is an id."""
    raw = base64.urlsafe_b64decode(text + "==")
    if len(raw) != 16:
        raise ValueError(f"{text!r} is not an id")
    return raw
