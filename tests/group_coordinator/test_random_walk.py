"""Whatever members do, each request is answered once and an abandoned group comes to rest."""

import random

import pytest

from kbroker.group_coordinator.classic.state_machine import ClassicGroupState
from tests.support.groups import REBALANCE_MS, Consumer, StoryGroup


def random_protocols(rng):
    names = rng.sample(["range", "sticky", "odd"], rng.randint(1, 3))
    return {name: rng.choice([b"a", b"b"]) for name in names}


def random_consumer(rng, group):
    return Consumer(
        group,
        rng.choice("abcd"),
        static=rng.random() < 0.4,
        version=rng.choice([3, 5, 9]),
        protocols=random_protocols(rng),
        session_timeout_ms=rng.choice([6000, 30_000]),
        rebalance_timeout_ms=rng.choice([-1, 0, 5000, REBALANCE_MS, REBALANCE_MS]),
    )


def step(rng, group, consumers):
    consumer = rng.choice(consumers[-5:])
    match rng.choice("njjjjJssshhclttt"):
        case "n":
            consumers.append(random_consumer(rng, group))
            consumers[-1].join()
        case "j":
            consumer.join()
        case "J":
            consumer.join(protocols=random_protocols(rng))
        case "s":
            consumer.sync(dict.fromkeys(consumers, b"share"))
        case "h":
            consumer.heartbeat()
        case "c":
            consumer.commit()
        case "l":
            consumer.leave()
        case "t":
            group.clock.advance(rng.choice([0, 0, 100, 3000, 7000]))


def check(group):
    members = group.members
    sessions = {key[2] for key in group.host.timers if key[1] == "session"}
    assert sessions == {member.id for member in members} | members.pending_members
    assert group.state is ClassicGroupState.PREPARING or not members.awaiting_join
    assert group.state is ClassicGroupState.COMPLETING or not any(
        each.awaiting_sync for each in members
    )
    if group.state is ClassicGroupState.EMPTY:
        assert not members
    elif group.state is not ClassicGroupState.PREPARING:
        assert members.get(members.leader_id)
        assert members.all_support(group.protocol_name)


@pytest.mark.parametrize("seed", range(40))
def test_random_walk(clock, seed):
    rng = random.Random(seed)
    settings = {
        "group.initial.rebalance.delay.ms": rng.choice(["0", "3000"]),
        "group.max.size": rng.choice(["2", "100"]),
    }
    group = StoryGroup(clock, settings)
    consumers = [random_consumer(rng, group)]
    for _ in range(800):
        step(rng, group, consumers)
        check(group)
    clock.advance(10 * REBALANCE_MS)
    assert {len(replies) for each in consumers for replies in each.answers} == {1}
    assert (group.state, group.host.timers) == (ClassicGroupState.EMPTY, {})
    assert group.host.stored[-1].members == []
