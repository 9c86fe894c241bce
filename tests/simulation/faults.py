"""The faults, and the schedule of them that a seed chooses.

Each fault begins, lasts and heals by itself, so any part of a schedule is a schedule too. Faults
overlap freely: with synced writes, three replicas and two in sync, the cluster promises to lose
nothing unless two disks are lost. A schedule therefore wipes at most one.
"""

import asyncio
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count
from typing import NamedTuple

from kbroker.controller.etcd_gateway import RETRY_FOR_S
from kbroker.controller.image import TRANSACTIONS_TOPIC
from kbroker.log.syncer import MAX_ENTRY_BYTES
from tests.simulation.journal_watch import JOURNAL, is_replaying, is_reusing, is_syncing_frame
from tests.simulation.store import STORE_HOST

FAULTY_S = 30
_DAYS_AWAY_MS = 2 * 24 * 3600 * 1000  # Past `delete.retention.ms`, and short of `retention.ms`.
_MAX_SKEW_MS = 60_000
_ABSENCE_S = 10  # Enough to leave the ISR, and for the leader to compact and delete meanwhile.
_FAILOVER_S = 4  # A session ends, and another leader is elected.
_QUEUED_S = 0.25
_AIMING_S = 6  # The longest wait for the moment that a fault is aimed at.


class Fault(NamedTuple):
    at_s: float
    kind: str
    node: int
    duration_s: float
    peer: int  # Another node, for a fault between two.
    strength: float  # From 0 to 1. Each kind scales it to a number of its own.

    def __str__(self):
        place = "" if self.kind in (*_OF_NO_NODE, *_AIMED) else f" of node{self.node}"
        place += f" to node{self.peer}" if self.kind in _BETWEEN_TWO else ""
        place += f" (node{self.node} stays down)" if self.kind == "power_cut_of_all" else ""
        length = "" if self.kind in _AIMED else f", for {self.duration_s} s"
        return f"{self.kind.replace('_', ' ')}{place} at {self.at_s} s{length}"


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
    await _end_amid_writes(machine, fault, partial(_cut_all_power, cluster))


# Disks


async def slow_disk(cluster, machine, fault):
    threads = machine.disk.threads
    threads.max_delay_s += fault.strength / 2
    await asyncio.sleep(fault.duration_s)
    threads.max_delay_s -= fault.strength / 2


async def failed_sync(cluster, machine, fault, suffix=""):
    """A log whose sync has failed is offline until a restart, so the fault ends with one."""
    machine.volume.failing_suffix = suffix
    machine.volume.failing_syncs = 1 + int(fault.strength * 3)
    await asyncio.sleep(fault.duration_s)
    machine.volume.failing_syncs = 0
    machine.stop()


async def failed_segment_sync(cluster, machine, fault):
    """Most syncs are the journal's, so few of any file would be a segment's."""
    await failed_sync(cluster, machine, fault._replace(duration_s=fault.duration_s + 2), ".log")


async def failed_journal_sync(cluster, machine, fault):
    """The power fails before the segments' own syncs can make up for it."""
    volume = machine.volume
    volume.failing_suffix, volume.failing_syncs = JOURNAL, 1
    await _until(lambda: not volume.failing_syncs, step_s=0.05)
    volume.failing_syncs = 0
    await asyncio.sleep(fault.duration_s / 8)
    machine.cut_power()


async def full_disk(cluster, machine, fault):
    machine.volume.is_full = True
    await asyncio.sleep(fault.duration_s)
    machine.volume.is_full = False


async def start_on_failing_disk(cluster, machine, fault):
    (machine.kill if _is_odd(fault) else machine.cut_power)()
    await (full_disk if fault.strength > 0.6 else failed_sync)(cluster, machine, fault)


async def wiped_disk(cluster, machine, fault):
    machine.wipe()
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


# Faults that are aimed. A random node at a random instant would seldom meet these cases, so each
# looks at the cluster to choose its nodes and its moment.


async def long_absence(cluster, _, fault):
    """A follower misses compactions and deletions."""
    _, follower, *_ = _aim(cluster, fault)
    follower.kill()
    with follower.kept_down():
        await asyncio.sleep(_ABSENCE_S + fault.duration_s / 2)


