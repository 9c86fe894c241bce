"""Idempotent producers and a reader: nothing acknowledged is lost, repeated or reordered."""

from tests.history.events import UNCOMMITTED
from tests.simulation.workloads.workload import Workload, together


class Idempotent(Workload):
    name = "idempotent"

    async def setup(self):
        self.keys = await self.create("idempotent", self.rng.randint(1, 3))

    async def run(self):
        await together(
            self.keep_writing("producer-a", self.keys),
            self.keep_writing("producer-b", self.keys),
            self.keep_reading("reader", self.keys, UNCOMMITTED),
        )

    async def check(self):
        self.check_history(await self.read_all(await self.write_last(self.keys)))
