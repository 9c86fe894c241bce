"""The faults, and the schedule of them that a seed chooses.

Each fault begins, lasts and heals by itself, so any part of a schedule is a schedule too. Faults
overlap freely: with synced writes, three replicas and two in sync, the cluster promises to lose
nothing unless two disks are lost. A schedule therefore wipes at most one.
"""

import asyncio
from functools import partial
from typing import NamedTuple

from kbroker.controller.etcd_gateway import RETRY_FOR_S
from tests.simulation.store import STORE_HOST

FAULTY_S = 30
_DAYS_AWAY_MS = 2 * 24 * 3600 * 1000  # Past `delete.retention.ms`, and short of `retention.ms`.
_MAX_SKEW_MS = 60_000


class Fault(NamedTuple):
    at_s: float
    kind: str
    node: int
    duration_s: float
    peer: int  # Another node, for a fault between two.
    strength: float  # From 0 to 1. Each kind scales it to a number of its own.

    def __str__(self):
        place = "" if self.kind in _OF_NO_NODE else f" of node{self.node}"
        place += f" to node{self.peer}" if self.kind in _BETWEEN_TWO else ""
        place += f" (node{self.node} stays down)" if self.kind == "power_cut_of_all" else ""
        return f"{self.kind.replace('_', ' ')}{place} at {self.at_s} s, for {self.duration_s} s"


async def inject(cluster, fault):
    await asyncio.sleep(fault.at_s)
    cluster.timeline.note(f"FAULT begins: {fault}")
    await KINDS[fault.kind](cluster, cluster.machines[fault.node], fault)
    cluster.timeline.note(f"FAULT ends: {fault}")


# The network


async def delay(cluster, machine, fault):
    links = _both_ways(machine, [*_peers(cluster, machine), *cluster.clients])
    for link in links:
        cluster.network.set_delay(*link, fault.strength)
    await asyncio.sleep(fault.duration_s)
    for link in links:
        cluster.network.set_delay(*link, 0)


async def one_way_partition(cluster, machine, fault):
    await _block(cluster, [(machine.host, cluster.machines[fault.peer].host)], fault)


async def full_partition(cluster, machine, fault):
    others = [*_peers(cluster, machine), STORE_HOST, *cluster.clients]
    await _block(cluster, _both_ways(machine, others), fault)


async def partition_from_peers(cluster, machine, fault):
    """The node keeps its session and its clients."""
    await _block(cluster, _both_ways(machine, _peers(cluster, machine)), fault)


async def partition_from_cluster(cluster, machine, fault):
    """Clients still reach a leader that has been replaced."""
    await _block(cluster, _both_ways(machine, [*_peers(cluster, machine), STORE_HOST]), fault)


async def partition_from_store(cluster, machine, fault):
    await _block(cluster, _both_ways(machine, [STORE_HOST]), fault)


async def lost_responses(cluster, machine, fault):
    """Requests take effect, and their clients never learn of it."""
    with cluster.blocking([(machine.host, client) for client in cluster.clients]):
        await asyncio.sleep(fault.duration_s)
        for client in cluster.clients:
            cluster.network.reset(machine.host, client)


async def resets(cluster, machine, fault):
    for _ in range(4):
        cluster.network.reset(machine.host)
        await asyncio.sleep(fault.duration_s / 4)


# Processes


async def pause(cluster, machine, fault):
    process = machine.process
    if machine.is_running and not process.is_paused:
        process.pause()
        await asyncio.sleep(fault.duration_s)
        if not process.is_crashed:
            process.resume()


async def restart(cluster, machine, fault):
    machine.stop()
    await _keep_down(machine, fault)


async def kill(cluster, machine, fault):
    await _end_amid_writes(machine, fault, machine.kill)


async def power_cut(cluster, machine, fault):
    await _end_amid_writes(machine, fault, machine.cut_power)


async def power_cut_of_all(cluster, machine, fault):
    def cut_all():
        for each in cluster.machines.values():
            each.cut_power()

    await _end_amid_writes(machine, fault, cut_all)


# Disks


async def slow_disk(cluster, machine, fault):
    threads = machine.disk.threads
    threads.max_delay_s += fault.strength / 2
    await asyncio.sleep(fault.duration_s)
    threads.max_delay_s -= fault.strength / 2


async def failed_sync(cluster, machine, fault):
    """A log whose sync has failed is offline until a restart, so the fault ends with one."""
    machine.volume.failing_syncs = 1 + int(fault.strength * 3)
    await asyncio.sleep(fault.duration_s)
    machine.volume.failing_syncs = 0
    machine.stop()


