"""The moments before and after a broker that stops gives up its partitions."""

import asyncio
from contextlib import suppress

from kbroker.replication.replica_manager import ReplicaManager
from kbroker.system.scheduler import Pacer

_TIMEOUT_S = 0.25
_LINGER_S = 0.35


async def let_followers_catch_up(replicas: ReplicaManager) -> None:
    """Takes no more writes, so that even those with `acks=1` reach the next leader."""
    led, progress, pacer = [], asyncio.Event(), Pacer()
    for partition in replicas:
        if partition.followers and not partition.followers.is_under_min_isr:
            led.append(partition)
            partition.resign()
            partition.watchers.add(progress.set)
        await pacer.breathe()
    with suppress(TimeoutError):
        async with asyncio.timeout(_TIMEOUT_S):
            for partition in led:
                await pacer.breathe()
                while partition.followers and partition.high_watermark < partition.log.end_offset:
                    progress.clear()
                    await progress.wait()


async def let_writers_retry(replicas: ReplicaManager) -> None:
    """A retry that is answered learns the new leader. One that is not waits for a metadata poll."""
    if any(each.has_sent_writer_away for each in replicas):
        await asyncio.sleep(_LINGER_S)
