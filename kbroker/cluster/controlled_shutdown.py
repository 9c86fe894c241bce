"""Controlled shutdown: the waits before and after a stopping broker gives up its leaderships."""

import asyncio
from contextlib import suppress

from kbroker.replication.replica_manager import ReplicaManager
from kbroker.system.scheduler import Pacer

_TIMEOUT_S = 0.25
_LINGER_S = 0.35


async def wait_for_followers(replicas: ReplicaManager) -> None:
    """Stops taking writes, so that even those with `acks=1` reach the next leader."""
    led, progress, pacer = [], asyncio.Event(), Pacer()
    for partition in replicas:
        if partition.followers and not partition.followers.is_under_min_isr:
            led.append(partition)
            partition.resign()
            partition.watchers[progress.set] = None
        await pacer.breathe()
    with suppress(TimeoutError):
        async with asyncio.timeout(_TIMEOUT_S):
            for partition in led:
                await pacer.breathe()
                while partition.followers and partition.high_watermark < partition.log.end_offset:
                    progress.clear()
                    await progress.wait()


async def wait_for_producer_retries(replicas: ReplicaManager) -> None:
    """A retry that is answered learns the new leader. An unanswered one must poll for metadata."""
    if replicas.has_refused_while_resigning:
        await asyncio.sleep(_LINGER_S)
