"""Runs actors against a broker whose disk keeps failing."""

import shutil
from random import Random

from kbroker.errors import StartupError
from tests.faults.ledger import BrokenPromiseError
from tests.faults.workload import RefusedError, Visit
from tests.support.clock import FakeClock
from tests.support.node import RunningNode
from tests.support.simulated_disk import SimulatedDisk

_SETTINGS = {
    "log.retention.check.interval.ms": "200",
    "log.flush.offset.checkpoint.interval.ms": "500",
    "offsets.topic.num.partitions": "2",
    "transaction.state.log.num.partitions": "2",
}
_MAX_STEPS_PER_RUN = 40
# A small journal reuses its files all the time, and a large one keeps old entries for long.
_JOURNAL_KIB = 32, 64, 1024
# An operation, the end of its path, and the most to let pass. Rare steps get a share of their own.
_TARGETS = [
    ("", "", 20),
    ("", "", 150),
    ("", "", 400),
    ("sync", ".log", 15),
    ("write", ".log", 30),
    ("write", ".log", 3),  # After a crash, these are a replay's.
    ("write", ".journal", 30),
    ("sync", ".journal", 30),
    ("", ".barriers", 1),
    ("create", "", 20),
    ("sync_folder", "", 15),
    ("rename", ".snapshot", 5),
    ("rename", ".deleted", 1),
    ("remove", "", 10),
    ("", ".cleaned", 20),
    ("", "cleaner-swap", 3),
    ("sync", ".jsonl", 4),
]


class Simulation:
    def __init__(self, folder, seed, durability, actors, disk_type=SimulatedDisk):
        self._folder = folder
        self._random = Random(seed)
        self._durability = durability
        self._actors = actors
        self._disk = disk_type(folder / "disk-0", seed)
        self._clock_ms = FakeClock().now_ms()
        self._producer_ids = set()
        self._may_have_lost_tail = False

    def run(self, fault_count):
        for number in range(1, fault_count + 1):
            ending = self._random.choice(["power cut", "power cut", "kill", "failure"])
            kind, suffix, most = self._random.choice(_TARGETS)
            plan = self._disk.fail_at if ending == "failure" else self._disk.halt_at
            plan(kind, suffix, self._random.randint(0, most))
            print(f"run {number} ends in a {ending} at {kind or 'any'} {suffix}")
            self._run_until_fault(stops_cleanly=ending == "failure")
            if ending == "kill":
                self._disk.resume()
            else:
                self._cut_power(self._folder / f"disk-{number}")
        self._run_without_faults()

    def _run_until_fault(self, *, stops_cleanly):
        node = self._new_node()
        try:
            node.start()
            visit = self._check(node)
            for _ in range(_MAX_STEPS_PER_RUN):
                self._random.choice(self._actors).step(visit)
                if self._disk.is_halted:
                    break
        except (StartupError, RefusedError):
            if not self._disk.has_faulted:
                raise
        except AssertionError as error:
            # The helpers that read a log assert that they are not refused.
            if isinstance(error, BrokenPromiseError) or not self._disk.has_faulted:
                raise
        finally:
            if not stops_cleanly:
                self._disk.halt()
            node.stop()
            self._clock_ms = node.clock.now_ms()

    def _run_without_faults(self):
        with self._new_node() as node:
            visit = self._check(node)
            for actor in self._actors:
                actor.finish(visit)
            node.restart()
            self._check(node)

    def _cut_power(self, root):
        old, self._disk = self._disk, self._disk.after_power_cut(root)
        shutil.rmtree(old.root)
        self._may_have_lost_tail = self._durability == "os"

    def _new_node(self):
        settings = {**_SETTINGS, "durability": self._durability}
        settings["log.journal.bytes"] = str(1024 * self._random.choice(_JOURNAL_KIB))
        clock = FakeClock(self._clock_ms)
        return RunningNode(self._disk.root / "data", settings, clock=clock, disk=self._disk)

    def _check(self, node):
        visit = Visit(
            node, self._random, self._producer_ids, may_have_lost_tail=self._may_have_lost_tail
        )
        for actor in self._actors:
            actor.check(visit)
        self._may_have_lost_tail = False
        return visit
