"""Writes a reply as JSON in steps, since its lists may have thousands of entries."""

import json
from collections.abc import Generator

_ENTRIES_PER_STEP = 16


class JsonText(str):
    """An entry that is JSON already. The other entries of its list must be so too."""

    __slots__ = ()


def json_in_steps(reply: object) -> Generator[None, None, bytes]:
    """Returns what `json.dumps` would. It pauses within the lists of the outermost object."""
    if not isinstance(reply, dict):
        return json.dumps(reply).encode()
    parts = [b"{"]
    for name, value in reply.items():
        if len(parts) > 1:
            parts.append(b", ")
        if not isinstance(value, list) or not value:
            parts.append(_inside({name: value}))
            continue
        parts.append(_inside({name: []})[:-1])
        for start in range(0, len(value), _ENTRIES_PER_STEP):
            if start:
                parts.append(b", ")
                yield None
            entries = value[start : start + _ENTRIES_PER_STEP]
            is_text = isinstance(entries[0], JsonText)
            parts.append(", ".join(entries).encode() if is_text else _inside(entries))
        parts.append(b"]")
    return b"".join([*parts, b"}"])


def _inside(container: object) -> bytes:
    return json.dumps(container)[1:-1].encode()
