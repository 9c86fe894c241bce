"""Whatever happens to a KIP-848 group, no partition has two owners and the group settles."""

import asyncio
import itertools
import random

import pytest

from kbroker.group_coordinator.consumer.group import ConsumerGroup
from kbroker.group_coordinator.consumer_records import ConsumerKey
from kbroker.group_coordinator.records import from_entry
from kbroker.protocol.messages.create_partitions import (
    CreatePartitionsRequest,
    CreatePartitionsTopic,
)
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest, TopicToDelete
from kbroker.system import seams
from tests.group_coordinator.simulation import (
    GROUP,
    REBALANCE_MS,
    SESSION_MS,
    ClassicConsumer,
    ModernConsumer,
    World,
)

TOPICS = ["a", "b", "c"]
MAX_CONSUMERS = 5


class Walk:
    def __init__(self, world, rng):
        self.world, self.rng = world, rng
        self.classic_share = rng.choice([0, 0.5, 0.7])
        self.is_cooperative = rng.random() < 0.6
        self._names = (f"member-{number}" for number in itertools.count())

    async def step(self):
        rng, world = self.rng, self.world
        consumer = rng.choice(world.consumers) if world.consumers else None
        weights = {"poll": 150, "start": 12, "leave": 7, "crash": 2, "subscribe": 3}
        weights |= {"wait": 12, "topic": 2, "restart": 2}
        match rng.choices(list(weights), list(weights.values()))[0] if consumer else "start":
            case "poll":
                await consumer.step(loses_reply=rng.random() < 0.1, lingers=rng.random() < 0.3)
            case "start" if len(world.consumers) < MAX_CONSUMERS:
                self._start_consumer()
            case "leave":
                await consumer.leave()
            case "crash":
                world.consumers.remove(consumer)
            case "subscribe":
                consumer.subscribe(self._some_topics())
            case "wait":
                await world.advance(rng.choice([100, 1000, 1000, 5000, 20_000]))
            case "topic":
                await self._change_topic(rng.choice(TOPICS))
            case "restart":
                await self._restart()

    async def settle(self):
        """Long enough for all that are gone to time out, and for the rest to take over."""
        world = self.world
        await world.run_rounds(2 * (SESSION_MS + REBALANCE_MS) // 5000, pause_ms=5000)
        wanted = world.partitions_of({name for each in world.consumers for name in each.topics})
        assert set().union(*(each.owned for each in world.consumers)) == wanted
        assert all(each.owned <= world.partitions_of(each.topics) for each in world.consumers)
        assert world.member_ids == {each.id for each in world.consumers}
        if world.consumers:
            has_modern = any(isinstance(each, ModernConsumer) for each in world.consumers)
            assert world.group.state == "Stable"
            assert world.group.type == ("consumer" if has_modern else "classic")

    def _some_topics(self):
        return sorted(self.rng.sample(TOPICS, self.rng.choice([1, 2, 3, 3])))

    def _start_consumer(self):
        rng, world = self.rng, self.world
        if rng.random() < self.classic_share:
            ClassicConsumer(world, self._some_topics(), is_cooperative=self.is_cooperative)
            return
        taken = {each.instance_id for each in world.consumers}
        instance_id = rng.choice([None, None, *(each for each in "xy" if each not in taken)])
        assignor = rng.choice([None, None, "uniform", "range"])
        ModernConsumer(world, next(self._names), self._some_topics(), instance_id, assignor)

    async def _change_topic(self, name):
        world = self.world
        if name not in world.image.topics:
            await world.create_topic(name, self.rng.randint(1, 4))
        elif self.rng.random() < 0.5:
            await world.call(DeleteTopicsRequest([TopicToDelete(name)]))
        else:
            growth = CreatePartitionsTopic(name, len(world.image.topics[name].partitions) + 1, None)
            await world.call(CreatePartitionsRequest([growth]))
        for consumer in world.consumers:
            consumer.subscribe(consumer.topics)  # A classic one rejoins when its topics change.

    async def _restart(self):
        before = stored_state(self.world.group)
        await self.world.restart()
        assert stored_state(self.world.group) == before
        if before:
            assert stored_state(await from_compacted_log(self.world.shard)) == before


async def from_compacted_log(shard):
    latest = {}
    async for _, record in shard.log.replay():
        latest.pop(record.key, None)
        latest[record.key] = record.value
    group = ConsumerGroup(GROUP, shard)
    for key, value in itertools.starmap(from_entry, latest.items()):
        if isinstance(key, ConsumerKey):
            group.replay(key, value)
    return group


def stored_state(group):
    if not isinstance(group, ConsumerGroup):
        return None
    return (
        (group.epoch, group.target_epoch, group.topics_hash, group.topic_names),
        {
            each.id: (each.metadata, each.current, set(each.target))
            for each in group.members.values()
        },
        {key: each.id for key, each in group.owners.items()},
        {key: each.id for key, each in group.static_members.items()},
    )


@pytest.mark.parametrize("seed", range(10))
def test_random_walk(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    # Ids decide who gets what.
    monkeypatch.setattr(seams, "random_bytes", random.Random(seed).randbytes)
    settings = {"group.consumer.assignment.interval.ms": rng.choice(["0", "1000"])}

    async def walk():
        async with World(tmp_path, settings) as world:
            for name in TOPICS:
                await world.create_topic(name, 3)
            story = Walk(world, rng)
            for _ in range(4):
                for _ in range(250):
                    await story.step()
                    world.check_owners()
                await story.settle()
            world.consumers.clear()
            await world.advance(10 * SESSION_MS)
            assert not world.member_ids
            assert not world.shard.timer_count

    asyncio.run(walk())