async def full_disk(cluster, machine, fault):
    machine.volume.is_full = True
    await asyncio.sleep(fault.duration_s)
    machine.volume.is_full = False


async def wiped_disk(cluster, machine, fault):
    machine.cut_power()
    machine.volume.wipe()
    await _keep_down(machine, fault)


# Clocks


async def clock_jump(cluster, machine, fault):
    skew_ms = int((2 * fault.strength - 1) * _MAX_SKEW_MS)
    machine.clock.offset_ms += skew_ms
    await asyncio.sleep(fault.duration_s)
    machine.clock.offset_ms -= skew_ms


async def days_away(cluster, machine, fault):
    """While the node is down, every wall clock moves on by days."""
    machine.kill()
    with machine.kept_down():
        await asyncio.sleep(fault.duration_s)
        for each in cluster.machines.values():
            each.clock.offset_ms += _DAYS_AWAY_MS
        await asyncio.sleep(fault.duration_s)


# The metadata store


async def _disturb_store(counter, cluster, machine, fault):
    store = cluster.store
    setattr(store, counter, getattr(store, counter) + 1)
    if fault.kind in _OF_STORE_WRITES:
        machine.kill()  # So that there is something to commit.
    await asyncio.sleep(fault.duration_s)
    setattr(store, counter, getattr(store, counter) - 1)


KINDS = {
    each.__name__: each
    for each in (
        *(delay, one_way_partition, full_partition, partition_from_peers, partition_from_cluster),
        *(partition_from_store, lost_responses, resets),
        *(pause, restart, kill, power_cut, power_cut_of_all),
        *(slow_disk, failed_sync, full_disk, wiped_disk, clock_jump, days_away),
    )
} | {
    "store_down": partial(_disturb_store, "outages"),
    "store_slow": partial(_disturb_store, "slowdowns"),
    "store_not_answering": partial(_disturb_store, "lost_answers"),
    "store_committing_late": partial(_disturb_store, "late_writes"),
}
_OF_NO_NODE = "power_cut_of_all", "store_down", "store_slow"
_BETWEEN_TWO = ("one_way_partition",)
_OF_STORE_WRITES = "store_not_answering", "store_committing_late"
_AT_MOST_ONCE = "wiped_disk", "days_away"


def choose_schedule(rng, size):
    """A seed draws from a few kinds only, so that some runs have much of one kind."""
    kinds, schedule, at_s = rng.sample(list(KINDS), rng.randint(3, 8)), [], 0
    for _ in range(rng.randint(4, 10)):
        kind = rng.choice(kinds)
        if kind in _AT_MOST_ONCE:
            kinds.remove(kind)
        # A fault often comes while the cluster is still dealing with the one before.
        is_close = schedule and rng.random() < 0.4
        at_s = (at_s + rng.uniform(0, 4) if is_close else rng.uniform(0, FAULTY_S)) % (FAULTY_S - 5)
        duration_s = min(rng.uniform(0.1, rng.choice([2, 8, 16])), FAULTY_S - at_s)
        if kind in _OF_STORE_WRITES:
            duration_s += RETRY_FOR_S  # A shorter fault is hidden by the retries.
        node, peer = rng.sample(range(1, size + 1), 2)
        strength = round(rng.random(), 2)
        schedule.append(Fault(round(at_s, 2), kind, node, round(duration_s, 2), peer, strength))
    return sorted(schedule)


def _peers(cluster, machine):
    return [each.host for each in cluster.machines.values() if each is not machine]


def _both_ways(machine, hosts):
    return [link for host in hosts for link in ((machine.host, host), (host, machine.host))]


async def _block(cluster, links, fault):
    with cluster.blocking(links):
        await asyncio.sleep(fault.duration_s)


async def _keep_down(machine, fault):
    with machine.kept_down():
        await asyncio.sleep(fault.duration_s)


async def _end_amid_writes(machine, fault, end):
    """A random instant would nearly always find the disk idle, so this waits for a few changes."""
    has_ended = asyncio.Event()

    def end_once():
        if not has_ended.is_set():
            has_ended.set()
            end()

    machine.disk.halt_after(int(fault.strength * 12), end_once)
    timer = asyncio.get_running_loop().call_later(3, end_once)
    await has_ended.wait()
    timer.cancel()
    await _keep_down(machine, fault)
