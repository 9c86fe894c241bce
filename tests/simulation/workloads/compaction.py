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
        """Values go to the newest keys and tombstones to any. A follower that is away thus misses
        the deletion of keys that it has, and no later value covers that up."""
        end = self.operations // 3 + _LIVE_KEYS

        def draft():
            is_tombstone = rng.random() < 0.3
            number = rng.randrange(0 if is_tombstone else end - _LIVE_KEYS, end)
            return Draft(b"key-%d" % number, is_tombstone)

        return [draft() for _ in range(rng.randint(1, 2))]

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
