"""Properties of the broker's assignors, on seeded random groups."""

import random
from collections import Counter

import pytest

from kbroker.group_coordinator.consumer import assignors
from kbroker.group_coordinator.consumer.assignors import MemberSubscription
from kbroker.system.steps import unpaced

CASES = 400


def at_once(assignor):
    return lambda members, counts: unpaced(assignor(members, counts))


ASSIGNORS = {name: at_once(each) for name, each in assignors.ASSIGNORS.items()}
assign_ranges, assign_uniformly = ASSIGNORS["range"], ASSIGNORS["uniform"]


def partitions_of(topics, counts):
    return {(topic, index) for topic in topics for index in range(counts[topic])}


def random_groups(*, alike):
    """What members hold is lopsided, and includes partitions that are gone or not theirs."""
    for seed in range(CASES):
        rng = random.Random(seed)
        counts = {bytes([n]): rng.choice([1, 2, 6, 6, 25]) for n in range(rng.randint(1, 6))}
        topics = list(counts)
        members = [
            MemberSubscription(frozenset(t for t in topics if alike or rng.random() < 0.5), set())
            for _ in range(rng.randint(1, 12))
        ]
        weights, held = [rng.random() ** 3 for _ in members], rng.choice([0, 0.5, 0.9, 1])
        for partition in [*sorted(partitions_of(topics, counts)), (b"deleted", 0)]:
            if rng.random() < held:
                rng.choices(members, weights)[0].current.add(partition)
        yield members, counts


def moves(members, shares):
    return sum(len(member.current - share) for member, share in zip(members, shares, strict=True))


def holding(members, shares):
    return [
        MemberSubscription(m.topic_ids, share) for m, share in zip(members, shares, strict=True)
    ]


@pytest.mark.parametrize("alike", [True, False])
@pytest.mark.parametrize("name", ASSIGNORS)
def test_each_partition_goes_to_one_subscriber_and_then_stays(name, alike):
    for members, counts in random_groups(alike=alike):
        shares = ASSIGNORS[name](members, counts)
        wanted = partitions_of(set().union(*(each.topic_ids for each in members)), counts)
        assert sorted(key for share in shares for key in share) == sorted(wanted)
        for member, share in zip(members, shares, strict=True):
            assert {topic for topic, _ in share} <= member.topic_ids
        assert ASSIGNORS[name](holding(members, shares), counts) == shares


@pytest.mark.parametrize("alike", [True, False])
def test_uniform_leaves_no_partition_that_an_idler_member_could_take(alike):
    for members, counts in random_groups(alike=alike):
        assert_even(members, assign_uniformly(members, counts))


def assert_even(members, shares):
    pairs = list(zip(members, shares, strict=True))
    for share in shares:
        for topic in {topic for topic, _ in share}:
            assert len(share) - min(len(s) for m, s in pairs if topic in m.topic_ids) <= 1


def test_uniform_moves_the_least_that_any_even_assignment_could():
    for members, counts in random_groups(alike=True):
        everything = partitions_of(counts, counts)
        size, larger = divmod(len(everything), len(members))
        held = sorted((len(each.current & everything) for each in members), reverse=True)
        most_kept = sum(min(count, size + (rank < larger)) for rank, count in enumerate(held))
        total = sum(len(each.current) for each in members)
        assert moves(members, assign_uniformly(members, counts)) == total - most_kept


def test_uniform_among_a_thousand_moves_only_the_share_of_who_comes_or_goes():
    counts = {bytes([number]): 100 for number in range(100)}
    newcomer = MemberSubscription(frozenset(counts), set())
    members = holding([newcomer] * 1000, assign_uniformly([newcomer] * 1000, counts))
    assert moves([*members, newcomer], assign_uniformly([*members, newcomer], counts)) == 9
    assert moves(members[1:], assign_uniformly(members[1:], counts)) == 0


@pytest.mark.parametrize("alike", [True, False])
def test_range_splits_each_topic_into_even_runs(alike):
    for members, counts in random_groups(alike=alike):
        pairs = list(zip(members, assign_ranges(members, counts), strict=True))
        for topic in set().union(*(each.topic_ids for each in members)):
            runs = [sorted(i for t, i in s if t == topic) for m, s in pairs if topic in m.topic_ids]
            assert [index for run in runs for index in run] == list(range(counts[topic]))
            assert max(map(len, runs)) - min(map(len, runs)) <= 1


def test_range_keeps_the_same_numbers_of_like_topics_together():
    for members, counts in random_groups(alike=True):
        topics_of_size = Counter(counts.values())
        for share in assign_ranges(members, counts):
            together = Counter((counts[topic], index) for topic, index in share)
            assert all(count == topics_of_size[size] for (size, _), count in together.items())
