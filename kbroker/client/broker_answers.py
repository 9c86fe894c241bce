"""Asks several brokers at once, for a view that must load while some of them are silent."""

import asyncio
from collections.abc import Iterable
from typing import Any

from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import ClientError
from kbroker.rpc.retry import gather_all

PATIENCE_S = 3


async def ask_brokers(
    cluster: ClusterClient, nodes: Iterable[int], request: object
) -> tuple[dict[int, Any], dict[int, str]]:
    """Returns the replies, and for each other broker a sentence on why it gave none."""
    replies: dict[int, Any] = {}
    silent: dict[int, str] = {}

    async def ask(node: int) -> None:
        try:
            async with asyncio.timeout(PATIENCE_S):
                replies[node] = await (await cluster.broker(node)).call(request)
        except TimeoutError:
            silent[node] = f"Broker {node} did not answer within {PATIENCE_S} s."
        except ClientError as error:
            silent[node] = f"Broker {node} did not answer: {error}."

    await gather_all(map(ask, list(nodes)))
    return replies, dict(sorted(silent.items()))
