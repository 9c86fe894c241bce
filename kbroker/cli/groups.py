"""`kbroker groups`: list, describe, diagnose, reset and delete groups."""

from typing import Any

from kbroker.cli.output import counted, print_json, print_note, print_objects, report
from kbroker.cli.run_client import Options, with_cluster
from kbroker.client import groups
from kbroker.controller.image import OFFSETS_TOPIC
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.system.printable import printable
from kbroker.views import group_status, lag_diagnosis, offset_reset

Json = dict[str, Any]

_UNKNOWN_LAG = {
    group_status.NO_LEADER: "Its lag in partitions without a leader is unknown.",
    group_status.NOT_AUTHORIZED: "Its lag in topics that this user may not see is unknown.",
}


@with_cluster
async def list_all(cluster: ClusterClient, options: Options) -> None:
    found = await group_status.group_list(cluster)
    found += await group_status.group_list(cluster, shared=True)
    found.sort(key=lambda each: each["group"])
    offsets_topic = (await cluster.topics()).get(OFFSETS_TOPIC)
    if offsets_topic and any(each.leader_id < 0 for each in offsets_topic.partitions):
        print_note("a group coordinator is down, and its groups are not listed")
    if options.json:
        print_json(found)
    else:
        rows = (each | {"lag": _lag_cell(each)} for each in found)
        print_objects(["group", "state", "members", "lag", "topics"], rows)


@with_cluster
async def describe(cluster: ClusterClient, options: Options) -> None:
    group = await group_status.group_detail(cluster, options.group)
    if options.json:
        print_json(group)
        return
    members = counted(len(group["members"]), "member")
    if "hidden_members" in group:
        members = "members that this user may not see"
    bound = "at least " if "unknown_lag" in group else ""
    lag = "an unknown lag" if group["lag"] is None else f"a lag of {bound}{group['lag']:,}"
    print(printable(f"Group {options.group} is {group['state']}, with {members} and {lag}."))
    if "uncommitted_lag" in group:
        print(f"{group['uncommitted_lag']:,} of that is in partitions where it has no offset.")
    for cause in group.get("unknown_lag", ()):
        print(_UNKNOWN_LAG[cause])
    print()
    position = "start" if group["protocol"] == groups.SHARE else "committed"
    rows = [*group["partitions"], *group.get("other_partitions", ())]
    for row in rows:
        row[position] = "none" if row["committed"] is None else row["committed"]
        row["lag"] = _lag_cell(row)
    rows.sort(key=lambda row: (row["topic"], row["partition"]))
    print_objects(["topic", "partition", position, "end", "lag", "client", "host"], rows)


@with_cluster
async def why(cluster: ClusterClient, options: Options) -> None:
    found = await lag_diagnosis.explain(cluster, options.group, options.watch)
    if found["lag"]:
        bound = "at least " if "unknown_lag" in found else ""
        state = f"is {bound}{counted(found['lag'], 'offset')} behind"
    else:
        state = "has an unknown lag" if found["lag"] is None else "is not behind"
    reasons = (f"- {each['text']}" for each in found["reasons"])
    report(options, found, f"Group {options.group} {state}.", *reasons)


@with_cluster
async def reset(cluster: ClusterClient, options: Options) -> None:
    target = offset_reset.LATEST if options.to_latest else options.to_time or options.to_offset
    if options.shift_by is not None:
        target = offset_reset.Shift(options.shift_by)
    outcome = await offset_reset.reset(
        cluster,
        options.group,
        target or offset_reset.EARLIEST,
        options.topic or (),
        options.partition or (),
        execute=options.execute,
    )
    if options.json:
        print_json(outcome)
        return
    print_objects(["topic", "partition", "old", "new", "change"], outcome["partitions"])
    if skipped := outcome.get("skipped"):
        print(f"It has no offset to shift in {counted(len(skipped), 'other partition')}.")
    if "hidden_topics" in outcome:
        print("It also reads topics that this user may not see, where it is not moved.")
    print("Done." if options.execute else "This is a preview. Add --execute to apply it.")


@with_cluster
async def delete(cluster: ClusterClient, options: Options) -> None:
    for name in options.groups:
        await groups.delete(cluster, name)
    report(options, {"deleted": options.groups}, f"Deleted {', '.join(options.groups)}.")


def _lag_cell(row: Json) -> object:
    if row["lag"] is None:
        return "unknown"
    return f"{row['lag']}+" if "unknown_lag" in row else row["lag"]
