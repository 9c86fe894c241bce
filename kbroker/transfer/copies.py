"""The three kinds of copy: backup, restore and import."""

import logging
from collections.abc import Callable

from kbroker.client.compaction_hold import CompactionHold
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.system.clock import Clock
from kbroker.system.disk import Disk
from kbroker.transfer import backup_file, source
from kbroker.transfer.contents import SourceMetadata, TransferError
from kbroker.transfer.destination import CopyResult, destination
from kbroker.transfer.source_reader import HoldLostError, SourceReader

logger = logging.getLogger(__name__)

_MAX_FRESH_STARTS = 2

# Takes a step's name, and returns a callback for the work done and the total.
Progress = Callable[[str], Callable[[int, int], None]]


async def back_up(
    cluster: ClusterClient, topics: list[str] | None, path: str, progress: Progress
) -> tuple[SourceMetadata, int]:
    """Returns what the file holds, and its size."""
    backup_file.require_absent(path)

    async def attempt(*, keeps_ends: bool) -> tuple[SourceMetadata, int]:
        async with CompactionHold(cluster) as hold:
            metadata = await source.read_metadata(cluster, topics, hold)
            reader = SourceReader(cluster, metadata, hold, keeps_ends=keeps_ends)
            chunks = reader.chunks({}, {}, progress("copying"))
            return metadata, await backup_file.write(path, metadata, chunks)

    for _ in range(_MAX_FRESH_STARTS):
        try:
            return await attempt(keeps_ends=True)
        except HoldLostError as error:
            logger.warning("%s; the backup starts again", error)
    return await attempt(keeps_ends=False)


async def restore(
    path: str,
    data_dir: str,
    node_id: int,
    progress: Progress,
    *,
    disk: Disk | None = None,
    clock: Clock | None = None,
) -> CopyResult:
    """`disk` is that of `data_dir`."""
    try:
        with open(path, "rb") as file:
            backup = backup_file.BackupFile(file, progress("checking"))
            name = f"backup {backup.digest}"
            async with destination(
                data_dir, node_id, name, backup.metadata, once=True, disk=disk, clock=clock
            ) as copy:
                for chunk in backup.chunks(progress("restoring")):
                    await copy.append(chunk)
                return await copy.finish()
    except OSError as error:
        raise TransferError(f"cannot read {path}: {error.strerror}; check the name") from None


async def import_cluster(
    cluster: ClusterClient,
    topics: list[str] | None,
    data_dir: str,
    node_id: int,
    progress: Progress,
) -> CopyResult:
    async with CompactionHold(cluster) as hold:
        metadata = await source.read_metadata(cluster, topics, hold)
        name = f"cluster {metadata.cluster_id}"
        others = (await cluster.topics()).keys() - metadata.topics.keys()
        reader = SourceReader(cluster, metadata, hold, keeps_ends=False)
        async with destination(
            data_dir, node_id, name, metadata, once=False, others=others
        ) as copy:
            async for chunk in reader.chunks(copy.ends, copy.ages_ms, progress("copying")):
                await copy.append(chunk)
            return await copy.finish()
