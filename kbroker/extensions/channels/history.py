"""Reading a channel's history from a position."""

from typing import NamedTuple

from kbroker.extensions.channels.state import ChannelPosition, ChannelState, Publication, weight


class HistoryPage(NamedTuple):
    publications: list[Publication]
    position: ChannelPosition  # The channel's.
    is_lost: bool  # Whether the history does not join on to the position that was given.


def read(
    ledger: ChannelState,
    name: str,
    since: ChannelPosition | None,
    now_ms: int,
    *,
    limit: int,
    max_bytes: int,
    reverse: bool = False,
) -> HistoryPage:
    """What follows `since`, or with `reverse` what precedes it. An empty epoch is the channel's."""
    channel = ledger.channel(name)
    history, position = ledger.history_of(channel, now_ms), ledger.position_of(channel)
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
        if (max_bytes := max_bytes - weight((entry,))) < 0 and publications:
            break
        publications.append(Publication(name, ChannelPosition(offset, position.epoch), entry))
    return HistoryPage(publications, position, is_lost)
