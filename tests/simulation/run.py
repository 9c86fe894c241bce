"""One run: a cluster, its workloads and a schedule of faults, all decided by one seed."""

import asyncio
import random
import traceback
from collections import Counter
from contextlib import closing
from typing import NamedTuple

from tests.simulation.checks import check_replicas
from tests.simulation.cluster import Cluster
from tests.simulation.faults import FAULTY_S, Fault, choose_schedule, inject
from tests.simulation.loop import SimulatedLoop
from tests.simulation.timeline import Timeline
from tests.simulation.workloads import choose_workloads

# Bounds in virtual seconds. The checks have tighter ones of their own.
_SERVING_S, _WORKLOAD_S, _CHECK_S = 60, 180, 600


class Plan(NamedTuple):
    seed: int
    size: int
    faults: dict[int, Fault]  # By their numbers in the seed's whole schedule.

    @classmethod
    def of(cls, seed):
        rng = random.Random(f"plan {seed}")
        size = rng.choice([3, 3, 3, 4, 5])
        return cls(seed, size, dict(enumerate(choose_schedule(rng, size))))

    def only(self, numbers):
        return self._replace(faults={number: self.faults[number] for number in numbers})


class Failure(NamedTuple):
    place: str  # The exception's type and where it was raised, which shrinking keeps the same.
    summary: str
    traceback: str

    @classmethod
    def of(cls, error):
        frames = traceback.extract_tb(error.__traceback__)
        kind, where = type(error).__name__, frames[-1][:2] if frames else ()
        summary = f"{kind}: {error}".partition("\n")[0][:300]
        return cls(f"{kind} {where}", summary, "".join(traceback.format_exception(error)))


class Outcome(NamedTuple):
    plan: Plan
    digest: str
    failure: Failure | None
    workloads: list[str]
    operations: int
    counts: Counter
    lines: list[str]


class Simulation:
    """What a workload sees of the run."""

    def __init__(self, plan, choose=choose_workloads):
        self.seed = plan.seed
        self.is_stopping = False
        self.node_ids = list(range(1, plan.size + 1))
        self._plan, self._choose = plan, choose
        self._loop = SimulatedLoop(plan.seed)
        self._timeline = Timeline(self._loop, self._fail)
        self._cluster = Cluster(self._loop, self._timeline, plan.size, self._fail)
        self._workloads = []
        self._failure = None
        self._is_over = asyncio.Event()
        self.rng, self.client = self._loop.rng, self._cluster.client
        self.open_inodes, self.machines = self._cluster.open_inodes, self._cluster.machines
        self.note, self.count = self._timeline.note, self._timeline.count

    @property
    def nodes(self):
        return {number: each.node for number, each in self._cluster.machines.items() if each.node}

    @property
    def images(self):
        return [each.image for each in self._cluster.machines.values() if each.image]

    @property
    def wipes_a_disk(self):
        return any(each.kind == "wiped_disk" for each in self._plan.faults.values())

    @property
    def moves_clocks(self):
        return any(each.kind in ("clock_jump", "days_away") for each in self._plan.faults.values())

    def run(self):
        timeline = self._timeline
        with closing(self._cluster), timeline.capturing_logs():
            try:
                self._loop.run(self._main())
            except Exception as error:  # noqa: BLE001
                self._failure = self._failure or Failure.of(error)
        if self._loop.errors and not self._failure:
            first = self._loop.errors[0]
            self._failure = Failure("asyncio", first.partition("\n")[0], first)
        digest = timeline.digest(self._cluster.network.digest())
        names = [each.name for each in self._workloads]
        operations = sum(each.operations for each in self._workloads)
        counts, lines = timeline.counts, timeline.lines
        return Outcome(self._plan, digest, self._failure, names, operations, counts, lines)

    async def _main(self):
        self._watch(self._phases()).add_done_callback(lambda _: self._is_over.set())
        await self._is_over.wait()

    async def _phases(self):
        cluster = self._cluster
        await self._within(_SERVING_S, "the nodes start", cluster.start())
        self._workloads = self._choose(self)
        for each in self._workloads:
            await self._within(_WORKLOAD_S, f"{each.name} is set up", each.setup())
        running = [self._watch(each.run()) for each in self._workloads]
        faults = [inject(cluster, each) for each in self._plan.faults.values()]
        await asyncio.gather(asyncio.sleep(FAULTY_S), *faults)
        await self._within(_SERVING_S, "every node comes back", cluster.until_all_serve())
        self.is_stopping = True
        await self._within(_WORKLOAD_S, "the workloads end", asyncio.gather(*running))
        for each in self._workloads:
            await self._within(_CHECK_S, f"{each.name} is checked", each.check())
        await self._within(_CHECK_S, "the replicas are compared", check_replicas(self))

    async def _within(self, bound_s, phase, work):
        self.note(f"PHASE: {phase}")
        overdue = AssertionError(f"no end within {bound_s} s of the phase in which {phase}")
        timer = self._loop.call_later(bound_s, self._fail, overdue)
        await work
        timer.cancel()

    def _watch(self, work):
        async def watched():
            try:
                await work
            except Exception as error:  # noqa: BLE001
                self._fail(error)

        return self._loop.create_task(watched())

    def _fail(self, error):
        if not self._is_over.is_set():
            self._failure = Failure.of(error)
            self.note(f"FAILURE: {self._failure.summary}")
            self._is_over.set()


def simulate(plan):
    return Simulation(plan).run()
