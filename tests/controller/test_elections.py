"""A model of one partition, in which a replica's log is the set of writes that it holds."""

import random

import pytest

from kbroker.controller import elections
from kbroker.controller.elections import ElectionPolicy
from kbroker.controller.reassignments import start_reassignment
from kbroker.controller.records import NO_NODE, PartitionRecord

NODES = 1, 2, 3, 4
POLICY = ElectionPolicy(min_isr=2)


class Model:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.state = PartitionRecord("t", 0, [1, 2, 3], [1, 2, 3], 1, 0)
        self.logs = {node: [] for node in NODES}  # Each write is its epoch and a number.
        self.live, self.crashed, self.committed = set(NODES), set(), []

    def write(self, node):
        state = self.state
        if state.leader == NO_NODE:
            return
        log = self.logs[state.leader]
        log.append((state.leader_epoch, len(log)))
        for follower in state.isr:
            if self.chance.random() < 0.8:
                self.logs[follower] = log[:]
        may_commit = not (state.elr or state.last_known_elr or elections.is_under_min_isr(state, 2))
        if may_commit and all(self.logs[follower] == log for follower in state.isr):
            self.committed = log[:]

    def catch_up(self, node):
        if self.state.leader != NO_NODE and node in self.live and node in self.state.replicas:
            self.logs[node] = self.logs[self.state.leader][:]
            self.state = elections.expand_isr(self.state, [node])

    def lag(self, node):
        if node != self.state.leader:
            self.state = elections.shrink_isr(self.state, [node], POLICY)

    def go_down(self, node):
        self.live.discard(node)
        if self.chance.random() < 0.5:
            self.crashed.add(node)

    def come_back(self, node):
        if node in self.crashed:
            self.state = elections.after_unclean_shutdown(self.state, node, POLICY)
        self.crashed.discard(node)
        self.live.add(node)

    def move(self, node):
        self.state = start_reassignment(self.state, self.chance.sample(NODES, 3))

    def prefer(self, node):
        self.state = elections.elect_preferred(self.state)

    def step(self, act, node):
        before = self.state
        act(node)
        self.state = elections.settle(self.state, self.live, POLICY)
        for each in self.live.intersection(self.state.replicas):
            log = self.logs[each]
            self.state = elections.with_log_end(
                self.state, each, log[-1][0] if log else -1, len(log)
            )
        state = self.state = elections.settle(self.state, self.live, POLICY)
        assert state.leader == before.leader or state.leader_epoch > before.leader_epoch
        assert set(state.isr) <= self.live.intersection(state.replicas)
        assert state.leader in (state.isr or [NO_NODE])
        for each in state.isr:
            assert self.logs[each][: len(self.committed)] == self.committed


@pytest.mark.parametrize("seed", range(10))
def test_every_leader_has_all_that_is_committed_and_one_is_found_once_all_are_back(seed):
    model = Model(seed)
    acts = [model.write, model.catch_up, model.come_back] * 3
    acts += [model.lag, model.go_down, model.go_down, model.move, model.prefer]
    for _ in range(30):
        for _ in range(100):
            model.step(model.chance.choice(acts), model.chance.choice(NODES))
        for node in NODES:
            model.step(model.come_back, node)
        assert model.state.leader != NO_NODE
    assert len(model.committed) > 20
