"""UpgradeMetadataVersion."""

from kbroker.api.call import Call
from kbroker.controller.features import FeatureManager
from kbroker.controller.metadata_version import LATEST
from kbroker.protocol.errors import ApiError
from kbroker.protocol.messages.upgrade_metadata_version import (
    UpgradeMetadataVersionRequest,
    UpgradeMetadataVersionResponse,
)


async def handle(
    request: UpgradeMetadataVersionRequest, call: Call
) -> UpgradeMetadataVersionResponse:
    before = await FeatureManager(call.services.controller).upgrade(
        validate_only=request.validate_only
    )
    return UpgradeMetadataVersionResponse(
        previous_version=before.release, new_version=LATEST.release
    )


def refuse(
    request: UpgradeMetadataVersionRequest, refusal: ApiError, call: Call
) -> UpgradeMetadataVersionResponse:
    return UpgradeMetadataVersionResponse(refusal.code, refusal.message)
