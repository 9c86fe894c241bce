"""`kbroker cluster`: status, reassignments, leader elections and unregistering a broker."""

import asyncio
import sys
from collections import Counter

from kbroker.cli.output import counted, print_json, print_table, report
from kbroker.cli.run_client import Options, with_cluster
from kbroker.client import replicas, throttles
from kbroker.client.reassignment_plans import Assignment, balanced, drained, widened
from kbroker.protocol.messages.metadata import MetadataPartition
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import ClientError
from kbroker.rpc.router import TopicPartition
from kbroker.views import overview

_POLL_S = 0.1
_MAX_LISTED = 20

_States = dict[TopicPartition, MetadataPartition]


@with_cluster
async def status(cluster: ClusterClient, options: Options) -> None:
    found = await overview.cluster_status(cluster)
    if options.json:
        print_json(found)
        return
    brokers, troubled, store_problem = found["brokers"], found["problems"], found["store_problem"]
    identity = f"Cluster {found['cluster_id']}; its controller is broker {found['controller']}."
    report(options, None, identity, "")
    print_table(list(brokers[0]), [list(each.values()) for each in brokers])
    problems = Counter(each["problem"] for each in troubled)
    summary = ", ".join(f"{count:,} {problem}" for problem, count in problems.items())
    print(f"\n{counted(found['partitions'], 'partition')}: {summary or 'all in sync'}.")
    if troubled:
        print()
        print_table(list(troubled[0]), [list(each.values()) for each in troubled[:_MAX_LISTED]])
    if len(troubled) > _MAX_LISTED:
        print(f"... and {len(troubled) - _MAX_LISTED:,} more; --json lists all.")
    if store_problem:
        report(options, None, "", store_problem)


@with_cluster
async def rebalance(cluster: ClusterClient, options: Options) -> None:
    states, racks = await _target_states(cluster)
    current = {key: state.replica_nodes for key, state in states.items()}
    plan = balanced(widened(current, racks, options.replication_factor or 1), racks)
    await _apply_plan(cluster, options, states, plan, elect=list(states))


@with_cluster
async def drain(cluster: ClusterClient, options: Options) -> None:
    states, racks = await _target_states(cluster)
    held = {key: s.replica_nodes for key, s in states.items() if options.node in s.replica_nodes}
    known = {each.broker_id for each in (await replicas.describe_cluster(cluster)).brokers}
    if not held and options.node not in known:
        raise ClientError(f"there is no broker {options.node}; see 'kbroker cluster status'")
    plan = drained({key: s.replica_nodes for key, s in states.items()}, racks, options.node)
    await _apply_plan(cluster, options, states, plan, elect=list(held))


@with_cluster
async def elect(cluster: ClusterClient, options: Options) -> None:
    keys = await cluster.partitions([options.topic])
    keys = [(options.topic, index) for index in options.partition] if options.partition else keys
    elected = await replicas.elect(cluster, keys, unclean=options.unclean)
    outcome = {"topic": options.topic, "elected": [index for _, index in elected]}
    report(options, outcome, f"Elected {counted(len(elected), 'leader')}.")


@with_cluster
async def unregister(cluster: ClusterClient, options: Options) -> None:
    await replicas.unregister(cluster, options.node)
    report(options, {"unregistered": options.node}, f"Unregistered broker {options.node}.")


async def _target_states(cluster: ClusterClient) -> tuple[_States, dict[int, str | None]]:
    """Each partition with its replicas after any reassignment, and each live broker's rack."""
    moving, states = await replicas.moves(cluster), await overview.states(cluster)
    for key in moving.keys() & states.keys():
        states[key].replica_nodes = replicas.target_of(moving[key])
    return states, {each.node_id: each.rack for each in (await cluster.metadata([])).brokers}


async def _apply_plan(
    cluster: ClusterClient,
    options: Options,
    states: _States,
    plan: Assignment,
    elect: list[TopicPartition],
) -> None:
    plan = {key: target for key, target in plan.items() if target != states[key].replica_nodes}
    copied = [key for key in plan if set(plan[key]) != set(states[key].replica_nodes)]
    if stuck := [key for key in copied if states[key].leader_id < 0]:
        name = f"{stuck[0][0]}-{stuck[0][1]}"
        raise ClientError(f"{name} has no leader to copy from; see 'kbroker cluster status'")
    headings = ["topic", "partition", "from", "to"]
    rows = [[*key, states[key].replica_nodes, target] for key, target in plan.items()]
    elected: list[TopicPartition] = []
    if not options.dry_run:
        await _reassign(cluster, options, plan, copied)
        elected = await replicas.elect(cluster, elect)
    if options.json:
        listed = [dict(zip(headings, row, strict=True)) for row in rows]
        print_json({"changes": listed, "elected": len(elected)})
        return
    if options.dry_run and rows:
        print_table(headings, rows)
    verb = "Would move" if options.dry_run else "Began to move" if options.no_wait else "Moved"
    leaders = "" if options.dry_run else f", and elected {counted(len(elected), 'leader')}"
    print(f"{verb} replicas of {counted(len(copied), 'partition')}{leaders}.")


async def _reassign(
    cluster: ClusterClient, options: Options, plan: Assignment, copied: list[TopicPartition]
) -> None:
    """A throttle covers the moves that are under way too, so a second run changes their rate."""
    is_throttled = options.throttle is not None
    topics = {key[0] for key in (*copied, *await replicas.moves(cluster))} if is_throttled else ()
    if topics:
        await throttles.throttle(cluster, topics, options.throttle)
    await replicas.reassign(cluster, plan)
    if not options.no_wait:
        await _await_reassignments(cluster, options)
        if is_throttled:
            await throttles.remove(cluster, topics)
    elif topics:
        print("The throttle stays until you run this again without --no-wait.", file=sys.stderr)


async def _await_reassignments(cluster: ClusterClient, options: Options) -> None:
    shown = 0
    while left := len(await replicas.moves(cluster)):
        if left != shown and sys.stderr.isatty() and not options.json:
            print(f"{counted(left, 'partition')} to go; Ctrl-C lets them go on", file=sys.stderr)
            shown = left
        await asyncio.sleep(_POLL_S)