async def full_disk_after_absence(cluster, _, fault):
    """A follower finds no room for what it has missed, at once or after some of the batches."""
    _, follower, *_ = _aim(cluster, fault)
    with cluster.blocking(_both_ways(follower, _peers(cluster, follower))):
        await asyncio.sleep(_ABSENCE_S)
    writes, fitting = count(), int(50 * (fault.strength - 0.4))

    def fill(*_):
        follower.volume.is_full |= next(writes) == fitting

    follower.volume.is_full |= fitting < 0
    with _before_segment_writes(follower, fill):
        await asyncio.sleep(2 + fault.duration_s / 2)
    follower.volume.is_full = False


async def deposed_leader(cluster, _, fault):
    """Clients still reach it when its successor has gone far ahead."""
    leader, *_ = _aim(cluster, fault)
    longer = fault._replace(duration_s=_ABSENCE_S + fault.duration_s / 2)
    await partition_from_cluster(cluster, leader, longer)


async def failover_to_lagging_follower(cluster, _, fault):
    leader, successor, *_ = _aim(cluster, fault)
    await _fail_over(cluster, leader, [(leader.host, successor.host)], fault)


async def failover_amid_isr_change(cluster, _, fault):
    """A follower falls behind again just as it joins the ISR, and the leader has not heard that
    the change is committed."""
    leader, successor, *_ = _aim(cluster, fault)
    successor.kill()

    def is_joining():
        followers = [each.followers for each in _led_by(leader)]
        states = [each.by_id.get(successor.node_id) for each in followers if each]
        return any(each and each.is_joining for each in states)

    await _until(is_joining, step_s=0.002)
    with cluster.store.losing_answers_to(leader.host):
        await _fail_over(cluster, leader, [(leader.host, successor.host)], fault)


async def replicas_leave_in_turn(cluster, _, fault):
    """The last replica goes on alone and dies. The one that left before it is the first back."""
    last, second, first, *_ = _aim(cluster, fault)
    first.stop()
    with first.kept_down():
        await asyncio.sleep(1)
        second.stop()
        with second.kept_down():
            await asyncio.sleep(2 + 4 * fault.strength)
            last.cut_power()
        with last.kept_down():
            await asyncio.sleep(_FAILOVER_S + 1)


async def kill_of_committing_coordinator(cluster, machine, fault):
    """It dies once a transaction's outcome is committed, and before all markers are written."""

    def is_deciding(each, partition):
        shards = each.node.transactions.shards.serving
        return partition.topic == TRANSACTIONS_TOPIC and any(
            txn.status.is_prepared and shard.is_committed(name)
            for shard in shards
            for name, txn in shard.transactions.items()
        )

    machine = await _next_commit(cluster, is_deciding) or machine
    machine.kill()
    await _keep_down(machine, fault)


async def power_cut_after_acknowledgement(cluster, _, fault):
    """Of all nodes. Their disks are slow, so that a sync which nobody waited for is not done."""
    slow = fault._replace(duration_s=1, strength=0.2)
    slowing = asyncio.gather(*(slow_disk(cluster, e, slow) for e in cluster.machines.values()))
    await _next_commit(cluster, lambda _, partition: not partition.topic.startswith("__"))
    await asyncio.sleep(fault.strength / 50)  # The response may arrive.
    _cut_all_power(cluster)
    await slowing


async def torn_write(cluster, _, fault):
    """The power fails, on one node or on all, while a batch is being written to a segment."""
    machines, has_torn = cluster.machines.values(), asyncio.Event()

    def tear(writer, *write):
        if not (has_torn.is_set() or writer.volume.is_full) and writer.volume.tear(*write):
            has_torn.set()
            for each in machines if fault.strength > 0.5 else [writer]:
                each.cut_power()

    with ExitStack() as stack:
        for each in machines:
            stack.enter_context(_before_segment_writes(each, partial(tear, each)))
        await _until(has_torn.is_set, step_s=0.5)


async def power_cut_in_journal_write(cluster, _, fault):
    """Between a frame's write and its sync; for some, a frame that begins a file's reuse."""

    def is_due(machine, *change):
        return is_syncing_frame(machine, *change) and (_is_odd(fault) or is_reusing(machine))

    def end(machine):
        cluster.timeline.count("power cut in a journal write")
        if is_reusing(machine):
            cluster.timeline.count("power cut in the reuse of a journal file")
        for each in cluster.machines.values() if fault.strength > 0.5 else [machine]:
            each.cut_power()

    await _at_change(cluster, is_due, end)


async def kill_in_journal_write(cluster, _, fault):
    """The next process replays a frame that was never synced, and then loses its power."""
    if machine := await _at_change(cluster, is_syncing_frame, lambda each: each.kill()):
        await _until(lambda: machine.logs, step_s=0.002)
        machine.cut_power()


