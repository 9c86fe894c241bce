"""`kbroker features`: describe and upgrade the metadata version."""

from kbroker.cli.output import print_objects, report
from kbroker.cli.run_client import Options, with_cluster
from kbroker.client import features
from kbroker.rpc.cluster_client import ClusterClient


@with_cluster
async def describe(cluster: ClusterClient, options: Options) -> None:
    found = await features.describe(cluster)
    current, latest = found.finalized_version, found.latest_version
    brokers = [
        {
            "broker": each.broker_id,
            "state": "down" if each.is_fenced else "up",
            "supports": each.supported_version,
        }
        for each in found.brokers
    ]
    advice = (
        "which is the latest"
        if current == latest
        else f"so a broker can still be rolled back; 'kbroker features upgrade' finalises {latest}"
    )
    outcome = {"metadata_version": current, "latest": latest, "brokers": brokers}
    report(options, outcome, f"metadata.version is {current}, {advice}.", "")
    if not options.json:
        print_objects(["broker", "state", "supports"], brokers)


@with_cluster
async def upgrade(cluster: ClusterClient, options: Options) -> None:
    done = await features.upgrade(cluster, validate_only=options.dry_run)
    before, after = done.previous_version, done.new_version
    if before == after:
        line = f"metadata.version is {after} already."
    elif options.dry_run:
        line = f"Would upgrade metadata.version from {before} to {after}."
    else:
        line = f"Upgraded metadata.version to {after}. Release {before} no longer starts here."
    report(options, {"from": before, "to": after}, line)
