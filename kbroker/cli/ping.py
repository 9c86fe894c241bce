"""`kbroker ping`: check that a broker answers."""

import asyncio

from kbroker.cli.output import counted, report
from kbroker.cli.run_client import Options, with_cluster
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import ClientError

_PAUSE_S = 0.05


@with_cluster
async def ping(cluster: ClusterClient, options: Options) -> None:
    """Does not use the advertised addresses, which may be unreachable inside a container."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + options.wait
    while True:
        started = loop.time()
        try:
            found = await cluster.metadata([])
            break
        except ClientError:
            if loop.time() >= deadline:
                raise
        await asyncio.sleep(_PAUSE_S)
    took_ms = round((loop.time() - started) * 1000, 1)
    brokers = {node_id: str(address) for node_id, address in sorted(cluster.brokers.items())}
    report(
        options,
        {"cluster_id": found.cluster_id, "brokers": brokers, "ms": took_ms},
        f"Cluster {found.cluster_id} answered in {took_ms} ms, with "
        f"{counted(len(brokers), 'broker')} at {', '.join(brokers.values())}.",
    )