async def power_cut_before_segment_sync(cluster, _, fault):
    """The journal goes on while the other syncs wait. For most, a large batch is among them."""
    syncs, least_bytes = count(), MAX_ENTRY_BYTES * (fault.strength > 0.3)

    def is_due(machine, operation, path):
        if not (machine.node and operation == "sync" and path.endswith(".log")):
            return False
        inode = machine.volume.look_up(path)  # An open file's folder may have been removed.
        followed = inode.unsynced[:-1] if inode else []
        is_dirty = any(len(data or b"") > least_bytes for _, data in followed)
        return is_dirty and (least_bytes or next(syncs) >= 20 * fault.strength)

    with _delaying_all_but_the_journal(cluster):
        await _at_change(cluster, is_due, lambda machine: machine.cut_power())


async def power_cut_after_checkpoint(cluster, _, fault):
    """Of all nodes, just after one has moved a recovery point."""

    def is_due(machine, operation, path):
        return machine.node and operation == "rename" and path.endswith(".snapshot.tmp")

    with _delaying_all_but_the_journal(cluster):
        if await _at_change(cluster, is_due, lambda _: None):
            await asyncio.sleep(fault.strength * _QUEUED_S / 4)
            _cut_all_power(cluster)


async def power_cut_in_replay(cluster, _, fault):
    """After a power cut of all nodes, one has another within its replay."""
    changes = count()

    def is_due(machine, *_):
        return is_replaying(machine) and next(changes) >= fault.strength * 10

    def end(machine):
        cluster.timeline.count("power cut in a replay")
        machine.cut_power()

    _cut_all_power(cluster)
    await _at_change(cluster, is_due, end)


async def full_disk_in_replay(cluster, _, fault):
    """A node finds no room for what the journal must put back."""

    def fill(machine):
        machine.volume.is_full = True

    _cut_all_power(cluster)
    if machine := await _at_change(cluster, lambda each, *_: is_replaying(each), fill):
        await full_disk(cluster, machine, fault)


async def power_cut_after_replay(cluster, _, fault):
    """All nodes start again, and lose their power when one has removed an old journal file."""

    def is_due(machine, operation, path):
        return operation == "remove" and path.endswith(JOURNAL)

    for each in cluster.machines.values():
        (each.kill if fault.strength > 0.5 else each.cut_power)()
    await _at_change(cluster, is_due, lambda _: None)
    _cut_all_power(cluster)


async def crash_after_truncation(cluster, _, fault):
    """A leader is cut off with records that no follower has. It ends just after it removes them."""
    leader, *_ = _aim(cluster, fault)
    await partition_from_cluster(cluster, leader, fault._replace(duration_s=_FAILOVER_S + 2))

    def is_due(machine, operation, path):
        return machine is leader and operation == "truncate" and path.endswith(".log")

    if await _at_change(cluster, is_due, lambda _: None):
        await asyncio.sleep(fault.strength**2)
        (leader.kill if _is_odd(fault) else leader.cut_power)()


async def power_cut_after_new_folder(cluster, _, fault):
    """The first records of a replica are safe, and its folder's name is not yet synced."""

    def is_due(machine, operation, _):
        return machine.node and operation == "make_folder"

    if machine := await _at_change(cluster, is_due, lambda _: None):
        await asyncio.sleep(fault.strength / 4)
        machine.cut_power()


