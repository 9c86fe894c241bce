"""`kbroker groups`."""

from kbroker.cli.output import counted, print_json, print_objects, printable, report
from kbroker.cli.session import Options, with_cluster
from kbroker.client import diagnosis, groups, overview, rewinding
from kbroker.client.cluster import Cluster


@with_cluster
async def list_all(cluster: Cluster, options: Options) -> None:
    found = await overview.group_list(cluster)
    if options.json:
        print_json(found)
    else:
        print_objects(["group", "state", "members", "lag", "topics"], found)


@with_cluster
async def describe(cluster: Cluster, options: Options) -> None:
    group = await overview.group_detail(cluster, options.group)
    if options.json:
        print_json(group)
        return
    size = f"{counted(len(group['members']), 'member')} and a lag of {group['lag']:,}"
    print(printable(f"Group {options.group} is {group['state']}, with {size}."), end="\n\n")
    headings = ["topic", "partition", "committed", "end", "lag", "client", "host"]
    print_objects(headings, group["partitions"])


@with_cluster
async def why(cluster: Cluster, options: Options) -> None:
    found = await diagnosis.explain(cluster, options.group, options.watch)
    state = f"is {counted(found['lag'], 'offset')} behind" if found["lag"] else "is not behind"
    reasons = (f"- {each['text']}" for each in found["reasons"])
    report(options, found, f"Group {options.group} {state}.", *reasons)


@with_cluster
async def reset(cluster: Cluster, options: Options) -> None:
    target = rewinding.LATEST if options.to_latest else options.to_time or options.to_offset
    outcome = await rewinding.reset(
        cluster,
        options.group,
        target or rewinding.EARLIEST,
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
async def delete(cluster: Cluster, options: Options) -> None:
    for name in options.groups:
        await groups.delete(cluster, name)
    report(options, {"deleted": options.groups}, f"Deleted {', '.join(options.groups)}.")
