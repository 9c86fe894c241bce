"""Reads a channel's history from a position."""

from typing import NamedTuple

from kbroker.extensions.channels.state import (
    ChannelPosition,
    ChannelState,
    Publication,
    history_bytes_of,
)


class HistoryPage(NamedTuple):
    publications: list[Publication]
    position: ChannelPosition  # The channel's latest.
    is_lost: bool  # Whether publications are missing between `since` and the history.


def read(
    state: ChannelState,
    name: str,
    since: ChannelPosition | None,
    now_ms: int,
    *,
    limit: int,
    max_bytes: int,
    reverse: bool = False,
) -> HistoryPage:
    """Reads after `since`, or with `reverse` before it. An empty epoch means the current one."""
    channel = state.channel(name)
    history, position = state.history_of(channel, now_ms), state.position_of(channel)
    first, end = position.offset - len(history) + 1, position.offset + 1
    offsets, is_lost = range(first, end), False
    if since and (since.epoch not in ("", position.epoch) or since.offset >= end + reverse):
        is_lost = True
    elif since and reverse:
        offsets = range(first, since.offset)
    elif since:
        offsets, is_lost = range(max(first, since.offset + 1), end), since.offset + 1 < first
    publications: list[Publication] = []
    for offset in (offsets[::-1] if reverse else offsets)[:limit]:
        entry = history[offset - first]
        if (max_bytes := max_bytes - history_bytes_of((entry,))) < 0 and publications:
            break
        publications.append(Publication(name, ChannelPosition(offset, position.epoch), entry))
    return HistoryPage(publications, position, is_lost)
