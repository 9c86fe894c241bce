"""Restores the channel state from the newest complete checkpoint."""

import logging
from contextlib import suppress
from typing import NamedTuple

from kbroker.extensions.channels import events
from kbroker.extensions.channels.checkpoints import VERSION, CheckpointRestorer
from kbroker.extensions.channels.events import CheckpointEnd, CheckpointPart
from kbroker.extensions.channels.partition_client import ChannelPartitionClient
from kbroker.extensions.channels.settings import CHANNELS_TOPIC
from kbroker.extensions.channels.state import ChannelState
from kbroker.rpc.errors import ClientError
from kbroker.rpc.list_offsets import EARLIEST, LATEST

logger = logging.getLogger(__name__)

_FIRST_SPAN = 1024


class LoadedChannelState(NamedTuple):
    state: ChannelState
    offset: int  # Where the reader continues.
    end_offset: int  # The log's end when loading began.
    checkpoint_base: int  # 0 without a checkpoint.


async def load(source: ChannelPartitionClient) -> LoadedChannelState:
    start, end = await source.offset(EARLIEST), await source.offset(LATEST)
    below, span = end, _FIRST_SPAN
    while below > start:
        first = max(start, below - span)
        for offset, last in reversed(await _ends_between(source, first, below)):
            if start <= last.base <= offset and (state := await _restore(source, last, offset)):
                return LoadedChannelState(state, last.base, end, last.base)
        below, span = first, 2 * span
    if start:
        logger.warning("%s lacks its start and a checkpoint: channels begin anew", CHANNELS_TOPIC)
    return LoadedChannelState(ChannelState(source.topic_id, start), start, end, 0)


async def _ends_between(
    source: ChannelPartitionClient, start: int, end: int
) -> list[tuple[int, CheckpointEnd]]:
    found = []
    async for record in source.records_holding(events.END_KIND, start, end):
        with suppress(ValueError):
            if isinstance(event := events.decode(record), CheckpointEnd):
                found.append((record.offset, event))
    return found


async def _restore(
    source: ChannelPartitionClient, last: CheckpointEnd, offset: int
) -> ChannelState | None:
    restorer = CheckpointRestorer(source.topic_id, last)
    try:
        async for record in source.records_holding(events.CHECKPOINT_HEADER, last.base, offset):
            try:
                event = events.decode(record)
            except ValueError:
                continue
            if isinstance(event, CheckpointPart):
                restorer.take(event)
        state = restorer.finish()
    except ValueError as error:
        logger.warning("passing over the checkpoint at %s-0:%d: %s", CHANNELS_TOPIC, offset, error)
        return None
    if last.version > VERSION:
        raise ClientError(
            f"{CHANNELS_TOPIC} has a checkpoint of format {last.version}, and this release "
            f"reads up to {VERSION}; upgrade kbroker"
        )
    return state
