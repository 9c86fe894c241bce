"""Delayed delivery: each committed record reaches the target once, and not before it is due."""

from tests.history.events import COMMITTED
from tests.simulation.checks import DELAY_HEADER, delay_faults, require_none
from tests.simulation.client import NotYetError
from tests.simulation.workloads.producers import Draft
from tests.simulation.workloads.workload import Workload, together


class Delays(Workload):
    name = "delays"

    async def setup(self):
        (self.target,) = await self.create("due", 1, {"message.timestamp.type": "CreateTime"})
        self.keys = await self.create("delayed", 1, {"delay.target.topic": "due"})

    def drafts(self, rng):
        return [_after(rng.choice([0, 500, 3000, 10_000])) for _ in range(rng.randint(1, 2))]

    async def run(self):
        await together(
            self.keep_writing("producer", self.keys),
            self.keep_transacting("transactional", self.keys),
        )

    async def check(self):
        logs = await self.read_all(await self.write_last(self.keys, _after(0)))
        self.check_history(logs)
        waiting = logs[COMMITTED][self.keys[0]].entries

        async def read_deliveries():
            delivered = (await self.read(self.target, 0)).entries
            if missing := {each.name for each in waiting} - {each.name for each in delivered}:
                await self.admin.pause(2)
                raise NotYetError(f"{sorted(missing)} are not delivered")
            return delivered

        delivered = await self.admin.retry(read_deliveries)
        require_none(self.name, list(delay_faults(waiting, delivered)))
        for _ in delivered:
            self.simulation.count("delayed record checked")


def _after(delay_ms):
    return Draft(headers=((DELAY_HEADER, b"%d" % delay_ms),))
