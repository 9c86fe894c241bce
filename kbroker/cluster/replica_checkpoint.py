"""A broker's checkpoint of high watermarks and clean shutdown, which shows at its next start
whether each log is still complete."""

import json
import logging
import os
from collections.abc import Iterable
from enum import Enum, auto
from functools import partial

from kbroker.log.data_directory import DataDirectory
from kbroker.replication.partition import Partition
from kbroker.replication.partition_role import Role
from kbroker.system.bulk import list_in_steps
from kbroker.system.disk import Disk
from kbroker.system.ids import id_text
from kbroker.system.scheduler import Pacer
from kbroker.system.steps import paced

logger = logging.getLogger(__name__)

INTERVAL_MS = 5000
_FILE = "replicas.json"
_MAX_UNREGISTERED_RUNS = 16


class LogIntegrity(Enum):
    WHOLE = auto()
    UNSURE = auto()  # After a crash, or if the log is offline.
    LOST = auto()


class ReplicaCheckpoint:
    def __init__(self, directory: DataDirectory, disk: Disk) -> None:
        self._disk = disk
        self._path = os.path.join(directory.path, _FILE)
        self._stored = b""
        self._earlier_runs: list[str] = []  # The incarnations whose logs are all on this disk.
        self._was_clean = False
        # By partition: its high watermark, and an offset that its log is known to reach.
        self._offsets: dict[str, tuple[int, int]] = {}

    async def begin(self, registered: str | None, incarnation: str) -> None:
        """`registered` is this node's registered incarnation, if any, or "" if it was a standalone
        broker. A disk which that incarnation did not write is empty or stale. Raises `OSError`."""
        runs: list[str] = []
        try:
            content = json.loads(self._disk.read(self._path) or b"{}")
            if content:
                runs, self._was_clean = list(content["runs"]), content["is_clean"] is True
                self._offsets = {k: (int(a), int(b)) for k, (a, b) in content["offsets"].items()}
        except (ValueError, KeyError, TypeError, AttributeError):
            logger.warning("%s is damaged, so no replica here is taken as in sync", self._path)
            runs = []
        self._was_clean |= registered == ""
        if registered is not None and registered in [*runs, ""]:
            # A run may have died with its registration on the way, and this one may do so too.
            later = runs[runs.index(registered) + 1 :] if registered else runs
            self._earlier_runs = [registered, *later[-_MAX_UNREGISTERED_RUNS:]]
        await self._store([*filter(None, self._earlier_runs), incarnation], False)

    def integrity_of(self, partition: Partition, registered: str | None) -> LogIntegrity:
        """`registered` is as for `begin`, and may have changed since."""
        _, reached = self._offsets.get(_key(partition), (0, 0))
        if registered not in self._earlier_runs or partition.has_lost_records:
            return LogIntegrity.LOST
        if partition.has_failed:
            return LogIntegrity.UNSURE
        if partition.log.end_offset < reached:
            return LogIntegrity.LOST
        return LogIntegrity.WHOLE if self._was_clean else LogIntegrity.UNSURE

    def high_watermark_of(self, partition: Partition) -> int:
        return self._offsets.get(_key(partition), (0, 0))[0]

    async def save(
        self, incarnation: str, partitions: Iterable[Partition], *, is_clean: bool = False
    ) -> None:
        offsets, pacer = {}, Pacer()
        for partition in partitions:
            await pacer.breathe()
            key, synced = _key(partition), partition.storage.safe_offset
            if partition.has_failed:
                offsets[key] = self._offsets.get(key, (0, 0))
            elif synced:
                # Uncommitted records may still be truncated, unless the broker has stopped.
                committed = min(partition.high_watermark, synced)
                is_final = is_clean and partition.role is not Role.TRUNCATING
                offsets[key] = committed, synced if is_final else committed
            is_clean &= not partition.has_failed
        self._offsets = offsets
        try:
            await self._store([incarnation], is_clean)
        except OSError as error:
            logger.error("cannot write %s: %s", self._path, error)

    async def _store(self, runs: list[str], is_clean: bool) -> None:
        entries = await paced(
            list_in_steps(f'"{key}": [{a}, {b}]' for key, (a, b) in self._offsets.items())
        )
        start = json.dumps({"runs": runs, "is_clean": is_clean}).removesuffix("}")
        content = f'{start}, "offsets": {{{", ".join(entries)}}}}}'.encode()
        if content != self._stored:
            await self._disk.threads.run(partial(self._disk.replace, self._path, content))
            self._stored = content


def _key(partition: Partition) -> str:
    return f"{id_text(partition.log.topic_id)}-{partition.index}"
