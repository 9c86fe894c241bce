"""`kbroker ping`: check that a broker answers."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from functools import partial

from kbroker.cli.options import DEFAULT_BOOTSTRAP
from kbroker.cli.output import counted, report
from kbroker.cli.run_client import Options, with_cluster
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import ClientError
from kbroker.rpc.retry import T

_PAUSE_S = 0.05


@with_cluster
async def ping(cluster: ClusterClient, options: Options) -> None:
    """Uses the advertised addresses only if asked, as they may be unreachable from here."""
    is_aimed = (
        options.bootstrap != DEFAULT_BOOTSTRAP
        or options.command_config
        or os.environ.get("KBROKER_BOOTSTRAP")
    )
    if options.advertised:
        from kbroker.cli.health import check_advertised, check_own_listeners

        if not is_aimed:
            both, _ = await _keep_trying(check_own_listeners, options.wait)
            served, unchecked = (list(map(str, each)) for each in both)
            text = f"Clients are served at {', '.join(served)}."
            if unchecked:
                text += f" Not checked from inside the container: {', '.join(unchecked)}."
            report(options, {"served": served, "unchecked": unchecked}, text)
            return
        await _keep_trying(partial(check_advertised, cluster), options.wait)
    found, took_ms = await _keep_trying(partial(cluster.metadata, []), options.wait)
    brokers = {node_id: str(address) for node_id, address in sorted(cluster.brokers.items())}
    report(
        options,
        {"cluster_id": found.cluster_id, "brokers": brokers, "ms": took_ms},
        f"Cluster {found.cluster_id} answered in {took_ms} ms, with "
        f"{counted(len(brokers), 'broker')} at {', '.join(brokers.values())}.",
    )


async def _keep_trying(attempt: Callable[[], Awaitable[T]], wait_s: float) -> tuple[T, float]:
    """Also returns the milliseconds that the last attempt took."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + wait_s
    while True:
        started = loop.time()
        try:
            return await attempt(), round((loop.time() - started) * 1000, 1)
        except ClientError:
            if loop.time() >= deadline:
                raise
        await asyncio.sleep(_PAUSE_S)
