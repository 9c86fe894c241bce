"""`kbroker groups`: list, describe, diagnose, reset and delete groups."""

from kbroker.cli.output import counted, print_json, print_objects, report
from kbroker.cli.run_client import Options, with_cluster
from kbroker.client import groups
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.system.printable import printable
from kbroker.views import lag_diagnosis, offset_reset, overview


@with_cluster
async def list_all(cluster: ClusterClient, options: Options) -> None:
    found = await overview.group_list(cluster, with_share_groups=True)
    if options.json:
        print_json(found)
    else:
        print_objects(["group", "state", "members", "lag", "topics"], found)


@with_cluster
async def describe(cluster: ClusterClient, options: Options) -> None:
    group = await overview.group_detail(cluster, options.group)
    if options.json:
        print_json(group)
        return
    size = f"{counted(len(group['members']), 'member')} and a lag of {group['lag']:,}"
    print(printable(f"Group {options.group} is {group['state']}, with {size}."), end="\n\n")
    position = "start" if group["protocol"] == groups.SHARE else "committed"
    headings = ["topic", "partition", position, "end", "lag", "client", "host"]
    print_objects(headings, (row | {position: row["committed"]} for row in group["partitions"]))


@with_cluster
async def why(cluster: ClusterClient, options: Options) -> None:
    found = await lag_diagnosis.explain(cluster, options.group, options.watch)
    state = f"is {counted(found['lag'], 'offset')} behind" if found["lag"] else "is not behind"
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
    print_objects(list(outcome["partitions"][0]), outcome["partitions"])
    print("Done." if options.execute else "This is a preview. Add --execute to apply it.")


@with_cluster
async def delete(cluster: ClusterClient, options: Options) -> None:
    for name in options.groups:
        await groups.delete(cluster, name)
    report(options, {"deleted": options.groups}, f"Deleted {', '.join(options.groups)}.")
