"""`kbroker queues`: list and alter share groups' queues, and send dead letters back."""

import time

from kbroker.cli.output import counted, print_json, print_objects, report
from kbroker.cli.run_client import Options, with_cluster
from kbroker.client import configs
from kbroker.config.description import ConfigSource
from kbroker.protocol.resources import ResourceType
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.system.printable import printable
from kbroker.views import queues

_UNITS_MS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000}
_COUNTS = ["workers", "depth", "in_flight", "retrying"]


@with_cluster
async def list_all(cluster: ClusterClient, options: Options) -> None:
    found, now_ms = await queues.status(cluster), _now_ms()
    if options.json:
        print_json(found)
        return
    rows = [row | {"oldest": _span(row["oldest_ms"])} for row in found["queues"]]
    for row in rows:
        if row.get("more_depth"):
            row["depth"] = f"{row['depth']}+" if row["depth"] else "unknown"
        if row.get("more_dead_letters"):
            row["dead_letters"] = f"{row['dead_letters']}+"
    print_objects(["group", "topic", *_COUNTS, "oldest", "dead_letters"], rows)
    if delays := found["delays"]:
        for row in delays:
            row["next_in"] = _span(max(0, row["next_due_ms"] - now_ms) if row["waiting"] else None)
        print()
        print_objects(["topic", "target", "waiting", "next_in"], delays)
    for group in found.get("hidden_groups", ()):
        print(printable(f"Group {group} has queues that this user may not see."))
    for row in *rows, *delays:
        if row["problem"]:
            print(printable(f"Records of {row['topic']} are held up: {row['problem']}"))


@with_cluster
async def alter(cluster: ClusterClient, options: Options) -> None:
    if changes := dict.fromkeys(options.unset) | dict(options.config):
        await configs.alter_known(cluster, ResourceType.GROUP, options.group, changes)
    found = await configs.describe(cluster, ResourceType.GROUP, [options.group])
    described = found[options.group]
    own = {each.name: each.value for each in described if each.config_source == ConfigSource.GROUP}
    # Another broker may answer, and be a moment behind.
    own = {name: value for name, value in (own | changes).items() if value is not None}
    lines = [f"{name}={value}" for name, value in sorted(own.items())]
    report(options, {"group": options.group, "config": own}, *lines or ["It has no settings."])


@with_cluster
async def redrive(cluster: ClusterClient, options: Options) -> None:
    outcome = await queues.redrive(cluster, options.group, _now_ms(), execute=options.execute)
    verb = "Sent" if options.execute else "Would send"
    lines = [
        f"{verb} {counted(count, 'record')} back to {topic}."
        for topic, count in outcome["topics"].items()
    ]
    if lines and not options.execute:
        lines.append("This is a preview. Add --execute to apply it.")
    if outcome["lost"]:
        lines.append(f"Left out {counted(outcome['lost'], 'letter')} whose record is gone.")
    report(options, outcome, *lines or ["There is nothing to send back."])


def _now_ms() -> int:
    return time.time_ns() // 1_000_000


def _span(span_ms: int | None) -> str | None:
    if span_ms is None:
        return None
    fitting = ((unit, size) for unit, size in _UNITS_MS.items() if span_ms >= 2 * size)
    unit, size = next(fitting, ("s", 1000))
    return f"{span_ms // size}{unit}"
