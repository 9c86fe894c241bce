"""What the workloads share: topics, a history, producers, readers and the final read."""

import asyncio

from kbroker.client import topics
from tests.history import checker
from tests.history.events import COMMITTED, ISOLATIONS
from tests.simulation.checks import require_none
from tests.simulation.client import Client, entries_in
from tests.simulation.workloads.producers import Draft, Producer, TransactionalProducer

REPLICAS = 3
# With the broker's timestamps, a segment rolls by the clock that the faults move.
SETTINGS = {
    "min.insync.replicas": "2",
    "retention.ms": "-1",
    "message.timestamp.type": "LogAppendTime",
}


class Workload:
    """`setup` runs before the faults, `run` beside them, and `check` after them."""

    name: str

    def __init__(self, simulation):
        self.simulation = simulation
        self.rng = simulation.rng(self.name)
        self.admin = self.client("admin")
        self.histories = {}  # In the form of tests/history/events.py.
        self.operations = 0

    def client(self, name):
        return Client(self.simulation, f"{self.name}-{name}")

    def record(self, process, kind, **fields):
        self.histories.setdefault(process, []).append({"kind": kind, **fields})

    def done(self, text):
        self.operations += 1
        self.simulation.note(text)

    async def create(self, topic, partitions, settings=()):
        settings = SETTINGS | {"segment.ms": self.rng.choice(["5000", "600000"])} | dict(settings)
        await topics.create(self.admin.cluster, topic, partitions, REPLICAS, settings)
        return [(topic, index) for index in range(partitions)]

    def drafts(self, rng):
        return [Draft()] * rng.randint(1, 3)

    async def keep_writing(self, name, keys, *, gives_up=True):
        producer = Producer(self, name)
        rng = producer.client.rng
        while not self.simulation.is_stopping:
            patience_s = rng.choice([2, None, None]) if gives_up else None
            await producer.write(rng.choice(keys), self.drafts(rng), patience_s)
            await producer.client.pause(0.5)

    async def keep_transacting(self, name, keys):
        producer = TransactionalProducer(self, name)
        rng = producer.client.rng

        def writes():
            return [(rng.choice(keys), self.drafts(rng)) for _ in range(rng.randint(1, 3))]

        while not self.simulation.is_stopping:
            await producer.transact(writes())
            await producer.client.pause(1)
        await self.until_committed(producer, writes)
        if rng.random() < 0.3:  # This one may stay open, for the coordinator to time out.
            await producer.transact(writes())

    async def until_committed(self, producer, writes):
        """Three in ten transactions are not meant to commit."""
        for _ in range(20):
            if await producer.transact(writes()):
                return
        raise AssertionError(f"{producer.client.name} commits nothing without faults")

    async def keep_reading(self, name, keys, isolation):
        client, positions = self.client(name), dict.fromkeys(keys, 0)
        while not self.simulation.is_stopping:
            key = client.rng.choice(keys)
            entries, positions[key] = await poll(client, key, positions[key], isolation)
            place = {"isolation": isolation, "topic": key[0], "partition": key[1]}
            for each in entries:
                self.record(client.name, "read", **place, offset=each.offset, value=each.name)
            self.done(f"{client.name} read {key[0]}-{key[1]} up to {positions[key]}")
            await client.pause(0.7)

    async def write_last(self, keys, draft=None):
        """Proves that each partition takes writes. Returns the end offsets."""
        producer = Producer(self, "last")
        return {key: await producer.write(key, [draft or Draft()]) + 1 for key in keys}

    async def read(self, key, end, isolation=COMMITTED):
        return await read_log(self.admin, key, end, isolation)

    async def read_all(self, ends):
        return {
            isolation: {key: await self.read(key, end, isolation) for key, end in ends.items()}
            for isolation in ISOLATIONS
        }

    def check_history(self, logs, offsets=(), jobs=(), histories=None):
        served = {
            isolation: {key: [(e.offset, e.name) for e in log.entries] for key, log in of.items()}
            for isolation, of in logs.items()
        }
        final = checker.FinalState(served, dict(offsets))
        require_none(self.name, checker.check(histories or self.histories, final, jobs))


async def read_log(client, key, end, isolation=COMMITTED):
    async def attempt():
        return await client.read_log(await client.leader(key), key, end, isolation == COMMITTED)

    return await client.retry(attempt)


async def poll(client, key, position, isolation=COMMITTED):
    async def attempt():
        return await client.fetch(await client.leader(key), key, position, isolation == COMMITTED)

    return entries_in(key, await client.retry(attempt), position)


async def together(*coroutines):
    """The first failure ends the others, and is raised as it is."""
    tasks = [asyncio.create_task(each) for each in coroutines]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
