"""`kbroker metadata`, for the data directory of a broker that is stopped."""

import asyncio

import kbroker.extensions.installed  # noqa: F401 (it declares the extensions' settings)
from kbroker.cli.output import counted, report
from kbroker.cli.run_client import Options, show_warnings
from kbroker.cli.serve_settings import settings_of, topics_of
from kbroker.cluster import metadata_recovery
from kbroker.errors import ConfigError


def show(options: Options) -> None:
    async def run() -> None:
        async with metadata_recovery.stopped_broker(options.data_dir) as (directory, controller, _):
            image, role = controller.image, "a member of" if directory.is_member else "all of"
            cluster_id = image.cluster_id or directory.cluster_id
            report(
                options,
                {
                    "node": directory.node_id,
                    "cluster_id": cluster_id,
                    "is_member": directory.is_member,
                    "entry": image.position,
                    "topics": len(image.topics),
                    "metadata_version": image.metadata_version.release,
                },
                f"Node {directory.node_id} is {role} cluster {cluster_id}. Its metadata ends at "
                f"entry {image.position}, with {counted(len(image.topics), 'topic')}.",
                f"Its metadata.version is {image.metadata_version.release}.",
            )

    asyncio.run(run())


def seed(options: Options) -> None:
    show_warnings()
    config = settings_of(options)
    if not config.etcd_endpoints:
        raise ConfigError("say where etcd is, with --etcd")

    async def run() -> None:
        async with metadata_recovery.stopped_broker(options.data_dir) as stopped:
            await metadata_recovery.seed_etcd(stopped, config)
            entry = stopped.controller.image.position
            report(
                options, {"entry": entry}, f"Filled etcd as of entry {entry}; start the brokers."
            )

    asyncio.run(run())


def rebuild(options: Options) -> None:
    show_warnings()
    counts = {spec.name: spec.partitions for spec in topics_of(options)}

    async def run() -> None:
        async with metadata_recovery.stopped_broker(options.data_dir) as stopped:
            added = await metadata_recovery.rebuild(stopped, counts)
            lines = [f"Found {counted(len(added), 'topic')} that the metadata lacked."]
            if added:
                lines.append("Their settings are lost: each keeps all records until you set them.")
            report(options, {"topics": added}, *lines)

    asyncio.run(run())
