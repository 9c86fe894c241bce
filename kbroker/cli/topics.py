"""`kbroker topics`: list, describe, create, alter, purge and delete topics."""

from kbroker.cli.output import counted, print_json, print_objects, print_rows, report
from kbroker.cli.run_client import Options, with_cluster
from kbroker.client import configs, offsets, topics
from kbroker.config.times import epoch_ms
from kbroker.errors import ConfigError
from kbroker.protocol.errors import Error
from kbroker.protocol.resources import ResourceType
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import BrokerError
from kbroker.system.printable import printable
from kbroker.views import overview


@with_cluster
async def list_all(cluster: ClusterClient, options: Options) -> None:
    found = await overview.topic_list(cluster, with_internal=options.all)
    for each in found:
        if each["unmeasured"]:
            each["bytes"] = None
    headings = ["topic", "partitions", "replicas", "offsets", "bytes"]
    if options.json:
        print_json([{name: each[name] for name in headings} for each in found])
    else:
        print_objects(headings, found)


@with_cluster
async def describe(cluster: ClusterClient, options: Options) -> None:
    name = options.topic
    partitions = await overview.topic_partitions(cluster, name)
    for each in partitions:
        if not each.pop("measured"):
            each["bytes"] = None
    every, own = await overview.topic_settings(cluster, name)
    settings = every if options.all else own
    if options.json:
        print_json({"topic": name, "partitions": partitions, "config": settings})
        return
    print_objects(list(partitions[0]), partitions)
    if settings:
        print("", *(printable(f"{key}={value}") for key, value in settings.items()), sep="\n")


@with_cluster
async def create(cluster: ClusterClient, options: Options) -> None:
    name = options.topic
    try:
        count = await topics.create(
            cluster, name, options.partitions, options.replicas, dict(options.config)
        )
    except BrokerError as error:
        if not (options.if_not_exists and error.code == Error.TOPIC_ALREADY_EXISTS):
            raise
        report(options, {"topic": name, "created": False}, f"Topic {name} exists already.")
    else:
        outcome = {"topic": name, "created": True, "partitions": count}
        report(options, outcome, f"Created topic {name} with {counted(count, 'partition')}.")


@with_cluster
async def alter(cluster: ClusterClient, options: Options) -> None:
    name, changes = options.topic, dict.fromkeys(options.unset) | dict(options.config)
    if not changes and options.partitions is None:
        raise ConfigError("say what to change: --partitions, --config or --unset")
    if changes:
        await configs.alter_known(cluster, ResourceType.TOPIC, name, changes)
    if options.partitions is not None:
        await topics.grow(cluster, name, options.partitions)
    outcome = {"topic": name, "config": changes, "partitions": options.partitions}
    report(options, outcome, f"Changed topic {name}.")


@with_cluster
async def purge(cluster: ClusterClient, options: Options) -> None:
    keys = await cluster.partitions([options.topic])
    starts = await offsets.starts(cluster, keys)
    if options.all:
        cuts = await offsets.ends(cluster, keys)
    else:
        cuts = await offsets.at_time(cluster, keys, epoch_ms(options.before))
    if not options.dry_run:
        await offsets.delete_before(cluster, cuts)
    rows = [[key[1], starts[key], cuts[key], max(0, cuts[key] - starts[key])] for key in keys]
    print_rows(options, ["partition", "old_start", "new_start", "offsets"], rows)
    if not options.json:
        verb = "Would remove" if options.dry_run else "Removed"
        print(f"{verb} {counted(sum(row[-1] for row in rows), 'offset')}.")


@with_cluster
async def delete(cluster: ClusterClient, options: Options) -> None:
    names = list(await cluster.topics(options.topics))  # With one typo, none is deleted.
    for name in names:
        await topics.delete(cluster, name)
    report(options, {"deleted": names}, f"Deleted {', '.join(names)}.")
