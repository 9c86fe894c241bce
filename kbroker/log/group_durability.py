"""Syncs and checkpoints all logs of a broker that starts or stops, and so serves no client."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack

from kbroker.log.durable_log import DurableLog
from kbroker.log.log_manager import LogManager
from kbroker.system.group_sync import run_together
from kbroker.system.scheduler import Pacer, new_task

# A sync of the file system writes out every log, at about a tenth of the cost of a sync each.
_LOGS_PER_OWN_SYNC = 10


async def make_servable(logs: LogManager, recovered: Sequence[DurableLog]) -> None:
    """Makes all that recovery kept safe from a power cut. Most checkpoints can wait."""
    await checkpoint_together(logs, [each for each in recovered if each.has_urgent_checkpoint])
    due = [each for each in recovered if each.durable_offset < each.log.end_offset]
    if len(due) * _LOGS_PER_OWN_SYNC >= sum(not each.is_synced for each in recovered):
        await _sync_together(logs, due)
    for storage in due:
        storage.flush()
    for storage in due:
        await storage.until_durable()


async def checkpoint_together(logs: LogManager, storages: Sequence[DurableLog]) -> None:
    """Has the effect of `DurableLog.checkpoint` on each."""
    due, pacer = [each for each in storages if each.needs_checkpoint], Pacer()
    await _sync_together(logs, due)
    async with AsyncExitStack() as locks:
        jobs = {}
        for storage in due:
            await locks.enter_async_context(storage.maintenance_lock)
            if pending := await storage.begin_checkpoint():
                jobs[pending.checkpoint.storing(logs.disk)] = storage, pending
            await pacer.breathe()
        failures = await run_together(logs.disk, logs.directory.path, list(jobs))
        for job, (storage, pending) in jobs.items():
            if job in failures:
                storage.fail(failures[job])
            else:
                await storage.end_checkpoint(pending)
            await pacer.breathe()


async def _sync_together(logs: LogManager, storages: Sequence[DurableLog]) -> None:
    """Finishes even if cancelled, since each log must learn how its sync ended."""

    async def sync() -> None:
        jobs, pacer = {}, Pacer()
        for storage in storages:
            if targets := storage.begin_shared_sync():
                jobs[iter([targets])] = storage
            await pacer.breathe()
        failures = await run_together(logs.disk, logs.directory.path, list(jobs))
        for job, storage in jobs.items():
            storage.end_shared_sync(failures.get(job))
            await pacer.breathe()

    if not storages:
        return
    syncing = new_task(sync())
    try:
        await asyncio.shield(syncing)
    finally:
        if not syncing.done():
            await asyncio.shield(syncing)
