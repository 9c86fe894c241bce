"""DescribeMetadataVersion."""

from kbroker.api.call import Call
from kbroker.controller.features import FeatureManager
from kbroker.controller.metadata_version import LATEST
from kbroker.protocol.errors import ApiError
from kbroker.protocol.messages.describe_metadata_version import (
    BrokerVersion,
    DescribeMetadataVersionRequest,
    DescribeMetadataVersionResponse,
)


async def handle(
    request: DescribeMetadataVersionRequest, call: Call
) -> DescribeMetadataVersionResponse:
    controller, image = call.services.controller, call.services.image
    await controller.refresh()  # A stale version would promise a rollback that cannot work.
    return DescribeMetadataVersionResponse(
        finalized_version=image.metadata_version.release,
        latest_version=LATEST.release,
        brokers=[
            BrokerVersion(node, node not in image.live, version.release)
            for node, version in FeatureManager(controller).supported_versions().items()
        ],
    )


def refuse(
    request: DescribeMetadataVersionRequest, refusal: ApiError, call: Call
) -> DescribeMetadataVersionResponse:
    return DescribeMetadataVersionResponse(refusal.code, refusal.message)
