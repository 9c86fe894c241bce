"""Backups of a topic that is compacted meanwhile. Each must hold every key as it was at its end.

They go through the backup's own reader. The file and the restore use the real disk, and stay out.
"""

import asyncio

from kbroker.client.compaction_hold import CompactionHold
from kbroker.protocol.messages.fetch import FetchedPartition
from kbroker.transfer.source import read_metadata
from kbroker.transfer.source_reader import HoldLostError, SourceReader
from tests.simulation.checks import compaction_faults, require_none, written_below
from tests.simulation.client import NotYetError, entries_in
from tests.simulation.workloads.compaction import Compaction
from tests.simulation.workloads.workload import together

_PATIENCE_S = 30


class Backup(Compaction):
    name = "backup"

    async def setup(self):
        await super().setup()
        self.copier, self.backups = self.client("copier"), []

    async def run(self):
        await together(
            self.keep_writing("producer", self.keys, gives_up=False), self._keep_backing_up()
        )

    async def check(self):
        await super().check()
        await self.copier.retry(self._back_up)
        for end, entries in self.backups:
            faults = compaction_faults(written_below(self.histories, end), entries)
            require_none(f"the backup up to offset {end}", list(faults))

    async def _keep_backing_up(self):
        while not self.simulation.is_stopping:
            await self.copier.pause(4)
            await self.copier.retry(self._back_up)

    async def _back_up(self):
        (key,), cluster = self.keys, self.copier.cluster
        entries, position = [], 0
        try:
            async with asyncio.timeout(_PATIENCE_S), CompactionHold(cluster) as hold:
                metadata = await read_metadata(cluster, [key[0]], hold)
                await self.copier.pause(2)  # The cleaner gets its chance.
                reader = SourceReader(cluster, metadata, hold, keeps_ends=True)
                async for chunk in reader.chunks({}, {}, lambda done, total: None):
                    fetched = FetchedPartition(records=chunk.batches)
                    more, position = entries_in(key, fetched, position)
                    entries += more
        except (HoldLostError, TimeoutError) as error:
            self.simulation.count("backup started again")
            raise NotYetError(repr(error)) from None
        self.backups.append((metadata.extents()[key].end, entries))
        self.done(f"a backup reaches offset {self.backups[-1][0]}")
