"""Values, tombstones and transactions in a topic that is compacted all the time."""

from tests.history.events import COMMITTED
from tests.simulation.checks import compaction_faults, require_none
from tests.simulation.workloads.producers import Draft
from tests.simulation.workloads.workload import Workload, together

_LIVE_KEYS = 4


class Compaction(Workload):
    name = "compaction"

    async def setup(self):
        settings = {
            "cleanup.policy": "compact",
            "segment.ms": "1000",
            "min.cleanable.dirty.ratio": "0.01",
            "delete.retention.ms": self.rng.choice(["1000", "4000"]),
        }
        self.keys = await self.create(self.name, 1, settings)

    def drafts(self, rng):
        """Keys fall out of use, so that no later write covers up a missed tombstone."""
        first = self.operations // 5
        return [
            Draft(b"key-%d" % (first + rng.randrange(_LIVE_KEYS)), rng.random() < 0.35)
            for _ in range(rng.randint(1, 2))
        ]

    async def run(self):
        await together(
            self.keep_writing("producer", self.keys, gives_up=False),
            self.keep_transacting("transactional", self.keys),
        )

    async def check(self):
        ((key, end),) = (await self.write_last(self.keys, Draft(b"last"))).items()
        log = await self.read(key, end, COMMITTED)
        faults = list(compaction_faults(self.histories, log.entries))
        require_none(self.name, faults)
