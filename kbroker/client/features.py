"""`metadata.version`: describing and upgrading it while brokers run different releases."""

from typing import Any

from kbroker.protocol.apis import Api
from kbroker.protocol.messages.describe_metadata_version import (
    DescribeMetadataVersionRequest,
    DescribeMetadataVersionResponse,
)
from kbroker.protocol.messages.upgrade_metadata_version import (
    UpgradeMetadataVersionRequest,
    UpgradeMetadataVersionResponse,
)
from kbroker.rpc.cluster_client import ClusterClient, retried
from kbroker.rpc.errors import ClientError, check


async def describe(cluster: ClusterClient) -> DescribeMetadataVersionResponse:
    response: DescribeMetadataVersionResponse = await _ask_upgraded_broker(
        cluster, DescribeMetadataVersionRequest(), "describe metadata.version"
    )
    return response


async def upgrade(cluster: ClusterClient, *, validate_only: bool) -> UpgradeMetadataVersionResponse:
    response: UpgradeMetadataVersionResponse = await _ask_upgraded_broker(
        cluster, UpgradeMetadataVersionRequest(validate_only), "upgrade metadata.version"
    )
    return response


@retried
async def _ask_upgraded_broker(cluster: ClusterClient, request: object, doing: str) -> Any:
    await cluster.metadata([])
    nodes = sorted(cluster.brokers)
    connection, untried = await cluster.any_broker(), nodes[:]
    while not await connection.offers(Api.of(request)):
        if not untried:
            raise ClientError(
                f"cannot {doing}: every broker that is up ({', '.join(map(str, nodes))}) runs "
                "release 0.1, or is not kbroker; upgrade the brokers first"
            )
        connection = await cluster.broker(untried.pop())
    response = await connection.call(request)
    check(response.error_code, doing, response.error_message)
    return response
