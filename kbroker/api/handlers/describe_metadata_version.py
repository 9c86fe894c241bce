"""DescribeMetadataVersion (kbroker's own) gives the cluster's version and each broker's."""

from kbroker.api.acl_rules import on_cluster
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, code_and_message, in_task
from kbroker.controller.features import FeatureManager
from kbroker.controller.metadata_version import LATEST
from kbroker.protocol.messages.describe_metadata_version import (
    BrokerVersion,
    DescribeMetadataVersionRequest,
    DescribeMetadataVersionResponse,
)
from kbroker.security.acls import Operation


@in_task
async def handle(
    request: DescribeMetadataVersionRequest, call: Call
) -> DescribeMetadataVersionResponse:
    controller, image = call.controller, call.image
    await controller.refresh()  # A stale version would promise a rollback that cannot work.
    return DescribeMetadataVersionResponse(
        finalized_version=image.metadata_version.release,
        latest_version=LATEST.release,
        brokers=[
            BrokerVersion(node, node not in image.live, version.release)
            for node, version in FeatureManager(controller).supported_versions().items()
        ],
    )


HANDLER = ApiHandler[DescribeMetadataVersionRequest, DescribeMetadataVersionResponse](
    handle, code_and_message(DescribeMetadataVersionResponse), acl=on_cluster(Operation.DESCRIBE)
)
