"""Syncs the files of many logs together, when a broker starts or stops."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple

from kbroker.system.disk import TEMPORARY_SUFFIX, Disk
from kbroker.system.threads import MAX_THREADS

# A sync of the file system also waits for other programs' writes, which fewer logs do not repay.
MIN_JOBS_FOR_FILE_SYSTEM = 200


class SyncTargets(NamedTuple):
    files: Sequence[str] = ()
    folders: Sequence[str] = ()


# Blocking work on files. What it yields is synced before it goes on.
SyncJob = Iterator[SyncTargets]


def replacing(disk: Disk, path: str, data: bytes) -> SyncJob:
    """`Disk.replace` as a job."""
    temporary = path + TEMPORARY_SUFFIX
    with closing(disk.open(temporary, create=True)) as file:
        if file.size():
            file.truncate(0)
        file.write(0, data)
    yield SyncTargets([temporary])
    disk.rename(temporary, path)
    yield SyncTargets(folders=[os.path.dirname(path)])


def run_alone(disk: Disk, job: SyncJob) -> None:
    """Blocks."""
    for targets in job:
        _sync(disk, targets)


async def run_together(disk: Disk, root: str, jobs: Sequence[SyncJob]) -> dict[SyncJob, OSError]:
    """Runs the jobs in rounds that share a sync of the file system of `root`. Returns the error
    of each that failed. Their Python competes with the loop, so serve no client meanwhile."""
    failures: dict[SyncJob, OSError] = {}
    while jobs:
        due = await disk.threads.run(partial(_advance, jobs, failures))
        device = None
        if len(due) >= MIN_JOBS_FOR_FILE_SYSTEM:
            device = await disk.threads.run(partial(disk.sync_file_system, root))
        # One queue for all threads. Only real syncs wait long enough to gain from several.
        sync = partial(_sync_each, disk, iter(due), device, failures)
        threads = MAX_THREADS if device is None else 1
        await asyncio.gather(*(disk.threads.run(sync) for _ in due[:threads]))
        jobs = [job for job, _ in due if job not in failures]
    return failures


def _advance(
    jobs: Sequence[SyncJob], failures: dict[SyncJob, OSError]
) -> list[tuple[SyncJob, SyncTargets]]:
    due = []
    for job in jobs:
        try:
            if targets := next(job, None):
                due.append((job, targets))
        except OSError as error:
            failures[job] = error
    return due


def _sync_each(
    disk: Disk,
    due: Iterator[tuple[SyncJob, SyncTargets]],
    device: int | None,
    failures: dict[SyncJob, OSError],
) -> None:
    synced_folders: set[str] = set()  # Many jobs name the root.
    for job, (files, folders) in due:
        targets = SyncTargets(files, [each for each in folders if each not in synced_folders])
        try:
            if device is None:
                _sync(disk, targets)
            else:
                disk.confirm_sync(device, *targets)
            synced_folders.update(folders)
        except OSError as error:
            failures[job] = error


def _sync(disk: Disk, targets: SyncTargets) -> None:
    for path in targets.files:
        disk.sync(path)
    for path in targets.folders:
        disk.sync_folder(path)
