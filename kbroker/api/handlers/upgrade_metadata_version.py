"""UpgradeMetadataVersion (kbroker's own) raises the cluster's metadata.version."""

from kbroker.api.acl_rules import on_cluster
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, code_and_message, in_task, unless_validate_only
from kbroker.controller.features import FeatureManager
from kbroker.controller.metadata_version import LATEST
from kbroker.protocol.messages.upgrade_metadata_version import (
    UpgradeMetadataVersionRequest,
    UpgradeMetadataVersionResponse,
)
from kbroker.security.acls import Operation


@in_task
async def handle(
    request: UpgradeMetadataVersionRequest, call: Call
) -> UpgradeMetadataVersionResponse:
    before = await FeatureManager(call.controller).upgrade(validate_only=request.validate_only)
    return UpgradeMetadataVersionResponse(
        previous_version=before.release, new_version=LATEST.release
    )


HANDLER = ApiHandler[UpgradeMetadataVersionRequest, UpgradeMetadataVersionResponse](
    handle,
    code_and_message(UpgradeMetadataVersionResponse),
    acl=on_cluster(Operation.ALTER),
    is_audited=unless_validate_only,
)