_AIMED = {
    each.__name__: each
    for each in (
        *(long_absence, full_disk_after_absence, deposed_leader, replicas_leave_in_turn),
        *(failover_to_lagging_follower, failover_amid_isr_change),
        *(kill_of_committing_coordinator, power_cut_after_acknowledgement, torn_write),
        *(power_cut_in_journal_write, power_cut_in_replay, power_cut_after_replay),
        *(kill_in_journal_write, full_disk_in_replay, power_cut_after_new_folder),
        *(power_cut_before_segment_sync, power_cut_after_checkpoint, crash_after_truncation),
    )
}
KINDS = {
    each.__name__: each
    for each in (
        *(delay, one_way_partition, full_partition, partition_from_peers, partition_from_cluster),
        *(partition_from_store, lost_responses, resets),
        *(pause, restart, kill, power_cut, power_cut_of_all),
        *(slow_disk, full_disk, start_on_failing_disk, wiped_disk),
        *(failed_sync, failed_segment_sync, failed_journal_sync),
        *(clock_jump, days_away, *_AIMED.values()),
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
        if kind == "start_on_failing_disk":
            duration_s += 1  # The node starts again after a pause.
        if kind in _OF_STORE_WRITES:
            duration_s += RETRY_FOR_S  # A shorter fault is hidden by the retries.
        node, peer = rng.sample(range(1, size + 1), 2)
        strength = round(rng.random(), 2)
        schedule.append(Fault(round(at_s, 2), kind, node, round(duration_s, 2), peer, strength))
    return sorted(schedule)


def _is_odd(fault):
    """A second choice, apart from whether the fault is strong."""
    return round(fault.strength * 100) % 2


def _peers(cluster, machine):
    return [each.host for each in cluster.machines.values() if each is not machine]


def _both_ways(machine, hosts):
    return [link for host in hosts for link in ((machine.host, host), (host, machine.host))]


async def _block(cluster, links, fault):
    with cluster.blocking(links):
        await asyncio.sleep(fault.duration_s)


def _cut_all_power(cluster):
    for each in cluster.machines.values():
        each.cut_power()


def _led_by(machine):
    return [each for each in machine.node.replicas if not each.error] if machine.node else []


def _aim(cluster, fault):
    """Returns the machines of some partition of a workload: its leader, and then its followers in
    their order of election. If no node serves, any machines will do."""
    machines, rng = cluster.machines, cluster.loop.rng(f"aim at {fault.at_s}")
    images = [each.node.image for each in machines.values() if each.node]
    topics = max(images, key=lambda each: each.position).topics.values() if images else []
    if not (topics := [each for each in topics if not each.is_internal]):
        return rng.sample(list(machines.values()), len(machines))
    topic = rng.choice(topics)
    state = rng.choice(topic.partitions)
    nodes = sorted(state.replicas, key=lambda node: node != state.leader)
    cluster.timeline.note(f"FAULT is aimed at {topic.name}-{state.index}, on the nodes {nodes}")
    return [machines[node] for node in [*nodes, *sorted(machines.keys() - set(nodes))]]


@contextmanager
def _before_segment_writes(machine, hook):
    machine.volume.before_segment_write.append(hook)
    yield
    machine.volume.before_segment_write.remove(hook)


@contextmanager
def _delaying_all_but_the_journal(cluster):
    all_threads = [each.disk.threads for each in cluster.machines.values()]
    for threads in all_threads:
        threads.max_queued_s += _QUEUED_S
    yield
    for threads in all_threads:
        threads.max_queued_s -= _QUEUED_S


async def _until(condition, step_s):
    with suppress(TimeoutError):
        async with asyncio.timeout(_AIMING_S):
            while not condition():
                await asyncio.sleep(step_s)


async def _at_change(cluster, is_due, act):
    """Calls `act` with a machine just before the first change to its disk that is due. Returns
    that machine, or None."""
    found = asyncio.get_running_loop().create_future()

    def watch(machine, *change):
        if not found.done() and is_due(machine, *change):
            found.set_result(machine)
            act(machine)

    hooks = {machine: partial(watch, machine) for machine in cluster.machines.values()}
    for machine, hook in hooks.items():
        machine.volume.before_change.append(hook)
    await asyncio.wait([found], timeout=_AIMING_S)
    for machine, hook in hooks.items():
        machine.volume.before_change.remove(hook)
    return found.result() if found.done() else None


async def _next_commit(cluster, matters):
    """Waits until a high watermark that matters moves. Returns its leader's machine, or None."""
    found = asyncio.get_running_loop().create_future()

    def watch(machine, partition, before):
        has_moved = machine.node and partition.high_watermark > before
        if has_moved and not found.done() and matters(machine, partition):
            found.set_result(machine)

    watchers = {
        partition: partial(watch, machine, partition, partition.high_watermark)
        for machine in cluster.machines.values()
        for partition in _led_by(machine)
    }
    for partition, watcher in watchers.items():
        partition.watchers[watcher] = None
    await asyncio.wait([found], timeout=_AIMING_S)
    for partition, watcher in watchers.items():
        del partition.watchers[watcher]
    return found.result() if found.done() else None


async def _fail_over(cluster, leader, blocked_links, fault):
    with cluster.blocking(blocked_links):
        await asyncio.sleep(0.5 + 2 * fault.strength)
        leader.cut_power()  # A kill would let what it has sent arrive later.
    with leader.kept_down():
        await asyncio.sleep(_FAILOVER_S + fault.duration_s / 4)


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
