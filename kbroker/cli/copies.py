"""`kbroker backup`, `restore` and `import-kafka`."""

import asyncio
from dataclasses import asdict

from kbroker.cli.output import counted, report, size_text
from kbroker.cli.progress import ProgressLine
from kbroker.cli.run_client import Options, cancel_when_stopped, show_warnings, with_cluster
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.system.descriptors import raise_descriptor_limit
from kbroker.transfer import copies
from kbroker.transfer.destination import CopyResult


@with_cluster
async def backup(cluster: ClusterClient, options: Options) -> None:
    cancel_when_stopped()  # So that the partial file is removed.
    with ProgressLine() as progress:
        metadata, size = await copies.back_up(cluster, options.topics, options.file, progress.step)
    topics, groups = len(metadata.topics), len({each.group for each in metadata.offsets})
    report(
        options,
        {"file": options.file, "topics": topics, "groups": groups, "bytes": size},
        f"Backed up {counted(topics, 'topic')} and {counted(groups, 'group')} to {options.file} "
        f"({size_text(size)}).",
    )


def restore(options: Options) -> None:
    show_warnings()
    raise_descriptor_limit()
    with ProgressLine() as progress:
        work = copies.restore(options.file, options.data_dir, options.node_id, progress.step)
        copied = asyncio.run(work)
    _report(options, "Restored", copied, "")


@with_cluster
async def import_kafka(cluster: ClusterClient, options: Options) -> None:
    raise_descriptor_limit()
    with ProgressLine() as progress:
        place = options.data_dir, options.node_id
        copied = await copies.import_cluster(cluster, options.topics, *place, progress.step)
    _report(options, "Imported", copied, ", unless a rerun brings the outcome")


def _report(options: Options, verb: str, copied: CopyResult, way_out: str) -> None:
    lines = [
        f"{verb} {counted(copied.topics, 'topic')} and {counted(copied.groups, 'group')} into "
        f"{options.data_dir} ({size_text(copied.bytes)} of new records)."
    ]
    if copied.topic_defaults:
        settings = ", ".join(map("=".join, copied.topic_defaults.items()))
        lines.append(f"The source's defaults for topics are kept as cluster settings: {settings}.")
    if count := copied.open_transactions:
        lines.append(f"The first start aborts {counted(count, 'open transaction')}{way_out}.")
    report(options, asdict(copied), *lines)
